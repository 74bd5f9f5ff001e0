#include "cuda/runtime.h"

#include "base/time_limit.h"
#include "base/working_threads.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Without persistence mode, CUDA wakes every GPU as it starts, which takes seconds for each. */
static const double START_SECONDS = 120;

static pthread_once_t first_call = PTHREAD_ONCE_INIT;
static char *visible_devices; /* lives as long as the process */
static atomic_bool was_called, forked;
static atomic_bool unusable; /* the driver never started, so a fork or a new mask changes nothing */
static atomic_int known_count = -1;

static void after_fork(void) {
    forked = !unusable;
    known_count = -1;
}

static void before_first_call(void) {
    const char *value = getenv("CUDA_VISIBLE_DEVICES");
    visible_devices = value ? strdup(value) : NULL;
    (void)pthread_atfork(NULL, NULL, after_fork);
    was_called = true;
}

/* After Ctrl-C, this task and the next may still be running in their threads. gp_begin_work() makes
 * Python wait for them before it exits. */
static bool count_devices(void *count, gp_error *error) {
    gp_begin_work(NULL);
    gp_announce_call("cudaGetDeviceCount", START_SECONDS);
    bool ok = GP_CUDA(error, cudaGetDeviceCount, count);
    unusable = !ok && error->code != GP_CUDA_NO_DEVICE && error->code != GP_CUDA_INVALID_DEVICE;
    gp_end_work();
    return ok;
}

static bool read_driver_version(void *version, gp_error *no_error) {
    (void)no_error;
    gp_begin_work(NULL);
    gp_announce_call("cudaDriverGetVersion", START_SECONDS);
    if (cudaDriverGetVersion(version) != cudaSuccess) {
        *(int *)version = 0;
    }
    gp_end_work();
    return true;
}

bool gp_device_count(int *count, const gp_monitor *monitor, gp_error *error) {
    static const gp_task task = {GP_IN_CUDA, count_devices, NULL, sizeof *count};
    if (forked) {
        return gp_check(error, GP_FORKED, "cudaGetDeviceCount");
    }
    (void)pthread_once(&first_call, before_first_call);
    if (!gp_run_task(&task, count, monitor, error)) {
        return false;
    }
    known_count = *count;
    return true;
}

int gp_known_device_count(void) {
    return known_count;
}

bool gp_current_device(int *index, gp_error *error) {
    return GP_CUDA(error, cudaGetDevice, index);
}

/* A faster getenv("CUDA_VISIBLE_DEVICES"). Every public call reads the variable, and getenv()
 * would take a third of the time of the fastest call. */
static const char *current_mask(void) {
    static const char start[] = "CUDA_VISIBLE_DEVICES=";
    for (char **entry = environ; entry && *entry; entry++) {
        const char *text = *entry;
        if (text[0] == 'C' && text[1] == 'U' && strncmp(text, start, sizeof start - 1) == 0) {
            return text + sizeof start - 1;
        }
    }
    return NULL;
}

const char *gp_mask_at_start(void) {
    return was_called && !unusable ? visible_devices : current_mask();
}

bool gp_mask_has_changed(void) {
    if (!was_called || unusable) {
        return false;
    }
    const char *now = current_mask();
    return visible_devices && now ? strcmp(visible_devices, now) != 0 : visible_devices != now;
}

int gp_runtime_version(void) {
    return CUDART_VERSION;
}

bool gp_driver_version(int *version, const gp_monitor *monitor, gp_error *error) {
    static const gp_task task = {GP_IN_CUDA, read_driver_version, NULL, sizeof *version};
    return gp_run_task(&task, version, monitor, error);
}
