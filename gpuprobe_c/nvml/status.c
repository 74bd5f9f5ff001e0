#include "nvml/status.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    gp_own_contexts contexts;
    bool skipped[GP_READING_COUNT];
    gp_status status;
} reading_task;

#define READ_TEXT(text, function, ...)                                                             \
    keep_if_read(text, GP_NVML_CODE(function, __VA_ARGS__ text, GP_NVML_TEXT_SIZE))

static void keep_if_read(char *text, int code) {
    if (code) {
        text[0] = '\0';
    }
}

static void read_identity(gp_nvml_device device, gp_gpu_status *gpu) {
    char uuid[sizeof gpu->uuid] = "";
    READ_TEXT(gpu->name, nvmlDeviceGetName, device, );
    READ_TEXT(uuid, nvmlDeviceGetUUID, device, );
    /* A Jetson leaves out the prefix, without which CUDA_VISIBLE_DEVICES would hide the GPU. */
    const char *prefix = isxdigit((unsigned char)uuid[0]) ? "GPU-" : "";
    (void)snprintf(gpu->uuid, sizeof gpu->uuid, "%s%.92s", prefix, uuid);
    if (gpu->is_slice) {
        return;
    }
    READ_TEXT(gpu->serial_number, nvmlDeviceGetSerial, device, );
    READ_TEXT(gpu->vbios, nvmlDeviceGetVbiosVersion, device, );
    gp_nvml_pci pci = {0};
    if (GP_NVML_CODE(nvmlDeviceGetPciInfo_v3, device, &pci) == 0) {
        /* The address is spelt as CUDA spells it. */
        (void)snprintf(gpu->pci_bus_id, sizeof gpu->pci_bus_id, "%04X:%02X:%02X.0", pci.domain,
                       pci.bus, pci.device);
    }
}

static gp_caller caller_on(const gp_own_contexts *contexts, const char *uuid) {
    for (int i = 0; i < contexts->count; i++) {
        if (strcmp(contexts->gpus[i].uuid, uuid) == 0) {
            return contexts->gpus[i].caller;
        }
    }
    return (gp_caller){.pid = contexts->pid};
}

/* Two of NVML's error codes are about the whole GPU, whichever call gave them. */
static void note_if_fatal(gp_gpu_status *gpu, int64_t code) {
    if (gpu->code == 0 && (code == GP_NVML_GPU_IS_LOST || code == GP_NVML_RESET_REQUIRED)) {
        gpu->code = (int)code;
    }
}

static void read_device(gp_nvml_device device, const reading_task *task, gp_gpu_status *gpu) {
    read_identity(device, gpu);
    gp_take_readings(device, gpu->is_slice, task->skipped, gpu->readings);
    gp_caller caller = caller_on(&task->contexts, gpu->uuid);
    gpu->occupants = gp_read_occupants(device, &caller);
    /* The memory figures must be from the same moment as the list of processes. */
    if (gpu->occupants.memory.used >= 0) {
        gpu->readings[GP_READING_used_memory] = gpu->occupants.memory.used;
        gpu->readings[GP_READING_free_memory] = gpu->occupants.memory.free;
        gpu->readings[GP_READING_reserved_memory] = gpu->occupants.memory.reserved;
    }
    for (int i = 0; i < GP_READING_COUNT; i++) {
        note_if_fatal(gpu, -gpu->readings[i]);
    }
    note_if_fatal(gpu, gpu->occupants.compute_code);
}

/* Appends an entry in which nothing is known. Earlier entries may move. */
static gp_gpu_status *add_entry(gp_status *status, unsigned index, gp_error *error) {
    gp_gpu_status *gpus = realloc(status->gpus, (status->count + 1) * sizeof *gpus);
    if (!gpus) {
        gp_check(error, GP_NO_HOST_MEMORY, "realloc");
        return NULL;
    }
    status->gpus = gpus;
    gp_gpu_status *gpu = &gpus[status->count++];
    *gpu = (gp_gpu_status){.index = index, .occupants = gp_read_occupants(NULL, &(gp_caller){0})};
    for (int i = 0; i < GP_READING_COUNT; i++) {
        gpu->readings[i] = -GP_NVML_NOT_SUPPORTED;
    }
    return gpu;
}

/* Appends the slices of the card that is the last entry. */
static void read_slices(gp_nvml_device parent, reading_task *task, gp_error *error) {
    gp_status *status = &task->status;
    size_t card = status->count - 1;
    unsigned slots = 0;
    status->gpus[card].slices_code = GP_NVML_CODE(nvmlDeviceGetMaxMigDeviceCount, parent, &slots);
    for (unsigned slot = 0; error->code == 0 && slot < slots; slot++) {
        gp_nvml_device device = NULL;
        int code = GP_NVML_CODE(nvmlDeviceGetMigDeviceHandleByIndex, parent, slot, &device);
        /* These two codes mean that the slot is empty, or that its slice is another container's. */
        if (code && code != GP_NVML_NOT_FOUND && code != GP_NVML_NO_PERMISSION) {
            status->gpus[card].slices_code = code;
        }
        gp_gpu_status *slice = code ? NULL : add_entry(status, status->gpus[card].index, error);
        if (slice) {
            slice->is_slice = true;
            memcpy(slice->parent_uuid, status->gpus[card].uuid, sizeof slice->parent_uuid);
            memcpy(slice->pci_bus_id, status->gpus[card].pci_bus_id, sizeof slice->pci_bus_id);
            read_device(device, task, slice);
        }
    }
}

static void read_card(unsigned index, reading_task *task, gp_error *error) {
    gp_gpu_status *card = add_entry(&task->status, index, error);
    gp_nvml_device device = NULL;
    if (!card) {
        return;
    }
    card->code = GP_NVML_CODE(nvmlDeviceGetHandleByIndex_v2, index, &device);
    if (card->code == 0) {
        read_device(device, task, card);
    }
    if (card->readings[GP_READING_mig_enabled] > 0) {
        read_slices(device, task, error);
    }
}

static bool read_all(void *data, gp_error *error) {
    reading_task *task = data;
    if (!gp_nvml_open(error)) {
        return false;
    }
    unsigned count = 0;
    READ_TEXT(task->status.driver, nvmlSystemGetDriverVersion, );
    GP_NVML(error, nvmlDeviceGetCount_v2, &count);
    for (unsigned index = 0; error->code == 0 && index < count; index++) {
        read_card(index, task, error);
    }
    gp_nvml_close();
    return error->code == 0;
}

static void discard_readings(void *data) {
    gp_free_status(&((reading_task *)data)->status);
}

bool gp_read_status(const gp_own_contexts *contexts, const bool skipped[GP_READING_COUNT],
                    const gp_monitor *monitor, gp_status *status, gp_error *error) {
    static const gp_task reading = {GP_IN_NVML, read_all, discard_readings, sizeof(reading_task)};
    reading_task task = {.contexts = *contexts};
    memcpy(task.skipped, skipped, sizeof task.skipped);
    bool ok = gp_run_task(&reading, &task, monitor, error);
    *status = task.status;
    return ok;
}

void gp_free_status(gp_status *status) {
    for (size_t i = 0; i < status->count; i++) {
        free(status->gpus[i].occupants.processes);
    }
    free(status->gpus);
}
