#include "gpu/nvml.h"

#include "gpu/library.h"

#include <pthread.h>

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static pthread_once_t started = PTHREAD_ONCE_INIT;
static gp_nvml_table table;
static bool running;

static void load(void) {
    static const gp_symbol symbols[] = {
#define X(function, parameters) {#function, offsetof(gp_nvml_table, function)},
        GP_NVML_FUNCTIONS(X)
#undef X
    };
    (void)gp_load_library("libnvidia-ml.so.1", symbols, sizeof symbols / sizeof *symbols, &table);
}

const gp_nvml_table *gp_nvml(void) {
    (void)pthread_once(&loaded, load);
    return &table;
}

static void start(void) {
    running = GP_NVML(nvmlInit_v2, ) == 0;
}

bool gp_nvml_keep_started(void) {
    (void)pthread_once(&started, start);
    return running;
}

static bool find(const char *uuid, gp_nvml_device *device) {
    return gp_nvml_keep_started() && GP_NVML(nvmlDeviceGetHandleByUUID, uuid, device) == 0;
}

int64_t gp_nvml_free_memory(const char *uuid) {
    gp_nvml_device device = NULL;
    gp_nvml_memory_v1 memory = {0}; /* both versions give the same free figure */
    if (!find(uuid, &device) || GP_NVML(nvmlDeviceGetMemoryInfo, device, &memory) != 0) {
        return -1;
    }
    /* GPUs without memory of their own may answer with zeros, or with all bits set. */
    return memory.total == 0 || memory.free > INT64_MAX ? -1 : (int64_t)memory.free;
}

int gp_nvml_compute_processes(const char *uuid) {
    gp_nvml_device device = NULL;
    unsigned count = 0; /* with no room for entries, NVML only counts them */
    if (!find(uuid, &device)) {
        return -1;
    }
    int code = GP_NVML(nvmlDeviceGetComputeRunningProcesses_v3, device, &count, NULL);
    return code == 0 || code == GP_NVML_INSUFFICIENT_SIZE ? (int)count : -1;
}
