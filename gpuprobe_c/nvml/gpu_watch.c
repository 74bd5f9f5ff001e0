#include "nvml/gpu_watch.h"

#include "nvml/readings.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_EVENTS_PER_SAMPLE = 64,
    /* An unknown PID in fewer samples than this may be a short-lived process of the run. */
    LASTING_SAMPLES = 5,
};
static const double LONGEST_RELEASE_SECONDS = 2; /* to free the memory of an ended process */
static const double ACTIVITY_SECONDS = 1;
static const double SHORTEST_ACTIVITY_SECONDS = 0.1; /* the shortest that nvml.h allows */

void gp_init_watch(gp_gpu_watch *watch, const char *uuid, const gp_watch_options *options) {
    *watch = (gp_gpu_watch){
        .options = *options, .activity.since = -1, .first_millijoules = -1, .joules = -1};
    (void)snprintf(watch->uuid, sizeof watch->uuid, "%s", uuid);
    gp_begin_usage(&watch->sum);
}

bool gp_open_watch(gp_gpu_watch *watch, gp_error *error) {
    if (!gp_nvml_find(watch->uuid, &watch->device, error)) {
        return false;
    }
    if (!watch->options.memory_only && GP_NVML_ALONE(nvmlEventSetCreate, &watch->events) == 0) {
        watch->receives_xids = GP_NVML_ALONE(nvmlDeviceRegisterEvents, watch->device, GP_XID_EVENTS,
                                             watch->events) == 0;
    }
    return true;
}

static int64_t millijoules(const gp_gpu_watch *watch) {
    return gp_take_reading(watch->device, GP_READING_energy_joules);
}

void gp_start_counters(gp_gpu_watch *watch, double now) {
    if (!watch->options.memory_only) {
        watch->first_millijoules = millijoules(watch);
        gp_open_activity(&watch->activity, watch->device, now);
    }
}

static void take_xids(gp_gpu_watch *watch) {
    gp_nvml_event event = {0};
    for (int i = 0; watch->receives_xids && i < MOST_EVENTS_PER_SAMPLE; i++) {
        int code = GP_NVML_ALONE(nvmlEventSetWait_v2, watch->events, &event, 0);
        if (code) {
            watch->receives_xids = code == GP_NVML_TIMEOUT; /* a failure may lose an Xid */
            return;
        }
        gp_add_xid(&watch->sum, (int64_t)event.data);
    }
}

static int64_t load_reading(const gp_gpu_watch *watch, gp_reading_id id) {
    return watch->options.memory_only ? -1 : gp_take_reading(watch->device, id);
}

static bool is_of_run(const gp_occupant *process) {
    return process->owner == GP_OWNER_SELF || process->owner == GP_OWNER_DESCENDANT;
}

/* Notes the peak of each process of the run. Returns the PID of the process that holds the most
 * memory, which is taken to be the one that gives this GPU its work, or 0 if there is none. */
static unsigned note_processes(gp_usage_sum *sum, const gp_occupants *gpu) {
    const gp_occupant *largest = NULL;
    for (unsigned i = 0; i < gpu->count; i++) {
        const gp_occupant *process = &gpu->processes[i];
        if (!is_of_run(process)) {
            continue;
        }
        gp_process_peak *peak = gp_add_process(sum, process->pid, process->used_memory);
        if (peak && !peak->name[0]) {
            gp_read_process_name(process->pid, peak->name);
        }
        largest = !largest || process->used_memory > largest->used_memory ? process : largest;
    }
    return largest ? largest->pid : 0;
}

/* Any GPU that answers at all gives its memory, unless we may not ask or it has none. */
static void note_error(gp_gpu_watch *watch, int64_t used_memory, double now) {
    int code = used_memory < 0 ? (int)-used_memory : 0;
    watch->error_seconds = watch->error_code ? watch->error_seconds : now;
    bool is_forbidden = code == GP_NVML_NO_PERMISSION || code == GP_NVML_OPERATING_SYSTEM;
    watch->error_code = gp_is_refusal(code) && !is_forbidden ? code : 0;
}

static void note_unknown_processes(gp_gpu_watch *watch, const gp_occupants *gpu) {
    const gp_occupant *unknown = NULL;
    for (unsigned i = 0; i < gpu->count; i++) {
        const gp_occupant *each = &gpu->processes[i];
        if (each->computes && each->owner == GP_OWNER_UNKNOWN &&
            (!unknown || each->pid == watch->unknown_pid)) {
            unknown = each;
        }
    }
    bool is_same = unknown && unknown->pid == watch->unknown_pid;
    watch->unknown_streak = is_same ? watch->unknown_streak + 1 : unknown != NULL;
    watch->unknown_pid = unknown ? unknown->pid : 0;
    watch->saw_unknown_process |= unknown != NULL;
    watch->saw_lasting_unknown_process |= watch->unknown_streak >= LASTING_SAMPLES;
}

/* Notes who is on the GPU, and returns the bytes of the run's processes, or -1 if NVML does not
 * say. */
static int64_t note_occupants(gp_gpu_watch *watch, const gp_occupants *gpu, double now) {
    int64_t run_bytes = gpu->compute_code ? -1 : 0;
    for (unsigned i = 0; i < gpu->count; i++) {
        const gp_occupant *process = &gpu->processes[i];
        if (is_of_run(process)) {
            bool is_known = run_bytes >= 0 && process->used_memory >= 0;
            run_bytes = is_known ? run_bytes + process->used_memory : -1;
        }
    }
    if (gpu->possibly_own_bytes >= watch->run.recent_bytes ||
        now - watch->run_peak_at > LONGEST_RELEASE_SECONDS) {
        watch->run.recent_bytes = gpu->possibly_own_bytes;
        watch->run_peak_at = now;
    }
    note_unknown_processes(watch, gpu);
    if (gpu->is_shared == GP_YES) {
        watch->shared_so_far = GP_YES;
    } else if (gpu->has_hidden_process == GP_MAYBE && watch->shared_so_far == GP_NO) {
        watch->shared_so_far = GP_MAYBE;
    }
    return run_bytes;
}

static void read_sensors(gp_gpu_watch *watch, double now) {
    watch->sensors = (gp_sensors){
        .celsius = load_reading(watch, GP_READING_temperature_celsius),
        .sm_megahertz = load_reading(watch, GP_READING_sm_clock_khz),
        .slowdowns = load_reading(watch, GP_READING_slowdown_reasons),
        .due_at = now + watch->options.sensor_interval,
    };
}

void gp_sample_gpu(gp_gpu_watch *watch, double now, bool is_complete) {
    gp_caller caller = {.pid = watch->options.root_pid, .run = &watch->run};
    gp_occupants occupants = gp_read_occupants(watch->device, &caller);
    note_error(watch, occupants.memory.used, now);
    if (is_complete || now >= watch->sensors.due_at) {
        read_sensors(watch, now);
    }
    gp_point point = {
        .seconds = now,
        .used_memory = occupants.memory.used,
        .process_memory = note_occupants(watch, &occupants, now),
        .utilization_percent = (double)load_reading(watch, GP_READING_utilization_percent),
        .power_watts = (double)load_reading(watch, GP_READING_power_watts) / 1000,
        .temperature_celsius = (double)watch->sensors.celsius,
        .sm_clock_khz = (double)watch->sensors.sm_megahertz * 1000,
    };
    if (!watch->options.memory_only) {
        gp_read_cpu_use(&watch->cpu, note_processes(&watch->sum, &occupants), &point);
    }
    free(occupants.processes);
    gp_read_activity(&watch->activity, watch->device,
                     is_complete ? SHORTEST_ACTIVITY_SECONDS : ACTIVITY_SECONDS, &point);
    gp_add_sample(&watch->sum, &point, watch->sensors.slowdowns);
    take_xids(watch);
    if (is_complete && watch->first_millijoules >= 0) {
        int64_t used = millijoules(watch) - watch->first_millijoules;
        watch->joules = used > 0 ? (double)used / 1000 : -1;
    }
}

void gp_close_watch(gp_gpu_watch *watch) {
    gp_close_activity(&watch->activity);
    if (watch->events) {
        (void)GP_NVML_ALONE(nvmlEventSetFree, watch->events);
        watch->events = NULL;
    }
}

bool gp_watch_knows_run(const gp_gpu_watch *watch) {
    return watch->run.count > 0 || !watch->saw_unknown_process;
}

bool gp_watch_knows_xids(const gp_gpu_watch *watch) {
    return watch->receives_xids || watch->sum.xid_count > 0;
}

gp_answer gp_watch_was_shared(const gp_gpu_watch *watch) {
    /* Once NVML has listed the run under its local PIDs, a lasting unknown PID is not the run's. */
    bool saw_other_process = watch->run.count > 0 && watch->saw_lasting_unknown_process;
    if (saw_other_process || watch->shared_so_far == GP_YES) {
        return GP_YES;
    }
    return watch->saw_unknown_process ? GP_MAYBE : watch->shared_so_far;
}

/* Sampled power lags by a second, but the energy counter's steps of 0.1 s are too coarse for a
 * short run. */
double gp_watch_mean_watts(const gp_gpu_watch *watch) {
    const gp_usage_sum *sum = &watch->sum;
    return watch->joules > 0 && sum->seconds >= 1 ? watch->joules / sum->seconds
                                                  : gp_mean_value(&sum->power);
}
