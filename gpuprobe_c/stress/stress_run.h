/* What the self-test and the benchmark share. All of this is for child processes only: it leaves
 * primary contexts behind. */
#pragma once

#include "base/error.h"

#include <cuda_runtime_api.h>
#include <stddef.h>

/* The monitor and the errors of one test. A failure during clean-up is kept in `cleanup`, so that
 * the test's result can still be reported. */
typedef struct {
    gp_monitor monitor;
    gp_error error, cleanup;
} gp_run;

/* Makes the device's primary context under the lock of base/gpu_lock.h. Call it before other work.
 */
bool gp_make_context(int index, const char *uuid, const gp_monitor *monitor, bool *is_lock_stuck,
                     gp_error *error);

/* Makes the device current, and names it in `error` for whatever fails next. */
bool gp_use_device(int index, gp_error *error);

/* Enables peer access from `from` to `to` if the hardware allows it, and leaves `from` current. If
 * `direct` comes back false, CUDA routes copies between the two GPUs through the host. */
bool gp_connect(int from, int to, bool *direct, gp_error *error);

/* Undoes gp_connect(), since without NVSwitch a GPU can have eight peers at most. */
void gp_disconnect(int from, int to, gp_error *cleanup);

/* Each frees the resource unless it is NULL, and sets it to NULL. */
void gp_release_pinned(void **memory, gp_error *cleanup);
void gp_release_event(cudaEvent_t *event, gp_error *cleanup);

/* Corrupts one bit of GPU memory, to show that a check can fail. */
bool gp_flip_bit(void *byte, gp_error *error);

/* Copies to the GPU and waits for the bytes to arrive. From pageable memory, cudaMemcpy alone may
 * return earlier. */
bool gp_upload(void *to, const void *from, size_t bytes, gp_error *error);
