#include "gpu/nvml_status.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { UNKNOWN = -GP_NVML_NOT_SUPPORTED, KHZ_PER_MHZ = 1000, FABRIC_COMPLETED = 3 };

/* These take pointers, so that the call that fills the value can be their first argument.
 * A value with all bits set is NVML's "not available". */
static int64_t wide(int code, const unsigned long long *value) {
    if (code) {
        return -code;
    }
    return *value > INT64_MAX ? UNKNOWN : (int64_t)*value;
}

static int64_t narrow(int code, const unsigned *value) {
    return wide(code, &(unsigned long long){*value == UINT_MAX ? ULLONG_MAX : *value});
}

/* For what cannot be zero, which some drivers answer instead of refusing. */
static int64_t positive(int code, const unsigned *value, int unit) {
    int64_t number = narrow(code, value);
    if (number == 0) {
        return UNKNOWN;
    }
    return number < 0 ? number : number * unit;
}

static void read_identity(gp_nvml_device device, gp_gpu_status *gpu) {
    if (GP_NVML(nvmlDeviceGetName, device, gpu->name, GP_NVML_TEXT_SIZE) != 0) {
        gpu->name[0] = '\0';
    }
    if (GP_NVML(nvmlDeviceGetUUID, device, gpu->uuid, GP_NVML_TEXT_SIZE) != 0) {
        gpu->uuid[0] = '\0';
    }
}

static void read_memory(gp_nvml_device device, gp_gpu_status *gpu) {
    gp_nvml_memory_v2 memory = {.version = GP_NVML_VERSION(gp_nvml_memory_v2, 2)};
    int code = GP_NVML(nvmlDeviceGetMemoryInfo_v2, device, &memory);
    if (code) {
        gp_nvml_memory_v1 old = {0};
        code = GP_NVML(nvmlDeviceGetMemoryInfo, device, &old);
        memory = (gp_nvml_memory_v2){0, old.total, ULLONG_MAX, old.free, old.used};
    }
    if (code == 0 && memory.total == 0) { /* a GPU that has no memory of its own */
        code = GP_NVML_NOT_SUPPORTED;
    }
    gpu->total_memory = wide(code, &memory.total);
    gpu->free_memory = wide(code, &memory.free);
    gpu->used_memory = wide(code, &memory.used);
    gpu->reserved_memory = wide(code, &memory.reserved);
}

static void read_load(gp_nvml_device device, gp_gpu_status *gpu) {
    gp_nvml_utilization busy = {0};
    int code = GP_NVML(nvmlDeviceGetUtilizationRates, device, &busy);
    gpu->utilization_percent = narrow(code, &busy.gpu);
    gpu->memory_utilization_percent = narrow(code, &busy.memory);
    unsigned value = 0;
    gpu->temperature_celsius =
        narrow(GP_NVML(nvmlDeviceGetTemperature, device, GP_NVML_TEMPERATURE_GPU, &value), &value);
    gpu->power_watts = narrow(GP_NVML(nvmlDeviceGetPowerUsage, device, &value), &value);
    gpu->power_limit_watts =
        positive(GP_NVML(nvmlDeviceGetEnforcedPowerLimit, device, &value), &value, 1);
}

static void read_clock(gp_nvml_device device, unsigned clock, int64_t *now, int64_t *most) {
    unsigned mhz = 0;
    *now = positive(GP_NVML(nvmlDeviceGetClockInfo, device, clock, &mhz), &mhz, KHZ_PER_MHZ);
    *most = positive(GP_NVML(nvmlDeviceGetMaxClockInfo, device, clock, &mhz), &mhz, KHZ_PER_MHZ);
}

static void read_clocks(gp_nvml_device device, gp_gpu_status *gpu) {
    read_clock(device, GP_NVML_CLOCK_SM, &gpu->sm_clock_khz, &gpu->max_sm_clock_khz);
    read_clock(device, GP_NVML_CLOCK_MEM, &gpu->memory_clock_khz, &gpu->max_memory_clock_khz);
    unsigned long long bits = 0;
    int code = GP_NVML(nvmlDeviceGetCurrentClocksEventReasons, device, &bits);
    if (code == GP_NVML_FUNCTION_NOT_FOUND) { /* its older name */
        code = GP_NVML(nvmlDeviceGetCurrentClocksThrottleReasons, device, &bits);
    }
    gpu->slowdown_reasons = wide(code, &bits);
}

static int64_t ecc_errors(gp_nvml_device device, unsigned type) {
    unsigned long long count = 0;
    return wide(GP_NVML(nvmlDeviceGetTotalEccErrors, device, type, GP_NVML_VOLATILE_ECC, &count),
                &count);
}

static void read_memory_health(gp_nvml_device device, gp_gpu_status *gpu) {
    unsigned enabled = 0;
    unsigned pending = 0;
    gpu->ecc_enabled = narrow(GP_NVML(nvmlDeviceGetEccMode, device, &enabled, &pending), &enabled);
    gpu->corrected_ecc_errors = ecc_errors(device, GP_NVML_MEMORY_ERROR_TYPE_CORRECTED);
    gpu->uncorrected_ecc_errors = ecc_errors(device, GP_NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
    unsigned rows[2] = {0};
    unsigned failed = 0;
    int code = GP_NVML(nvmlDeviceGetRemappedRows, device, &rows[0], &rows[1], &pending, &failed);
    gpu->remapped_rows =
        narrow(code, &(unsigned){rows[0] == UINT_MAX ? UINT_MAX : rows[0] + rows[1]});
    gpu->row_remap_pending = narrow(code, &pending);
    gpu->row_remap_failed = narrow(code, &failed);
    if (code) { /* before Ampere, pages are retired instead */
        gpu->page_retirement_pending =
            narrow(GP_NVML(nvmlDeviceGetRetiredPagesPendingStatus, device, &pending), &pending);
    }
}

static void read_links(gp_nvml_device device, gp_gpu_status *gpu) {
    gp_nvml_pci pci = {0};
    if (GP_NVML(nvmlDeviceGetPciInfo_v3, device, &pci) == 0) { /* spelt as CUDA spells it */
        (void)snprintf(gpu->pci_bus_id, sizeof gpu->pci_bus_id, "%04X:%02X:%02X.0", pci.domain,
                       pci.bus, pci.device);
    }
    unsigned value = 0;
    gpu->pcie_generation =
        positive(GP_NVML(nvmlDeviceGetCurrPcieLinkGeneration, device, &value), &value, 1);
    gpu->max_pcie_generation =
        positive(GP_NVML(nvmlDeviceGetMaxPcieLinkGeneration, device, &value), &value, 1);
    gpu->pcie_width = positive(GP_NVML(nvmlDeviceGetCurrPcieLinkWidth, device, &value), &value, 1);
    gpu->max_pcie_width =
        positive(GP_NVML(nvmlDeviceGetMaxPcieLinkWidth, device, &value), &value, 1);
    gp_nvml_fabric fabric = {0};
    int code = GP_NVML(nvmlDeviceGetGpuFabricInfo, device, &fabric);
    value = fabric.state == FABRIC_COMPLETED && fabric.status ? GP_FABRIC_FAILED : fabric.state;
    gpu->fabric_state = positive(code, &value, 1);
}

static void read_modes(gp_nvml_device device, gp_gpu_status *gpu) {
    unsigned mode = 0;
    unsigned pending = 0;
    gpu->compute_mode = narrow(GP_NVML(nvmlDeviceGetComputeMode, device, &mode), &mode);
    gpu->mig_enabled = narrow(GP_NVML(nvmlDeviceGetMigMode, device, &mode, &pending), &mode);
}

static void read_device(gp_nvml_device device, gp_gpu_status *gpu) {
    read_identity(device, gpu);
    read_memory(device, gpu);
    const gp_nvml_table *nvml = gp_nvml();
    gpu->compute = gp_nvml_list_processes(nvml->nvmlDeviceGetComputeRunningProcesses_v3, device);
    gpu->graphics = gp_nvml_list_processes(nvml->nvmlDeviceGetGraphicsRunningProcesses_v3, device);
    if (!gpu->is_slice) { /* the rest belongs to the whole card */
        read_load(device, gpu);
        read_clocks(device, gpu);
        read_memory_health(device, gpu);
        read_links(device, gpu);
        read_modes(device, gpu);
    }
}

/* A new last entry in which nothing is known. It moves when the next one is added. */
static gp_gpu_status *add_entry(gp_status *status, unsigned index) {
    gp_gpu_status *gpus = realloc(status->gpus, (status->count + 1) * sizeof *gpus);
    if (!gpus) {
        status->code = GP_NVML_MEMORY;
        return NULL;
    }
    status->gpus = gpus;
    gpus[status->count] = (gp_gpu_status){.index = index,
                                          .compute.code = GP_NVML_NOT_SUPPORTED,
                                          .graphics.code = GP_NVML_NOT_SUPPORTED,
#define X(reading) .reading = UNKNOWN,
                                          GP_NVML_READINGS(X)
#undef X
    };
    return &gpus[status->count++];
}

static void read_slices(gp_nvml_device parent, unsigned index, gp_status *status) {
    unsigned places = 0;
    if (GP_NVML(nvmlDeviceGetMaxMigDeviceCount, parent, &places) != 0) {
        return;
    }
    for (unsigned place = 0; place < places; place++) {
        gp_nvml_device device = NULL;
        if (GP_NVML(nvmlDeviceGetMigDeviceHandleByIndex, parent, place, &device) != 0) {
            continue; /* empty, or another container's */
        }
        gp_gpu_status *slice = add_entry(status, index);
        if (slice) {
            slice->is_slice = true;
            read_device(device, slice);
        }
    }
}

static void read_gpu(unsigned index, gp_status *status) {
    gp_gpu_status *gpu = add_entry(status, index);
    if (!gpu) {
        return;
    }
    gp_nvml_device device = NULL;
    gpu->code = GP_NVML(nvmlDeviceGetHandleByIndex_v2, index, &device);
    if (gpu->code == 0) {
        read_device(device, gpu);
    }
    if (gpu->mig_enabled > 0) {
        read_slices(device, index, status);
    }
}

void gp_read_status(gp_status *status) {
    *status = (gp_status){0};
    status->code = gp_nvml()->nvmlInit_v2 ? gp_nvml()->nvmlInit_v2() : GP_NVML_LIBRARY_NOT_FOUND;
    if (status->code) {
        return;
    }
    if (GP_NVML(nvmlSystemGetDriverVersion, status->driver, GP_NVML_TEXT_SIZE) != 0) {
        status->driver[0] = '\0';
    }
    unsigned count = 0;
    status->code = GP_NVML(nvmlDeviceGetCount_v2, &count);
    for (unsigned index = 0; status->code == 0 && index < count; index++) {
        read_gpu(index, status);
    }
    (void)GP_NVML(nvmlShutdown, ); /* NVML counts its users, so the others keep it */
}

void gp_status_free(gp_status *status) {
    for (size_t i = 0; i < status->count; i++) {
        free(status->gpus[i].compute.entries);
        free(status->gpus[i].graphics.entries);
    }
    free(status->gpus);
}
