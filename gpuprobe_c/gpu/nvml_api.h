/* Our declarations of the parts of NVML that we use, so that building needs no nvml.h. */
#pragma once

typedef struct nvmlDevice_st *gp_nvml_device;

enum { GP_NVML_INSUFFICIENT_SIZE = 7, GP_NVML_FUNCTION_NOT_FOUND = 13 };

/* A versioned struct starts with its size and version packed together. */
#define GP_NVML_VERSION(type, version) ((unsigned)sizeof(type) | (unsigned)(version) << 24)

typedef struct {
    unsigned long long total, free, used; /* `used` includes what the driver reserves */
} gp_nvml_memory_v1;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} gp_nvml_memory_v2;

typedef struct {
    unsigned pid;
    unsigned long long used_memory;
    unsigned gpu_instance, compute_instance;
} gp_nvml_process;

/* All return an nvmlReturn_t, 0 for success. Any may be missing from the user's library. */
#define GP_NVML_FUNCTIONS(X)                                                                       \
    X(nvmlInit_v2, (void))                                                                         \
    X(nvmlShutdown, (void))                                                                        \
    X(nvmlDeviceGetHandleByUUID, (const char *uuid, gp_nvml_device *device))                       \
    X(nvmlDeviceGetMemoryInfo, (gp_nvml_device device, gp_nvml_memory_v1 * memory))                \
    X(nvmlDeviceGetMemoryInfo_v2, (gp_nvml_device device, gp_nvml_memory_v2 * memory))             \
    X(nvmlDeviceGetComputeRunningProcesses_v3,                                                     \
      (gp_nvml_device device, unsigned *count, gp_nvml_process *processes))
