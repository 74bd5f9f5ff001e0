/* Runs work with CUDA or NVML under a time limit. A call into a hung driver never returns and
 * cannot be cancelled, so the work gets a thread of its own, which the caller can leave behind. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef enum { GP_IN_CUDA, GP_IN_NVML, GP_LIBRARY_COUNT } gp_task_library;

/* A task works on a copy of the caller's `data`, which must not point into the caller's stack. */
typedef struct {
    gp_task_library library;
    bool (*run)(void *data, gp_error *error);
    void (*discard)(void *data); /* frees what the data owns; NULL if it owns nothing */
    size_t data_size;
} gp_task;

/* On success `data` has the task's results. On any failure it is unchanged, and `discard` is called
 * on the copy as soon as the task has ended. The error is GP_CUDA_TIMEOUT or GP_NVML_HUNG if a call
 * ran over its limit. For as long as that call has not returned, every further task in the same
 * library fails at once in the same way. */
bool gp_run_task(const gp_task *task, void *data, const gp_monitor *monitor, gp_error *error);

/* Tells the waiting caller, if any, which call this thread makes next, and its time limit. */
void gp_announce_call(const char *function, double seconds);

/* Replaces the limit of every later call into a library. A child process sets INFINITY where its
 * parent has a deadline of the user's choosing. */
void gp_set_time_limit(gp_task_library library, double seconds);
