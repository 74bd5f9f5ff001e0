/* Starts the CUDA runtime, and remembers what is fixed from then on: the device count and the mask.
 */
#pragma once

#include "base/error.h"

/* Starts CUDA if need be, and counts the devices. A start that takes too long fails with
 * GP_CUDA_TIMEOUT, and goes on in a thread that is left behind. */
bool gp_device_count(int *count, const gp_monitor *monitor, gp_error *error);

/* The device count, or -1 if CUDA has not started successfully in this process. A start in the
 * parent of a fork does not count. Never blocks. */
int gp_known_device_count(void);

/* The device of this thread's current context, else 0. CUDA must have started. */
bool gp_current_device(int *index, gp_error *error);

/* The value of CUDA_VISIBLE_DEVICES that CUDA goes by, which is fixed by our first CUDA call. NULL
 * if the variable was unset. */
const char *gp_mask_at_start(void);
/* Whether the variable has changed since then. */
bool gp_mask_has_changed(void);

/* Versions are 1000 * major + 10 * minor. gp_driver_version() loads the driver under the same
 * limit, and gives 0 if there is no driver. */
int gp_runtime_version(void);
bool gp_driver_version(int *version, const gp_monitor *monitor, gp_error *error);
