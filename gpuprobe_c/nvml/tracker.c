#include "nvml/tracker.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct gp_tracker {
    pid_t owner;
    /* A thread that hangs in NVML outlives its caller, so the last user frees the tracker. */
    atomic_int references;
    atomic_bool should_stop;
    atomic_bool has_stopped; /* the watches no longer change, and reading them needs no NVML */
    pthread_t thread;
    double start, interval;
    size_t count;
    pthread_mutex_t lock; /* for all that follows. It is held while NVML is called */
    pthread_cond_t stopping;
    bool has_session, is_joinable;
    gp_gpu_watch watches[];
};

/* The data of each task below. It owns one reference to the tracker. */
typedef struct {
    gp_tracker *tracker;
    gp_gpu_watch *copies;
} request;

static gp_tracker *retain(gp_tracker *tracker) {
    tracker->references++;
    return tracker;
}

static void release(gp_tracker *tracker) {
    if (--tracker->references > 0) {
        return;
    }
    if (tracker->is_joinable) {
        (void)pthread_detach(tracker->thread);
    }
    (void)pthread_cond_destroy(&tracker->stopping);
    (void)pthread_mutex_destroy(&tracker->lock);
    free(tracker);
}

static void sample_all(gp_tracker *tracker, bool is_complete) {
    for (size_t i = 0; i < tracker->count; i++) {
        gp_sample_gpu(&tracker->watches[i], gp_clock_seconds() - tracker->start, is_complete);
    }
}

static void close_session(gp_tracker *tracker) {
    for (size_t i = 0; tracker->has_session && i < tracker->count; i++) {
        gp_close_watch(&tracker->watches[i]);
    }
    if (tracker->has_session) {
        gp_nvml_close();
    }
    tracker->has_session = false;
}

static void *keep_sampling(void *argument) {
    gp_tracker *tracker = argument;
    (void)pthread_mutex_lock(&tracker->lock);
    while (!tracker->should_stop) {
        struct timespec until = gp_time_after(CLOCK_MONOTONIC, tracker->interval);
        (void)pthread_cond_timedwait(&tracker->stopping, &tracker->lock, &until);
        if (!tracker->should_stop) {
            sample_all(tracker, false);
        }
    }
    close_session(tracker); /* in case gp_stop_tracker() timed out before closing it */
    (void)pthread_mutex_unlock(&tracker->lock);
    release(tracker);
    return NULL;
}

static bool start_thread(gp_tracker *tracker, gp_error *error) {
    tracker->start = gp_clock_seconds();
    for (size_t i = 0; i < tracker->count; i++) {
        gp_start_counters(&tracker->watches[i], gp_clock_seconds() - tracker->start);
    }
    sample_all(tracker, false);
    tracker->is_joinable = pthread_create(&tracker->thread, NULL, keep_sampling, tracker) == 0;
    tracker->references += tracker->is_joinable;
    return tracker->is_joinable || gp_check_nvml(error, GP_NVML_MEMORY, "pthread_create");
}

static bool start_sampling(void *data, gp_error *error) {
    gp_tracker *tracker = ((request *)data)->tracker;
    (void)pthread_mutex_lock(&tracker->lock);
    bool ok = tracker->has_session = gp_nvml_open(error);
    for (size_t i = 0; ok && i < tracker->count; i++) {
        ok = gp_open_watch(&tracker->watches[i], error);
    }
    if (!ok || !start_thread(tracker, error)) {
        close_session(tracker);
    }
    (void)pthread_mutex_unlock(&tracker->lock);
    return error->code == 0;
}

static bool copy_watches(void *data, gp_error *error) {
    request *task_data = data;
    gp_tracker *tracker = task_data->tracker;
    task_data->copies = calloc(tracker->count + 1, sizeof *task_data->copies);
    if (!task_data->copies) {
        return gp_check(error, GP_NO_HOST_MEMORY, "calloc");
    }
    (void)pthread_mutex_lock(&tracker->lock);
    if (tracker->has_session) {
        sample_all(tracker, true);
    }
    memcpy(task_data->copies, tracker->watches, tracker->count * sizeof *task_data->copies);
    (void)pthread_mutex_unlock(&tracker->lock);
    return true;
}

static bool stop_sampling(void *data, gp_error *error) {
    gp_tracker *tracker = ((request *)data)->tracker;
    (void)pthread_mutex_lock(&tracker->lock);
    if (tracker->has_session) {
        sample_all(tracker, true);
    }
    close_session(tracker);
    tracker->should_stop = true;
    tracker->has_stopped = true;
    bool joins = tracker->is_joinable;
    tracker->is_joinable = false;
    (void)pthread_cond_signal(&tracker->stopping);
    (void)pthread_mutex_unlock(&tracker->lock);
    if (joins) {
        (void)pthread_join(tracker->thread, NULL);
    }
    return error->code == 0;
}

static void discard_request(void *data) {
    request *task_data = data;
    free(task_data->copies);
    release(task_data->tracker);
}

static const gp_task START = {GP_IN_NVML, start_sampling, discard_request, sizeof(request)};
static const gp_task READ = {GP_IN_NVML, copy_watches, discard_request, sizeof(request)};
static const gp_task STOP = {GP_IN_NVML, stop_sampling, discard_request, sizeof(request)};

static bool run_task(const gp_task *task, gp_tracker *tracker, gp_gpu_watch **copies,
                     const gp_monitor *monitor, gp_error *error) {
    request task_data = {retain(tracker), NULL};
    if (!gp_run_task(task, &task_data, monitor, error)) {
        return false;
    }
    if (copies) {
        *copies = task_data.copies;
    }
    tracker->references--; /* never the last reference, since the caller holds another */
    return true;
}

gp_tracker *gp_start_tracker(const char *const *uuids, size_t count,
                             const gp_watch_options *options, const gp_monitor *monitor,
                             gp_error *error) {
    gp_tracker *tracker = calloc(1, sizeof *tracker + count * sizeof *tracker->watches);
    if (!tracker) {
        gp_check(error, GP_NO_HOST_MEMORY, "calloc");
        return NULL;
    }
    tracker->owner = getpid();
    tracker->interval = options->interval;
    tracker->count = count;
    (void)pthread_mutex_init(&tracker->lock, NULL);
    gp_init_condition(&tracker->stopping);
    for (size_t i = 0; i < count; i++) {
        gp_init_watch(&tracker->watches[i], uuids[i], options);
    }
    if (!run_task(&START, retain(tracker), NULL, monitor, error)) {
        tracker->should_stop = true;
        release(tracker);
        return NULL;
    }
    return tracker;
}

bool gp_tracker_is_ours(const gp_tracker *tracker) {
    return tracker->owner == getpid();
}

gp_gpu_watch *gp_read_tracker(gp_tracker *tracker, const gp_monitor *monitor, gp_error *error) {
    if (tracker->has_stopped) {
        request asked = {tracker, NULL};
        copy_watches(&asked, error);
        return asked.copies;
    }
    gp_gpu_watch *copies = NULL;
    run_task(&READ, tracker, &copies, monitor, error);
    return copies;
}

bool gp_stop_tracker(gp_tracker *tracker, const gp_monitor *monitor, gp_error *error) {
    bool ok = tracker->should_stop || run_task(&STOP, tracker, NULL, monitor, error);
    tracker->should_stop = true; /* so that the thread ends by itself, should NVML ever answer */
    return ok;
}

size_t gp_tracked_count(const gp_tracker *tracker) {
    return tracker->count;
}

static bool is_before(void *deadline, double done) {
    (void)done;
    return gp_clock_seconds() < *(const double *)deadline;
}

void gp_free_tracker(gp_tracker *tracker) {
    if (gp_tracker_is_ours(tracker)) {
        /* Nothing can interrupt this wait, so it is short. A thread that is left behind ends
         * itself. */
        double deadline = gp_clock_seconds() + 0.5;
        (void)gp_stop_tracker(tracker, &(gp_monitor){is_before, &deadline}, &GP_NO_ERROR(-1));
        release(tracker);
    } else {
        free(tracker);
    }
}
