/* The fake CUDA runtime: starting up, devices and errors. */
#include "cudart.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define DEVICE_CALL(device)                                                                        \
    do {                                                                                           \
        RETURN_IF(fake_runtime_start());                                                           \
        FAKE_CALL(fake_gpu(device));                                                               \
        RETURN_IF(fake_gpu(device) < 0 ? cudaErrorInvalidDevice : 0);                              \
    } while (0)

static bool has_driver(void) {
    static _Atomic bool loaded;
    loaded = loaded || (!fake_text("no_driver") && dlopen("libcuda.so.1", RTLD_LAZY));
    return loaded;
}

static int driver_version(void) {
    return has_driver() ? (int)fake_number(13000, "cuda_version") : 0;
}

int fake_runtime_start(void) {
    return driver_version() / 1000 < CUDART_VERSION / 1000 ? cudaErrorInsufficientDriver
                                                           : fake_start();
}

static int use_primary(int device) {
    fake_context *primary = fake_primary(device);
    fake_lock();
    bool was_alive = primary->alive;
    int result = was_alive ? 0 : fake_open_context(primary, device);
    if (!result && !was_alive) {
        primary->references++;
        fake_hold("reference", 1);
    }
    fake_unlock();
    RETURN_IF(result);
    fake_pop();
    fake_push(primary);
    return 0;
}

int fake_runtime_context(void) {
    RETURN_IF(fake_runtime_start());
    const fake_context *current = fake_current();
    return current && current->alive ? 0 : use_primary(current ? current->index : 0);
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    FAKE_CALL(-1);
    *driverVersion = driver_version();
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    FAKE_CALL(-1);
    RETURN_IF(fake_runtime_start());
    *count = fake_device_count();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    RETURN_IF(fake_runtime_start());
    FAKE_CALL(-1);
    *device = fake_current() ? fake_current()->index : 0;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    DEVICE_CALL(device);
    return use_primary(device);
}

/* For tests that play another library. The product must never call it. */
cudaError_t cudaDeviceReset(void) {
    CONTEXT_CALL();
    fake_close_context(fake_current());
    return cudaSuccess;
}

static cudaError_t describe(struct cudaDeviceProp *prop, int gpu) {
    RETURN_IF(fake_call("cudaGetDeviceProperties", gpu)); /* its symbol's name has a version */
    RETURN_IF(gpu < 0 ? cudaErrorInvalidDevice : 0);
    memset(prop, 0, sizeof *prop);
    (void)snprintf(prop->name, sizeof prop->name, "%s", fake_text("gpu%d.name", gpu));
    prop->totalGlobalMem = (size_t)fake_number(0, "gpu%d.memory", gpu);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    RETURN_IF(fake_runtime_start());
    return describe(prop, fake_gpu(device));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    DEVICE_CALL(device);
    int64_t recorded = fake_gpu_attribute(fake_gpu(device), (int)attr, INT64_MIN);
    RETURN_IF(recorded == INT64_MIN ? cudaErrorInvalidValue : 0);
    *value = (int)recorded;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    DEVICE_CALL(device);
    (void)snprintf(pciBusId, (size_t)len, "%s", fake_text("gpu%d.pci", fake_gpu(device)));
    return cudaSuccess;
}

#define ERROR(name, text) {name, #name, text}

static const struct {
    cudaError_t code;
    const char *name, *text;
} errors[] = {
    ERROR(cudaErrorInvalidValue, "invalid argument"),
    ERROR(cudaErrorMemoryAllocation, "out of memory"),
    ERROR(cudaErrorInitializationError, "initialization error"),
    ERROR(cudaErrorStubLibrary, "CUDA driver is a stub library"),
    ERROR(cudaErrorInsufficientDriver,
          "CUDA driver version is insufficient for CUDA runtime version"),
    ERROR(cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"),
    ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    ERROR(cudaErrorNoKernelImageForDevice,
          "no kernel image is available for execution on the device"),
    ERROR(cudaErrorECCUncorrectable, "uncorrectable ECC error encountered"),
    ERROR(cudaErrorUnsupportedPtxVersion,
          "the provided PTX was compiled with an unsupported toolchain."),
    ERROR(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    ERROR(cudaErrorLaunchFailure, "unspecified launch failure"),
    ERROR(cudaErrorSystemNotReady, "system not yet initialized"),
    ERROR(cudaErrorSystemDriverMismatch,
          "system has unsupported display driver / cuda driver combination"),
    ERROR(cudaErrorCompatNotSupportedOnDevice,
          "forward compatibility was attempted on non supported HW"),
    ERROR(cudaErrorTimeout, "wait operation timed out"),
    ERROR(cudaErrorUnknown, "unknown error"),
};

static const char *describe_error(cudaError_t error, bool name) {
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (errors[i].code == error) {
            return name ? errors[i].name : errors[i].text;
        }
    }
    return "unrecognized error code";
}

const char *cudaGetErrorName(cudaError_t error) {
    return describe_error(error, true);
}

const char *cudaGetErrorString(cudaError_t error) {
    return describe_error(error, false);
}
