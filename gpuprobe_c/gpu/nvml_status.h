/* One reading of every GPU and MIG slice, through NVML alone. */
#pragma once

#include "gpu/nvml_processes.h"

#include <stddef.h>

/* A reading that NVML refused holds its return code, negated. */
// clang-format off
#define GP_NVML_READINGS(X) \
    X(total_memory) X(free_memory) X(used_memory) X(reserved_memory) \
    X(utilization_percent) X(memory_utilization_percent) X(temperature_celsius) \
    X(power_watts) X(power_limit_watts) /* in thousandths */ \
    X(sm_clock_khz) X(max_sm_clock_khz) X(memory_clock_khz) X(max_memory_clock_khz) \
    X(slowdown_reasons) /* NVML's bits */ \
    X(ecc_enabled) X(corrected_ecc_errors) X(uncorrected_ecc_errors) \
    X(remapped_rows) X(row_remap_pending) X(row_remap_failed) X(page_retirement_pending) \
    X(pcie_generation) X(max_pcie_generation) X(pcie_width) X(max_pcie_width) \
    X(compute_mode) X(fabric_state) X(mig_enabled)
// clang-format on

enum { GP_NVML_TEXT_SIZE = GP_NVML_DEVICE_UUID_V2_BUFFER_SIZE };
enum { GP_FABRIC_FAILED = 4 }; /* follows NVML's own fabric states */

typedef struct {
    unsigned index; /* NVML's; a slice has its parent's */
    bool is_slice;
    int code;                                                      /* of asking for the handle */
    char name[GP_NVML_TEXT_SIZE + 1], uuid[GP_NVML_TEXT_SIZE + 1]; /* empty if unknown */
    char pci_bus_id[GP_NVML_TEXT_SIZE];
#define X(reading) int64_t reading;
    GP_NVML_READINGS(X)
#undef X
    gp_nvml_processes compute, graphics;
} gp_gpu_status;

typedef struct {
    int code; /* why NVML gave no list of GPUs, or 0 */
    char driver[GP_NVML_TEXT_SIZE + 1];
    gp_gpu_status *gpus; /* each GPU is followed by its slices */
    size_t count;
} gp_status;

/* Starts NVML and ends it again. Blocks. Call gp_status_free() whatever the code. */
void gp_read_status(gp_status *status);
void gp_status_free(gp_status *status);
