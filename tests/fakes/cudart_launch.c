/* The fake CUDA runtime: streams, libraries and launches. All work is done when it is queued. */
#include "cudart.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUlib_st {
    const char *ptx;
};

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    CONTEXT_CALL();
    fake_require(flags == cudaStreamNonBlocking, "a blocking stream waits for the caller's work");
    *pStream = malloc(sizeof **pStream);
    RETURN_IF(*pStream ? 0 : cudaErrorMemoryAllocation);
    **pStream = (struct CUstream_st){.gpu = fake_current()->gpu};
    fake_hold("stream", 1);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    FAKE_CALL(stream->gpu);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    FAKE_CALL(stream->gpu);
    free(stream);
    fake_hold("stream", -1);
    return cudaSuccess;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is NVIDIA's
cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                enum cudaJitOption *jitOptions, void **jitOptionsValues,
                                unsigned numJitOptions, enum cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues, unsigned numLibraryOptions) {
    CONTEXT_CALL();
    fake_require(!jitOptions && !jitOptionsValues && !numJitOptions && !libraryOptions &&
                     !libraryOptionValues && !numLibraryOptions,
                 "the fake knows no options");
    RETURN_IF(strstr(code, ".target sm_") ? 0 : cudaErrorInvalidPtx);
    *library = malloc(sizeof **library);
    RETURN_IF(*library ? 0 : cudaErrorMemoryAllocation);
    (*library)->ptx = code;
    fake_hold("library", 1);
    return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
    CONTEXT_CALL();
    free(library);
    fake_hold("library", -1);
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name) {
    CONTEXT_CALL();
    char entry[128];
    (void)snprintf(entry, sizeof entry, ".entry %s(", name);
    *pKernel = (cudaKernel_t)fake_find_kernel(name);
    return *pKernel && strstr(library->ptx, entry) ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
    const fake_kernel *kernel = func;
    CONTEXT_CALL();
    RETURN_IF(stream && stream->gpu == fake_current()->gpu ? 0 : cudaErrorInvalidResourceHandle);
    bool fits = gridDim.x > 0 && gridDim.x <= INT32_MAX && blockDim.x > 0 && blockDim.x <= 1024;
    RETURN_IF(fits && sharedMem <= 49152 ? 0 : cudaErrorInvalidConfiguration);
    RETURN_IF(fake_call(kernel->name, stream->gpu));
    stream->clock += kernel->run(args, (size_t)gridDim.x * blockDim.x);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) {
    CONTEXT_CALL();
    return cudaSuccess;
}
