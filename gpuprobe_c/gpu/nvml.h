/* NVML, which is optional as a whole and function by function. */
#pragma once

#include "gpu/nvml_api.h"

#include <stdbool.h>
#include <stdint.h>

/* An idle GPU has some memory in use that is no process's. More is a process that NVML hides. */
enum { GP_MOST_UNLISTED_MEMORY = 256 << 20 };

typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators
#define X(function, parameters) int(*function) parameters;
    GP_NVML_FUNCTIONS(X)
#undef X
} gp_nvml_table;

/* Loads libnvidia-ml.so.1 on first use. */
const gp_nvml_table *gp_nvml(void);

/* NVML's return code. */
#define GP_NVML(function, ...)                                                                     \
    (gp_nvml()->function ? gp_nvml()->function(__VA_ARGS__) : GP_NVML_FUNCTION_NOT_FOUND)

/* Opens a session and returns NVML's code. After 0, call gp_nvml_close(). NVML counts its sessions,
 * so closing ours leaves those of other threads and libraries open. */
int gp_nvml_open(void);
void gp_nvml_close(void);

/* Keeps one session open for the rest of the process. After a failure, the next call tries again.
 */
bool gp_nvml_keep_open(void);

/* The name of a return code, such as "gpu_is_lost". NULL for one that is not in our table. */
const char *gp_nvml_error_name(int code);

/* Both keep a session open, and give -1 where NVML cannot tell. */
int64_t gp_nvml_free_memory(const char *uuid);
int gp_nvml_compute_processes(const char *uuid);
