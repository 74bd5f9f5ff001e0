/* The fake driver's modules and functions. A function is its attributes, so that a test can make
 * one with ctypes. */
#include "process.h"

#include <cuda.h>
#include <stdlib.h>
#include <string.h>

struct CUfunc_st {
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
};

struct CUmod_st {
    struct CUfunc_st function;
};

#define CONTEXT_CALL()                                                                             \
    do {                                                                                           \
        if (fake_started() || !fake_current() || !fake_current()->alive) {                         \
            return CUDA_ERROR_INVALID_CONTEXT;                                                     \
        }                                                                                          \
        FAKE_CALL(fake_current()->gpu);                                                            \
    } while (0)

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    CONTEXT_CALL();
    fake_require(strstr(image, ".entry empty") != NULL, "an unknown module");
    fake_require(!fake_number(0, "capturing") || *fake_capture_mode(), "a load broke a capture");
    *module = calloc(1, sizeof **module);
    fake_hold("library", 1);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    CONTEXT_CALL();
    free(hmod);
    fake_hold("library", -1);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    CONTEXT_CALL();
    *hfunc = &hmod->function;
    return strcmp(name, "empty") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    CONTEXT_CALL();
    hfunc->attributes[attrib] = value;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    FAKE_CALL(-1);
    *pi = hfunc->attributes[attrib];
    return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *pi, CUfunction_attribute attrib, CUkernel kernel, CUdevice dev) {
    FAKE_CALL(fake_gpu(dev));
    *pi = ((CUfunction)kernel)->attributes[attrib];
    return fake_gpu(dev) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

/* The GPU's SMs are in groups of `group_size`, and those left over take no cluster. */
CUresult cuOccupancyMaxActiveClusters(int *numClusters, CUfunction func,
                                      const CUlaunchConfig *config) {
    CONTEXT_CALL();
    int gpu = fake_current()->gpu;
    int64_t size = config->attrs[0].value.clusterDim.x;
    int64_t group = fake_number(16, "gpu%d.group_size", gpu);
    int64_t sms =
        fake_number(0, "gpu%d.attribute.%d", gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    int64_t shared = fake_number(0, "gpu%d.attribute.%d", gpu,
                                 CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    if ((int)config->sharedMemBytes >
        func->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (size > group ||
        (size > 8 && !func->attributes[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED])) {
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    }
    *numClusters = (int)(sms / group * (group * (shared / (config->sharedMemBytes + 1024)) / size));
    return CUDA_SUCCESS;
}
