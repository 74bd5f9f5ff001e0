/* An allocation trial takes all free memory, so it would make another process's new context fail,
 * and that context would falsify the trial. Both therefore take this lock. It excludes the other
 * threads of this process on all GPUs, and the processes of all users on one GPU.
 *
 * Between processes the lock is a socket named "gpuprobe/UUID" in Linux's abstract namespace, so it
 * needs no folder and ends with its holder. Nothing is ever sent over it. Containers with networks
 * of their own do not see each other's locks. */
#pragma once

#include "base/error.h"

/* Waits at most 10 s for other processes, and 30 s for each other thread. `is_stuck` then says that
 * the caller goes on without the lock. Fails only if `monitor` says to stop, or in a signal handler
 * whose thread has the lock already. After a success, call gp_unlock_gpu(). */
bool gp_lock_gpu(const char *uuid, const gp_monitor *monitor, bool *is_stuck, gp_error *error);
void gp_unlock_gpu(void);

/* Waits in the same way for another process to let go, without taking the lock. */
bool gp_wait_for_gpu(const char *uuid, const gp_monitor *monitor, gp_error *error);
