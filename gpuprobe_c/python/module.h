/* What the files of the extension module share: its state, and helpers for arguments and results.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "gpu/error.h"

#include <stdint.h>

/* Attribute names on the hot paths, interned once. */
// clang-format off
#define GP_NAMES(X) \
    X(assumed) X(barriers) X(block_size) X(blocks) X(blocks_per_sm) X(device) \
    X(dynamic_shared_memory) X(elements) X(free) X(grid_size) X(limited_by) X(limits) X(major) \
    X(max_block_dim) X(max_block_size) X(max_blocks_per_multiprocessor) \
    X(max_dynamic_shared_memory) X(max_grid_dim) X(max_launchable_block_size) \
    X(max_threads_per_block) X(max_threads_per_multiprocessor) X(min_grid_size) X(minor) \
    X(multiprocessor_count) X(name) X(needs_opt_in) X(occupancy) X(registers) \
    X(registers_per_block) X(registers_per_multiprocessor) X(reserved_shared_memory_per_block) \
    X(shared_memory) X(shared_memory_per_block) X(shared_memory_per_block_optin) \
    X(shared_memory_per_multiprocessor) X(shared_memory_per_thread) X(source) \
    X(static_shared_memory) X(total) X(used) X(warps)
// clang-format on

typedef enum {
#define X(name) GP_NAME_##name,
    GP_NAMES(X)
#undef X
        GP_NAME_COUNT
} gp_name;

/* What the package lends to this module through bind(), in the order of its arguments. */
typedef enum {
    GP_ERROR,
    GP_LAUNCH_ERROR,
    GP_FORMAT_ERROR,
    GP_CUDA_ERROR_MAKER,
    GP_BOUND_COUNT
} gp_bound;

typedef struct {
    PyObject *names[GP_NAME_COUNT];
    PyObject *bound[GP_BOUND_COUNT];
} gp_state;

gp_state *gp_module_state(PyObject *module);

/* Each file has a table of its functions, which module.c adds. */
extern PyMethodDef gp_argument_methods[];
extern PyMethodDef gp_binary_methods[];
extern PyMethodDef gp_device_methods[];
extern PyMethodDef gp_status_methods[];
extern PyMethodDef gp_stress_methods[];
extern PyMethodDef gp_launch_methods[];
extern PyMethodDef gp_life_methods[];
extern PyMethodDef gp_memory_methods[];
extern PyMethodDef gp_runtime_methods[];

/* arguments.c: each raises TypeError or ValueError with the argument's name, and returns false. */
bool gp_as_integer(PyObject *value, const char *name, int64_t least, int64_t most, int64_t *number);
bool gp_as_size(PyObject *value, const char *name, int64_t most, int64_t *bytes);

/* results.c: new references, with None for a negative number and for empty or NULL text. */
PyObject *gp_number_or_none(int64_t number);
PyObject *gp_flag_or_none(int64_t flag);
PyObject *gp_text_or_none(const char *text); /* bytes that are not UTF-8 become U+FFFD */

/* These take over `value`, and fail if it is NULL, so that calls can be chained with &&. */
bool gp_put(PyObject *dict, const char *key, PyObject *value);
bool gp_append(PyObject *list, PyObject *value);
bool gp_fill(PyObject *result, PyObject *name, PyObject *value);

/* A blank instance of a Result class, to be completed with gp_fill(). */
PyObject *gp_new_result(PyObject *type);

/* `object` if `ok`; otherwise drops it and returns NULL. */
PyObject *gp_finish(PyObject *object, bool ok);

/* failure.c: both raise and return NULL. */
PyObject *gp_raise(PyObject *module, const gp_error *error);
PyObject *gp_raise_as(PyObject *module, gp_bound type, const char *format, ...);

/* blocking.c: releases the GIL for long work. The monitor runs signal handlers, and calls
 * `progress(done)` unless that is NULL or None; an exception from either stops the work. */
typedef struct {
    gp_monitor monitor;
    PyThreadState *thread;
    PyObject *progress;
} gp_blocking;

void gp_begin_blocking(gp_blocking *blocking, PyObject *progress);
void gp_end_blocking(gp_blocking *blocking);

/* runtime.c: starts CUDA if need be, and raises unless `index` is a visible device. */
bool gp_as_device(PyObject *module, PyObject *index, int *device);
