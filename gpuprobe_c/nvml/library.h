/* Loads and calls NVML. The library, or any of its functions, may be missing. Any call can hang, so
 * use this folder's functions that take no monitor only within a task of time_limit.h, or in a
 * tracker's thread. */
#pragma once

#include "base/time_limit.h"
#include "nvml/api.h"

#include <stdint.h>

/* The limits for one call. Starting NVML wakes every GPU, which can take seconds for each. */
enum { GP_NVML_CALL_SECONDS = 10, GP_NVML_START_SECONDS = 30 };

typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators
#define X(function, parameters) int(*function) parameters;
    GP_NVML_FUNCTIONS(X)
#undef X
} gp_nvml_table;

/* Loads libnvidia-ml.so.1 on first use. */
const gp_nvml_table *gp_nvml(void);

/* Makes a call and gives NVML's return code. It is for readings, where a refusal is an answer. */
#define GP_NVML_CODE(function, ...)                                                                \
    (gp_announce_call(#function, GP_NVML_CALL_SECONDS),                                            \
     gp_nvml()->function ? gp_nvml()->function(__VA_ARGS__) : GP_NVML_FUNCTION_NOT_FOUND)
/* Makes a call that has to succeed, as GP_CUDA does. */
#define GP_NVML(error, function, ...)                                                              \
    gp_check_nvml(error, GP_NVML_CODE(function, __VA_ARGS__), #function)
/* GP_NVML_CODE, one thread at a time. nvml.h calls all of NVML thread-safe, but GPM samples that
 * overlap can crash the driver, even on different GPUs, and fields that overlap can go missing.
 * Event sets, which also keep state in the library, are treated alike. */
#define GP_NVML_ALONE(function, ...)                                                               \
    (gp_nvml_lock(), gp_nvml_unlock(GP_NVML_CODE(function, __VA_ARGS__)))
void gp_nvml_lock(void);
int gp_nvml_unlock(int code); /* gives `code` back */

/* One call to NVML gives up to four numbers. A number with all bits set is "not available". */
typedef struct {
    int code;
    unsigned long long parts[4];
} gp_nvml_answer;

/* Reads one of NVML's numbered fields, of a whole GPU or of one of its links. */
gp_nvml_answer gp_nvml_read_field(gp_nvml_device device, unsigned id, unsigned link);

/* Opens a session, which gp_nvml_close() ends. NVML counts its sessions, so closing ours leaves
 * the sessions of other threads and libraries open. */
bool gp_nvml_open(gp_error *error);
void gp_nvml_close(void);
/* Keeps a session open until the process ends. After a failure, the next call tries again. */
bool gp_nvml_keep_open(gp_error *error);
/* gp_nvml_keep_open() under a time limit, so that later readings need not each start NVML. */
bool gp_start_nvml(const gp_monitor *monitor, gp_error *error);

bool gp_nvml_find(const char *uuid, gp_nvml_device *device, gp_error *error);

/* The name of a return code, such as "gpu_is_lost". NULL for a code that is not in our table. */
const char *gp_nvml_error_name(int code);
