/* Samples one GPU for a tracker, within the tracker's NVML session. Times count from its start. */
#pragma once

#include "model/device.h"
#include "nvml/activity.h"
#include "nvml/cpu_time.h"
#include "nvml/occupants.h"

typedef struct {
    double interval; /* the seconds between samples */
    /* The least time between readings of the temperature, the clock and the reasons for it. */
    double sensor_interval;
    long root_pid; /* the run is this process and its descendants */
    bool memory_only;
} gp_watch_options;

/* The readings for which the driver has to ask the GPU's firmware. */
typedef struct {
    int64_t celsius, sm_megahertz, slowdowns;
    double due_at; /* when they are read next */
} gp_sensors;

typedef struct {
    char uuid[GP_UUID_SIZE];
    gp_watch_options options;
    gp_nvml_device device;
    gp_nvml_event_set events;
    gp_activity activity;
    gp_cpu_meter cpu;
    gp_sensors sensors;
    int64_t first_millijoules;

    gp_tracked_run run;
    double run_peak_at; /* when the run last held `run.recent_bytes` */
    /* The latest process of unknown owner: its PID, and the samples in a row that have listed it.
     */
    unsigned unknown_pid;
    int64_t unknown_streak;
    bool saw_unknown_process, saw_lasting_unknown_process;
    gp_answer shared_so_far; /* GP_MAYBE only for a cause other than an unknown process */

    /* The results */
    gp_usage_sum sum;
    double joules; /* negative if the counter has not moved, or there is none */
    bool receives_xids;
    int error_code;       /* why the GPU no longer answers, or 0 */
    double error_seconds; /* since when */
} gp_gpu_watch;

void gp_init_watch(gp_gpu_watch *watch, const char *uuid, const gp_watch_options *options);
/* Call gp_close_watch() whatever this returns. */
bool gp_open_watch(gp_gpu_watch *watch, gp_error *error);
/* Takes the first reading of the energy and activity counters. */
void gp_start_counters(gp_gpu_watch *watch, double now);
/* With `is_complete`, it also takes the readings that are too slow for every sample. */
void gp_sample_gpu(gp_gpu_watch *watch, double now, bool is_complete);
void gp_close_watch(gp_gpu_watch *watch);

/* False if NVML's PIDs seem to be another namespace's, so that the run's memory is not known. */
bool gp_watch_knows_run(const gp_gpu_watch *watch);
/* False if no Xid was seen, but an Xid could have been missed. */
bool gp_watch_knows_xids(const gp_gpu_watch *watch);
/* Whether a process outside the run computed on the GPU in any sample. */
gp_answer gp_watch_was_shared(const gp_gpu_watch *watch);
/* Negative if it is not known. */
double gp_watch_mean_watts(const gp_gpu_watch *watch);
