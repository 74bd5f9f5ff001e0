#include "nvml/occupants.h"

#include "model/device.h"
#include "nvml/processes.h"

#include <stdio.h>
#include <stdlib.h>

/* How much memory may be in use without a hidden process. An H200 uses 8 MiB per process, and a
 * display takes more. Where NVML cannot name the driver's reserved part, that counts as used too:
 * 480 MiB on an H100, and 615 MiB on an H200. */
enum { DRIVER_BYTES = 256 << 20, DRIVER_BYTES_PER_PROCESS = 16 << 20, RESERVED_BYTES = 640 << 20 };
/* What a desktop may take besides, where we see every process and so none can be hidden. */
enum { DESKTOP_BYTES = 768 << 20 };
/* An idle GPU has under 4 MiB in use, and even a small GPU's context takes more than this. */
enum { SMALLEST_JOB_BYTES = 32 << 20 };

static bool is_pid_of_run(const gp_tracked_run *run, unsigned pid) {
    for (unsigned i = 0; run && i < run->count && i < GP_REMEMBERED_PIDS; i++) {
        if (run->pids[i] == pid) {
            return true;
        }
    }
    return false;
}

/* Judges by the PID alone. A foreign PID stays unknown here, since it could be the caller's. */
static gp_owner owner_by_pid(const gp_occupant *process, const gp_caller *caller) {
    if (process->pid == caller->pid) {
        /* Without a context, this may be another process whose host PID equals our local PID. */
        bool is_plausible =
            caller->context_bytes || caller->run || !process->computes || gp_sees_every_process();
        return is_plausible ? GP_OWNER_SELF : GP_OWNER_UNKNOWN;
    }
    if (is_pid_of_run(caller->run, process->pid) || gp_descends_from(process->pid, caller->pid)) {
        return GP_OWNER_DESCENDANT;
    }
    /* A process without a name has just ended, and may have been a descendant. */
    bool has_ended = process->is_foreign == GP_NO && !process->name[0];
    return process->is_foreign == GP_YES || has_ended ? GP_OWNER_UNKNOWN : GP_OWNER_OTHER;
}

static gp_occupant identify(const gp_nvml_process *entry, bool computes, const gp_caller *caller) {
    gp_occupant process = {
        .pid = entry->pid,
        .used_memory = entry->used_memory > INT64_MAX >> 20 ? -1 : (int64_t)entry->used_memory,
        .computes = computes,
    };
    /* A tracker asks many times a second, and must not keep reading its own run's /proc files. */
    gp_tracked_run *run = caller->run;
    bool is_remembered = is_pid_of_run(run, process.pid);
    process.is_foreign = is_remembered ? GP_NO : gp_is_foreign(process.pid);
    if (!is_remembered && process.is_foreign == GP_NO) {
        gp_read_process_name(process.pid, process.name);
    }
    process.owner = owner_by_pid(&process, caller);
    if (run && !is_remembered &&
        (process.owner == GP_OWNER_SELF || process.owner == GP_OWNER_DESCENDANT)) {
        run->pids[run->count++ % GP_REMEMBERED_PIDS] = process.pid;
    }
    return process;
}

static bool lists_pid(const gp_nvml_processes *list, unsigned pid) {
    for (unsigned i = 0; i < list->count; i++) {
        if (list->entries[i].pid == pid) {
            return true;
        }
    }
    return false;
}

static void list_processes(gp_nvml_device device, const gp_caller *caller, gp_occupants *gpu) {
    gp_nvml_processes compute = gp_nvml_list_processes(device, GP_COMPUTE_PROCESSES);
    gp_nvml_processes graphics = gp_nvml_list_processes(device, GP_GRAPHICS_PROCESSES);
    gpu->processes = calloc(compute.count + graphics.count + 1, sizeof *gpu->processes);
    gpu->compute_code = gpu->processes ? compute.code : GP_NVML_MEMORY;
    gpu->graphics_code = graphics.code;
    for (unsigned i = 0; gpu->processes && i < compute.count; i++) {
        gpu->processes[gpu->count++] = identify(&compute.entries[i], true, caller);
    }
    /* A process that both computes and draws is in both lists, with the same memory. */
    for (unsigned i = 0; gpu->compute_code == 0 && i < graphics.count; i++) {
        if (!lists_pid(&compute, graphics.entries[i].pid)) {
            gpu->processes[gpu->count++] = identify(&graphics.entries[i], false, caller);
        }
    }
    free(compute.entries);
    free(graphics.entries);
}

/* Marks each unknown process that cannot be the caller as GP_OWNER_OTHER. Returns how many could be
 * the caller, and puts the last of them in `candidate`. */
static int find_caller(gp_occupants *gpu, const gp_caller *caller, gp_occupant **candidate) {
    bool seeks_caller = caller->context_bytes && !caller->is_mps_client;
    for (unsigned i = 0; i < gpu->count; i++) {
        seeks_caller &= gpu->processes[i].owner != GP_OWNER_SELF;
    }
    int candidates = 0;
    for (gp_occupant *process = gpu->processes; process < gpu->processes + gpu->count; process++) {
        if (process->owner != GP_OWNER_UNKNOWN || caller->run || process->pid == caller->pid) {
            continue;
        }
        bool holds_enough =
            process->used_memory < 0 || process->used_memory >= caller->allocated_bytes;
        if (seeks_caller && process->computes && holds_enough) {
            *candidate = process;
            candidates++;
        } else {
            process->owner = GP_OWNER_OTHER;
        }
    }
    return candidates;
}

/* Compares the memory in use with what the listed processes and the caller hold. */
static void account_for_memory(gp_occupants *gpu, const gp_caller *caller) {
    bool is_complete = gpu->compute_code == 0 && gpu->graphics_code == 0;
    bool may_count_caller = false;
    int64_t listed_bytes = 0;
    bool has_desktop = false;
    for (unsigned i = 0; i < gpu->count; i++) {
        const gp_occupant *process = &gpu->processes[i];
        int64_t bytes = process->used_memory > 0 ? process->used_memory : 0;
        has_desktop |= !process->computes;
        is_complete &= process->used_memory >= 0;
        may_count_caller |=
            bytes && (process->owner == GP_OWNER_SELF || process->owner == GP_OWNER_UNKNOWN);
        listed_bytes += bytes;
        gpu->possibly_own_bytes += process->owner == GP_OWNER_OTHER ? 0 : bytes;
    }
    if (gpu->memory.used < 0) {
        gpu->has_hidden_process =
            gpu->compute_code == 0 && gp_sees_every_process() ? GP_NO : GP_MAYBE;
        return;
    }

    int64_t unlisted = gpu->memory.used > listed_bytes ? gpu->memory.used - listed_bytes : 0;
    int64_t explained = DRIVER_BYTES + (int64_t)gpu->count * DRIVER_BYTES_PER_PROCESS;
    explained += gpu->memory.reserved < 0 ? RESERVED_BYTES : 0;
    explained += has_desktop && gp_sees_every_process() ? DESKTOP_BYTES : 0;
    if (caller->run && caller->run->recent_bytes > gpu->possibly_own_bytes) {
        explained += caller->run->recent_bytes - gpu->possibly_own_bytes;
    }
    /* A caller that is not listed may hold more than we know of, so a surplus proves nothing. */
    bool is_caller_unlisted = caller->context_bytes && !may_count_caller;
    explained += is_caller_unlisted ? caller->context_bytes + caller->allocated_bytes : 0;
    gp_answer if_unexplained = is_complete && !is_caller_unlisted ? GP_YES : GP_MAYBE;
    gpu->unlisted_memory = is_complete ? unlisted : -1;
    gpu->has_hidden_process = unlisted <= explained ? GP_NO : if_unexplained;
}

/* A small hidden job can stay within what the driver is allowed, but it keeps the GPU busy. */
static bool is_busy_with_nobody(gp_nvml_device device, const gp_occupants *gpu,
                                const gp_caller *caller) {
    bool has_just_ended = caller->run && caller->run->recent_bytes > 0;
    return gpu->count == 0 && !caller->context_bytes && !has_just_ended &&
           gpu->memory.reserved >= 0 && gpu->memory.used > SMALLEST_JOB_BYTES &&
           gp_take_reading(device, GP_READING_utilization_percent) > 0;
}

static gp_answer judge_sharing(const gp_occupants *gpu, const gp_caller *caller) {
    int others = 0;
    int unknown = 0;
    for (unsigned i = 0; i < gpu->count; i++) {
        gp_owner owner = gpu->processes[i].computes ? gpu->processes[i].owner : GP_OWNER_SELF;
        others += owner == GP_OWNER_OTHER || (owner == GP_OWNER_DESCENDANT && !caller->run);
        unknown += owner == GP_OWNER_UNKNOWN;
    }
    /* Only one unknown process can be the caller, but a tracked run may have any number. */
    if (others || gpu->has_hidden_process == GP_YES || (unknown > 1 && !caller->run)) {
        return GP_YES;
    }
    return unknown ? GP_MAYBE : gpu->has_hidden_process;
}

gp_occupants gp_read_occupants(gp_nvml_device device, const gp_caller *caller) {
    gp_occupants gpu = {
        .compute_code = GP_NVML_NOT_SUPPORTED, .memory = {-1, -1, -1}, .unlisted_memory = -1};
    if (device) {
        /* A listed process may allocate or free between two calls, which must not look like a
         * hidden process. So the memory is read before and after the lists, and the lower figure
         * counts. */
        gp_memory_use before = gp_read_memory_use(device);
        list_processes(device, caller, &gpu);
        gp_memory_use after = gp_read_memory_use(device);
        gpu.memory =
            before.used >= 0 && (after.used < 0 || before.used < after.used) ? before : after;
    } else if (caller->used_by_cuda) {
        gpu.memory = (gp_memory_use){.used = caller->used_by_cuda, .free = -1, .reserved = 0};
    }

    gp_occupant *candidate = NULL;
    int candidates = gpu.count ? find_caller(&gpu, caller, &candidate) : 0;
    account_for_memory(&gpu, caller);
    /* The caller's context takes memory. If the list explains all memory, the caller is in it. */
    if (candidates == 1 && gpu.has_hidden_process == GP_NO) {
        candidate->owner = GP_OWNER_SELF;
    }
    if (device && gpu.has_hidden_process == GP_NO && is_busy_with_nobody(device, &gpu, caller)) {
        gpu.has_hidden_process = GP_MAYBE;
    }
    gpu.is_shared = judge_sharing(&gpu, caller);
    return gpu;
}

typedef struct {
    char uuid[GP_UUID_SIZE];
    gp_caller caller;
    bool is_about_free_memory;
    gp_occupants answer;
} question;

static bool answer_question(void *data, gp_error *error) {
    question *asked = data;
    gp_nvml_device device = NULL;
    if (!gp_nvml_keep_open(error) || !gp_nvml_find(asked->uuid, &device, error)) {
        return false;
    }
    if (asked->is_about_free_memory) {
        asked->answer.memory = gp_read_memory_use(device);
        return true;
    }
    asked->answer = gp_read_occupants(device, &asked->caller);
    free(asked->answer.processes);
    asked->answer.processes = NULL;
    asked->answer.count = 0;
    return true;
}

static bool ask(const char *uuid, question *asked, const gp_monitor *monitor, gp_error *error) {
    static const gp_task task = {GP_IN_NVML, answer_question, NULL, sizeof(question)};
    (void)snprintf(asked->uuid, sizeof asked->uuid, "%s", uuid);
    asked->answer = gp_read_occupants(NULL, &asked->caller); /* the answer if NVML fails */
    gp_error failure = GP_NO_ERROR(-1);
    (void)gp_run_task(&task, asked, monitor, &failure);
    return failure.code != GP_INTERRUPTED || gp_check(error, GP_INTERRUPTED, "");
}

bool gp_ask_occupants(const char *uuid, const gp_caller *caller, const gp_monitor *monitor,
                      gp_occupants *occupants, gp_error *error) {
    question asked = {.caller = *caller};
    bool ok = ask(uuid, &asked, monitor, error);
    *occupants = asked.answer;
    return ok;
}

bool gp_ask_free_memory(const char *uuid, const gp_monitor *monitor, int64_t *free,
                        gp_error *error) {
    question asked = {.is_about_free_memory = true};
    bool ok = ask(uuid, &asked, monitor, error);
    *free = asked.answer.memory.free;
    return ok;
}
