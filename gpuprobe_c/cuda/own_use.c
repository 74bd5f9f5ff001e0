#include "cuda/own_use.h"

#include "cuda/context.h"

#include <cuda_runtime_api.h>
#include <unistd.h>

enum { CONTEXT_BYTES = 128 << 20, CONTEXT_BYTES_PER_THREAD = 1600 };

static bool read_attribute(int index, CUdevice_attribute attribute, int *value, gp_error *error) {
    int device = 0;
    return GP_DRIVER(error, cuDeviceGet, &device, index) &&
           GP_DRIVER(error, cuDeviceGetAttribute, value, attribute, device);
}

bool gp_context_cost(int index, int64_t *bytes, gp_error *error) {
    int sms = 0;
    int threads = 0;
    bool ok =
        read_attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &sms, error) &&
        read_attribute(index, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &threads, error);
    *bytes = CONTEXT_BYTES + (int64_t)sms * threads * CONTEXT_BYTES_PER_THREAD;
    return ok;
}

bool gp_uses_mps(int index, bool *uses_mps, gp_error *error) {
    int value = 0;
    gp_error failure = GP_NO_ERROR(index);
    read_attribute(index, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, &value, &failure);
    *uses_mps = value;
    /* A driver before R545 does not know that attribute. */
    return failure.code == GP_CUDA_INVALID_VALUE || gp_check(error, failure.code, failure.call);
}

bool gp_describe_caller(int index, bool has_context, gp_caller *caller, gp_error *error) {
    *caller = (gp_caller){.pid = getpid()};
    return !has_context || (gp_uses_mps(index, &caller->is_mps_client, error) &&
                            gp_context_cost(index, &caller->context_bytes, error));
}

void gp_list_own_contexts(gp_own_contexts *contexts) {
    contexts->pid = getpid();
    contexts->count = 0;
    int devices = gp_started_driver_devices();
    for (int index = 0; index < devices && contexts->count < GP_MOST_CONTEXTS; index++) {
        gp_error ignored = GP_NO_ERROR(index);
        contexts->count +=
            gp_has_context(index) &&
            gp_device_uuid(index, contexts->gpus[contexts->count].uuid, &ignored) &&
            gp_describe_caller(index, true, &contexts->gpus[contexts->count].caller, &ignored);
    }
}

bool gp_ask_occupants_of_cuda(int index, gp_occupants *occupants, gp_error *error) {
    size_t free = 0;
    size_t total = 0;
    gp_caller caller;
    if (!gp_describe_caller(index, true, &caller, error) ||
        !GP_CUDA(error, cudaMemGetInfo, &free, &total)) {
        return false;
    }
    caller.used_by_cuda = total > free ? (int64_t)(total - free) : 1;
    *occupants = gp_read_occupants(NULL, &caller);
    return true;
}
