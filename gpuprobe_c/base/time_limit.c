#include "base/time_limit.h"

#include "base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const double POLL_SECONDS = 0.05;
static const double SECONDS_TO_FIRST_CALL = 10;

typedef enum { RUNNING, FINISHED, INTERRUPTED, HUNG } job_state;

/* The caller frees a FINISHED job. The thread frees a job that the caller has left behind. */
typedef struct {
    const gp_task *task;
    gp_error error;
    pthread_mutex_t lock; /* for the four fields that follow */
    pthread_cond_t finished;
    job_state state;
    const char *call; /* NULL until the task makes its first call */
    double deadline;
    max_align_t data[];
} job;

static _Thread_local job *job_of_thread;
static _Atomic double chosen_limit[GP_LIBRARY_COUNT]; /* 0: each call has its own limit */
static atomic_int hung_jobs[GP_LIBRARY_COUNT];
static const char *_Atomic hung_call[GP_LIBRARY_COUNT];
/* A sampler's thread has no job, and holds its tracker's lock while it calls NVML. A task that runs
 * out of time before its first call is waiting for that lock, so this is the call that hangs. */
static const char *_Atomic latest_sampler_call = "an earlier call";
static pthread_once_t fork_handled = PTHREAD_ONCE_INIT;

static void reset_in_child(void) {
    hung_jobs[GP_IN_CUDA] = 0;
    hung_jobs[GP_IN_NVML] = 0;
}

static void handle_fork(void) {
    (void)pthread_atfork(NULL, NULL, reset_in_child);
}

void gp_set_time_limit(gp_task_library library, double seconds) {
    chosen_limit[library] = seconds;
}

static double deadline_for(const gp_task *task, double usual_seconds) {
    double chosen = chosen_limit[task->library];
    return gp_clock_seconds() + (chosen > 0 ? chosen : usual_seconds);
}

void gp_announce_call(const char *function, double seconds) {
    job *work = job_of_thread;
    if (work) {
        (void)pthread_mutex_lock(&work->lock);
        work->call = function;
        work->deadline = deadline_for(work->task, seconds);
        (void)pthread_mutex_unlock(&work->lock);
    } else {
        latest_sampler_call = function;
    }
}

static void discard(const gp_task *task, void *data) {
    if (task->discard) {
        task->discard(data);
    }
}

static void report_hang(gp_task_library library, gp_error *error) {
    if (library == GP_IN_NVML) {
        gp_check_nvml(error, GP_NVML_HUNG, hung_call[library]);
    } else {
        gp_check(error, GP_CUDA_TIMEOUT, hung_call[library]);
    }
}

static void free_job(job *work) {
    (void)pthread_cond_destroy(&work->finished);
    (void)pthread_mutex_destroy(&work->lock);
    free(work);
}

static bool perform(job *work) {
    bool ok = work->task->run(work->data, &work->error);
    if (!ok) {
        discard(work->task, work->data);
    }
    return ok;
}

static void *run_job(void *argument) {
    job *work = job_of_thread = argument;
    bool ok = perform(work);
    job_of_thread = NULL;

    (void)pthread_mutex_lock(&work->lock);
    job_state state = work->state;
    work->state = FINISHED;
    (void)pthread_cond_signal(&work->finished);
    (void)pthread_mutex_unlock(&work->lock);
    if (state != RUNNING) {
        if (ok) {
            discard(work->task, work->data);
        }
        hung_jobs[work->task->library] -= state == HUNG;
        free_job(work);
    }
    return NULL;
}

/* Our thread and the driver's block all signals, so that signals reach the caller's threads. */
static bool start_thread(pthread_t *thread, job *work) {
    sigset_t all;
    sigset_t caller_mask;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &caller_mask);
    bool has_started = pthread_create(thread, NULL, run_job, work) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &caller_mask, NULL);
    return has_started;
}

/* Says whether the job has finished. Otherwise the job now belongs to its thread. */
static bool wait_for_job(job *work, const gp_monitor *monitor, gp_error *error) {
    gp_task_library library = work->task->library;
    double polled_at = gp_clock_seconds();
    (void)pthread_mutex_lock(&work->lock);
    while (work->state == RUNNING) {
        struct timespec until = gp_time_after(CLOCK_MONOTONIC, POLL_SECONDS);
        (void)pthread_cond_timedwait(&work->finished, &work->lock, &until);
        /* A gap of over 1 s means that the process was stopped (Ctrl-Z), so it does not count. */
        double now = gp_clock_seconds();
        work->deadline += now - polled_at > 1 ? now - polled_at : 0;
        polled_at = now;
        if (work->state == RUNNING && now > work->deadline) {
            work->state = HUNG;
            hung_call[library] = work->call ? work->call : latest_sampler_call;
            hung_jobs[library]++;
            report_hang(library, error);
        } else if (work->state == RUNNING) {
            (void)pthread_mutex_unlock(&work->lock);
            bool goes_on = gp_keep_going(monitor, 0, error);
            (void)pthread_mutex_lock(&work->lock);
            work->state = work->state == RUNNING && !goes_on ? INTERRUPTED : work->state;
        }
    }
    bool has_finished = work->state == FINISHED;
    (void)pthread_mutex_unlock(&work->lock);
    return has_finished;
}

static job *new_job(const gp_task *task, const void *data, gp_error *error) {
    (void)pthread_once(&fork_handled, handle_fork);
    if (hung_jobs[task->library] > 0) {
        report_hang(task->library, error);
        return NULL;
    }
    job *work = malloc(sizeof *work + task->data_size);
    if (!work) {
        gp_check(error, GP_NO_HOST_MEMORY, "malloc");
        return NULL;
    }
    *work = (job){.task = task,
                  .error = GP_NO_ERROR(error->device),
                  .deadline = deadline_for(task, SECONDS_TO_FIRST_CALL)};
    (void)pthread_mutex_init(&work->lock, NULL);
    gp_init_condition(&work->finished);
    memcpy(work->data, data, task->data_size);
    return work;
}

bool gp_run_task(const gp_task *task, void *data, const gp_monitor *monitor, gp_error *error) {
    job *work = new_job(task, data, error);
    pthread_t thread;
    if (!work) {
        discard(task, data);
        return false;
    }
    if (!start_thread(&thread, work)) { /* as under `ulimit -u`: run it here, with no time limit */
        (void)perform(work);
    } else if (wait_for_job(work, monitor, error)) {
        (void)pthread_join(thread, NULL);
    } else {
        (void)pthread_detach(thread);
        return false;
    }

    if (work->error.code) {
        *error = error->code ? *error : work->error;
    } else if (error->code) { /* Ctrl-C came just as the task finished */
        discard(task, work->data);
    } else {
        memcpy(data, work->data, task->data_size);
    }
    free_job(work);
    return error->code == 0;
}
