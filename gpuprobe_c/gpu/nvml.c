#include "gpu/nvml.h"

#include "gpu/shared_library.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static gp_nvml_table table;
static atomic_bool kept_open;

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

int gp_nvml_open(void) {
    return gp_nvml()->nvmlInit_v2 ? gp_nvml()->nvmlInit_v2() : GP_NVML_LIBRARY_NOT_FOUND;
}

void gp_nvml_close(void) {
    (void)GP_NVML(nvmlShutdown, );
}

bool gp_nvml_keep_open(void) {
    if (!kept_open && gp_nvml_open() == 0 && atomic_exchange(&kept_open, true)) {
        gp_nvml_close(); /* another thread opened the lasting session meanwhile */
    }
    return kept_open;
}

const char *gp_nvml_error_name(int code) {
    switch (code) {
#define X(name, number, text)                                                                      \
    case number:                                                                                   \
        return text;
        GP_NVML_CODES(X)
#undef X
    default:
        return NULL;
    }
}

static bool find(const char *uuid, gp_nvml_device *device) {
    return gp_nvml_keep_open() && GP_NVML(nvmlDeviceGetHandleByUUID, uuid, device) == 0;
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
