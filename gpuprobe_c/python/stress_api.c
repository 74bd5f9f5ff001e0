/* The memory test, the link test and the benchmark. For child processes only. */
#include "python/stress_api.h"

#include "gpu/link_check.h"
#include "gpu/memory_check.h"
#include "gpu/workloads.h"

gp_run gp_begin_run(gp_blocking *blocking, PyObject *progress) {
    gp_begin_blocking(blocking, progress);
    return (gp_run){blocking->monitor, GP_NO_ERROR(-1), GP_NO_ERROR(-1)};
}

bool gp_end_run(PyObject *module, gp_blocking *blocking, const gp_run *run) {
    gp_end_blocking(blocking);
    return run->error.code == 0 || gp_raise(module, &run->error);
}

PyObject *gp_describe_cleanup(const gp_run *run) {
    int code = run->cleanup.code;
    return code ? PyUnicode_FromFormat("%s failed with %s (%d)", run->cleanup.call,
                                       gp_error_name(code), code)
                : Py_NewRef(Py_None);
}

static PyObject *test_memory(PyObject *module, PyObject *args) {
    int index = 0;
    long long bytes = 0;
    int inject = 0;
    PyObject *progress = NULL;
    if (!PyArg_ParseTuple(args, "iLpO", &index, &bytes, &inject, &progress)) {
        return NULL;
    }
    gp_memory_verdict verdict;
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, progress);
    gp_test_memory(index, bytes, inject, &verdict, &run);
    if (!gp_end_run(module, &blocking, &run)) {
        return NULL;
    }
    return Py_BuildValue("{sLsLsNsN}", "bytes", (long long)verdict.bytes, "bad_words",
                         (long long)verdict.bad_words, "first_bad_offset",
                         gp_number_or_none(verdict.first_bad_offset), "cleanup",
                         gp_describe_cleanup(&run));
}

static PyObject *test_link(PyObject *module, PyObject *args) {
    int from = 0;
    int to = 0;
    int inject = 0;
    if (!PyArg_ParseTuple(args, "iip", &from, &to, &inject)) {
        return NULL;
    }
    gp_link_verdict verdict = {0};
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, NULL);
    gp_test_link(from, to, inject, &verdict, &run);
    if (!gp_end_run(module, &blocking, &run)) {
        return NULL;
    }
    return Py_BuildValue("{sNsLsLsNsN}", "direct", PyBool_FromLong(verdict.direct), "bytes",
                         (long long)verdict.bytes, "bad_bits", (long long)verdict.bad_bits,
                         "first_bad_offset", gp_number_or_none(verdict.first_bad_offset), "cleanup",
                         gp_describe_cleanup(&run));
}

static PyObject *describe_workload(const gp_workload *workload) {
    static const char *const peaks[] = {
        [GP_MEMORY_PEAK] = "memory", [GP_HOST_LINK_PEAK] = "host_link", [GP_FP32_PEAK] = "fp32"};
    return Py_BuildValue("{ss ss ss sz}", "name", workload->name, "title", workload->title, "unit",
                         workload->unit, "peak", peaks[workload->peak]);
}

static PyObject *workloads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < GP_WORKLOAD_COUNT; i++) {
        list = gp_finish(list, gp_append(list, describe_workload(&gp_workloads[i])));
    }
    return list;
}

/* The figure of each sample, in the workload's unit. */
static PyObject *describe_samples(const gp_workload *workload, const gp_timing *timing) {
    bool is_time = strcmp(workload->unit, "seconds") == 0;
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < GP_SAMPLES; i++) {
        double seconds = timing->seconds[i];
        if (seconds > 0) {
            double figure = is_time ? seconds / timing->amount : timing->amount / seconds;
            list = gp_finish(list, gp_append(list, PyFloat_FromDouble(figure)));
        }
    }
    return list;
}

static PyObject *describe_timings(const gp_timing timings[GP_WORKLOAD_COUNT]) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < GP_WORKLOAD_COUNT; i++) {
        if (timings[i].amount > 0) {
            PyObject *timed =
                Py_BuildValue("{sN sN}", "workload", describe_workload(&gp_workloads[i]), "samples",
                              describe_samples(&gp_workloads[i], &timings[i]));
            list = gp_finish(list, gp_append(list, timed));
        }
    }
    return list;
}

static PyObject *bench_device(PyObject *module, PyObject *args) {
    int index = 0;
    PyObject *progress = NULL;
    if (!PyArg_ParseTuple(args, "iO", &index, &progress)) {
        return NULL;
    }
    gp_timing timings[GP_WORKLOAD_COUNT] = {0};
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, progress);
    gp_bench_device(index, timings, &run);
    return gp_end_run(module, &blocking, &run) ? describe_timings(timings) : NULL;
}

static PyObject *bench_link(PyObject *module, PyObject *args) {
    int from = 0;
    int to = 0;
    if (!PyArg_ParseTuple(args, "ii", &from, &to)) {
        return NULL;
    }
    gp_timing timings[GP_WORKLOAD_COUNT] = {0};
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, NULL);
    gp_bench_link(from, to, timings, &run);
    return gp_end_run(module, &blocking, &run) ? describe_timings(timings) : NULL;
}

PyMethodDef gp_stress_methods[] = {
    {"test_memory", test_memory, METH_VARARGS,
     "test_memory(index, size, inject, progress, /)\n--\n\nTest up to `size` bytes of one GPU."},
    {"test_link", test_link, METH_VARARGS,
     "test_link(source, target, inject, /)\n--\n\nCopy a pattern between two GPUs and check it."},
    {"workloads", workloads, METH_NOARGS, "workloads()\n--\n\nList what bench() measures."},
    {"bench_device", bench_device, METH_VARARGS,
     "bench_device(index, progress, /)\n--\n\nTime each workload of one GPU."},
    {"bench_link", bench_link, METH_VARARGS,
     "bench_link(source, target, /)\n--\n\nTime each workload between two GPUs."},
    {0},
};
