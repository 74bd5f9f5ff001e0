#include "gpu/error.h"

#include <cuda_runtime_api.h>

bool gp_check(gp_error *error, int code, const char *call) {
    if (code != 0 && error->code == 0) {
        error->code = code;
        error->call = call;
    }
    return code == 0;
}

const char *gp_error_name(int code) {
    return cudaGetErrorName((cudaError_t)code);
}

const char *gp_error_text(int code) {
    return cudaGetErrorString((cudaError_t)code);
}

bool gp_error_is_sticky(int code) {
    enum { CONTAINED = 226, TENSOR_MEMORY_LEAK = 721 }; /* newer than some of our toolkits */
    return code == cudaErrorECCUncorrectable || code == CONTAINED ||
           code == cudaErrorIllegalAddress || code == cudaErrorLaunchTimeout ||
           code == cudaErrorAssert || code == TENSOR_MEMORY_LEAK ||
           (code >= cudaErrorHardwareStackError && code <= cudaErrorLaunchFailure);
}

bool gp_keep_going(const gp_monitor *monitor, double done, gp_error *error) {
    return monitor->poll(monitor->owner, done) || gp_check(error, GP_INTERRUPTED, "");
}
