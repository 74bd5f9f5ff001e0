/* The fake libnvidia-ml.so.1. It compiles against the real nvml.h, which checks its signatures. */
#include "process.h"

#include <nvml.h>
#include <string.h>
#include <unistd.h>

static struct nvmlDevice_st {
    int gpu;
} handles[FAKE_MAX_GPUS];

#define NVML_CALL(gpu)                                                                             \
    do {                                                                                           \
        if (fake_add("held", "nvml", 0) == 0) {                                                    \
            return NVML_ERROR_UNINITIALIZED;                                                       \
        }                                                                                          \
        FAKE_CALL(gpu);                                                                            \
    } while (0)

nvmlReturn_t nvmlInit_v2(void) {
    FAKE_CALL(-1);
    fake_lock();
    for (int gpu = 0; gpu < FAKE_MAX_GPUS && !handles[FAKE_MAX_GPUS - 1].gpu; gpu++) {
        handles[gpu].gpu = gpu;
    }
    fake_unlock();
    fake_hold("nvml", 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
    NVML_CALL(-1);
    fake_hold("nvml", -1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    NVML_CALL(-1);
    for (int gpu = 0; gpu < fake_number(0, "gpus"); gpu++) {
        if (strcmp(uuid, fake_text("gpu%d.uuid", gpu)) == 0) {
            *device = &handles[gpu];
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

static unsigned long long total_memory(int gpu) {
    return (uint64_t)fake_number(0, "gpu%d.memory", gpu) +
           (uint64_t)fake_number(0, "gpu%d.reserved", gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    NVML_CALL(device->gpu);
    memory->total = total_memory(device->gpu);
    memory->free = (unsigned long long)fake_free_memory(device->gpu);
    memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos) {
    NVML_CALL(device->gpu);
    unsigned neighbours = (unsigned)fake_number(0, "gpu%d.neighbours", device->gpu);
    unsigned room = *infoCount;
    *infoCount = neighbours + fake_has_context(device->gpu);
    if (room < *infoCount) {
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    for (unsigned i = 0; i < *infoCount; i++) {
        infos[i] = (nvmlProcessInfo_t){.pid = i < neighbours ? 4000000 + i : (unsigned)getpid()};
    }
    return NVML_SUCCESS;
}
