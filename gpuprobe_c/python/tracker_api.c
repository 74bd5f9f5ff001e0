/* Starting, reading and stopping a tracker, which Python holds as a capsule. */
#include "python/module.h"

#include "nvml/tracker.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_GPUS = 1024 };
static const char CAPSULE[] = "gpuprobe.tracker";

static void free_capsule(PyObject *capsule) {
    gp_tracker *tracker = PyCapsule_GetPointer(capsule, CAPSULE);
    PyThreadState *thread = gp_release_gil();
    gp_free_tracker(tracker);
    gp_take_gil(thread);
}

static PyObject *start_tracker(PyObject *module, PyObject *args) {
    PyObject *gpus = NULL;
    gp_watch_options options = {0};
    int memory_only = 0;
    if (!PyArg_ParseTuple(args, "O!dp|dl", &PyTuple_Type, &gpus, &options.interval, &memory_only,
                          &options.sensor_interval, &options.root_pid)) {
        return NULL;
    }
    options.memory_only = memory_only;
    options.root_pid = options.root_pid ? options.root_pid : getpid();
    const char *uuids[MOST_GPUS];
    Py_ssize_t count = Py_MIN(PyTuple_Size(gpus), MOST_GPUS);
    for (Py_ssize_t i = 0; i < count; i++) {
        uuids[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(gpus, i), NULL);
        if (!uuids[i]) {
            return NULL;
        }
    }
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    gp_tracker *tracker =
        gp_start_tracker(uuids, (size_t)count, &options, &blocking.monitor, &error);
    gp_end_blocking(&blocking);
    if (!tracker) {
        return gp_raise(module, &error);
    }
    PyObject *capsule = PyCapsule_New(tracker, CAPSULE, free_capsule);
    if (!capsule) {
        gp_free_tracker(tracker);
    }
    return capsule;
}

static PyObject *describe_timeline(const gp_timeline *timeline, bool knows_process_memory) {
    PyObject *list = PyList_New(0);
    for (const gp_point *sample = timeline->points;
         list && sample < timeline->points + timeline->count; sample++) {
        // clang-format off
        PyObject *point = Py_BuildValue("{sd sN sN sN sN sN sN}",
            "seconds", sample->seconds,
            "used_memory", gp_number_or_none(sample->used_memory),
            "process_memory", gp_number_or_none(knows_process_memory ? sample->process_memory : -1),
            "utilization_percent", gp_real_or_none(sample->utilization_percent),
            "power_watts", gp_real_or_none(sample->power_watts),
            "temperature_celsius", gp_real_or_none(sample->temperature_celsius),
            "sm_clock_khz", gp_real_or_none(sample->sm_clock_khz));
        // clang-format on
        list = gp_finish(list, gp_append(list, point));
    }
    return list;
}

static PyObject *describe_activity(const gp_timeline *timeline) {
    static const char *const names[] = {
#define X(name) #name,
        GP_ACTIVITIES(X)
#undef X
    };
    PyObject *list = PyList_New(0);
    for (const gp_point *point = timeline->points; point < timeline->points + timeline->count;
         point++) {
        for (int id = 0; list && id < GP_ACTIVITY_COUNT; id++) {
            const gp_mean *mean = &point->activity[id];
            if (mean->seconds > 0) {
                PyObject *reading =
                    Py_BuildValue("{ss sd sd sd}", "name", names[id], "end", point->seconds,
                                  "seconds", mean->seconds, "mean", gp_mean_value(mean));
                list = gp_finish(list, gp_append(list, reading));
            }
        }
    }
    return list;
}

static PyObject *describe_processes(const gp_usage_sum *sum) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < sum->process_count; i++) {
        const gp_process_peak *peak = &sum->processes[i];
        PyObject *process =
            Py_BuildValue("{sI sN sN}", "pid", peak->pid, "name", gp_text_or_none(peak->name),
                          "peak_memory", gp_number_or_none(peak->peak_memory));
        list = gp_finish(list, gp_append(list, process));
    }
    return list;
}

static PyObject *describe_xids(const gp_gpu_watch *watch) {
    if (!gp_watch_knows_xids(watch)) {
        return Py_NewRef(Py_None);
    }
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < watch->sum.xid_count; i++) {
        list = gp_finish(list, gp_append(list, PyLong_FromLongLong(watch->sum.xids[i])));
    }
    return list;
}

static PyObject *describe_clock_states(const gp_usage_sum *sum) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < sum->clock_state_count; i++) {
        const gp_clock_state *state = &sum->clock_states[i];
        PyObject *reasons = gp_describe_reading(GP_READING_slowdown_reasons, state->reasons);
        list = gp_finish(list, gp_append(list, Py_BuildValue("(Nd)", reasons, state->seconds)));
    }
    return list;
}

static PyObject *describe_watch(const gp_gpu_watch *watch) {
    const gp_usage_sum *sum = &watch->sum;
    bool knows_process_memory = gp_watch_knows_run(watch);
    // clang-format off
    return Py_BuildValue("{sN sN sN sN sN sN sN sN sN sN sN sN sN sN}",
        "peak_memory", gp_number_or_none(sum->peak_memory),
        "peak_process_memory", gp_number_or_none(knows_process_memory ? sum->peak_process_memory : -1),
        "energy_joules", gp_real_or_none(watch->joules),
        "mean_power_watts", gp_real_or_none(gp_watch_mean_watts(watch)),
        "activity", describe_activity(&sum->timeline),
        "processes", describe_processes(sum),
        "error", gp_describe_nvml_code(watch->error_code),
        "error_seconds", gp_real_or_none(watch->error_code ? watch->error_seconds : -1),
        "max_temperature_celsius", gp_number_or_none(sum->max_temperature_celsius),
        "clock_states", describe_clock_states(sum),
        "mean_sm_clock_khz", gp_real_or_none(gp_mean_value(&sum->sm_clock)),
        "xids", describe_xids(watch),
        "shared", gp_flag_or_none(gp_watch_was_shared(watch)),
        "timeline", describe_timeline(&sum->timeline, knows_process_memory));
    // clang-format on
}

static PyObject *read_tracker(PyObject *module, PyObject *capsule) {
    gp_tracker *tracker = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!tracker) {
        return NULL;
    }
    if (!gp_tracker_is_ours(tracker)) {
        return gp_raise_as(module, GP_Error, "a tracker is read by the process that started it");
    }
    size_t count = gp_tracked_count(tracker);
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    gp_gpu_watch *watches = gp_read_tracker(tracker, &blocking.monitor, &error);
    gp_end_blocking(&blocking);
    if (!watches) {
        return gp_raise(module, &error);
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        list = gp_finish(list, gp_append(list, describe_watch(&watches[i])));
    }
    free(watches);
    return list;
}

static PyObject *stop_tracker(PyObject *module, PyObject *capsule) {
    gp_tracker *tracker = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!tracker) {
        return NULL;
    }
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    bool ok = !gp_tracker_is_ours(tracker) || gp_stop_tracker(tracker, &blocking.monitor, &error);
    gp_end_blocking(&blocking);
    return ok ? Py_NewRef(Py_None) : gp_raise(module, &error);
}

PyMethodDef gp_tracker_methods[] = {
    {"start_tracker", start_tracker, METH_VARARGS,
     "start_tracker(uuids, interval, memory_only, sensor_interval=0.0, root_pid=0, /)\n--\n\n"
     "Start a thread that samples these GPUs. The run is `root_pid`, or this process, and its "
     "descendants."},
    {"read_tracker", read_tracker, METH_O,
     "read_tracker(tracker, /)\n--\n\nReturn what each GPU has used so far."},
    {"stop_tracker", stop_tracker, METH_O,
     "stop_tracker(tracker, /)\n--\n\nEnd the sampling. The tracker can still be read."},
    {0},
};
