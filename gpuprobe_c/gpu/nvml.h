/* NVML, which is optional as a whole and function by function. */
#pragma once

#include "gpu/nvml_api.h"

#include <stdbool.h>
#include <stdint.h>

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

/* Starts NVML for the rest of the process. False if it does not start. */
bool gp_nvml_keep_started(void);

/* For callers that have started CUDA, which stays started too. Both give -1 where NVML cannot tell.
 */
int64_t gp_nvml_free_memory(const char *uuid);
int gp_nvml_compute_processes(const char *uuid);
