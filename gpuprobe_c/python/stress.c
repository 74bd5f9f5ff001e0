/* The memory test, the link test and the benchmark. For child processes only. */
#include "python/stress.h"

#include "gpu/bench.h"
#include "gpu/link_test.h"
#include "gpu/memory_test.h"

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

/* The amount of work a second, in each sample. */
static PyObject *rates(const gp_timing *timing) {
    PyObject *list = PyList_New(0);
    bool ok = list != NULL;
    for (int i = 0; ok && timing->amount > 0 && i < GP_SAMPLES; i++) {
        ok = timing->seconds[i] <= 0 ||
             gp_append(list, PyFloat_FromDouble(timing->amount / timing->seconds[i]));
    }
    return gp_finish(list, ok);
}

static PyObject *bench_device(PyObject *module, PyObject *args) {
    static const char *const names[GP_PEER_COPY] = {
        [GP_WRITE] = "write",
        [GP_READ] = "read",
        [GP_COPY] = "copy",
        [GP_HOST_TO_DEVICE] = "host_to_device",
        [GP_DEVICE_TO_HOST] = "device_to_host",
        [GP_FP32] = "fp32",
        [GP_LAUNCH] = "launch_latency",
    };
    int index = 0;
    PyObject *progress = NULL;
    if (!PyArg_ParseTuple(args, "iO", &index, &progress)) {
        return NULL;
    }
    gp_timing timings[GP_PEER_COPY] = {0};
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, progress);
    gp_bench_device(index, timings, &run);
    PyObject *found = gp_end_run(module, &blocking, &run) ? PyDict_New() : NULL;
    bool ok = found != NULL;
    for (int i = 0; ok && i < GP_PEER_COPY; i++) {
        ok = gp_put(found, names[i], rates(&timings[i]));
    }
    return gp_finish(found, ok);
}

static PyObject *bench_link(PyObject *module, PyObject *args) {
    int from = 0;
    int to = 0;
    if (!PyArg_ParseTuple(args, "ii", &from, &to)) {
        return NULL;
    }
    gp_timing timing = {0};
    gp_blocking blocking;
    gp_run run = gp_begin_run(&blocking, NULL);
    gp_bench_link(from, to, &timing, &run);
    return gp_end_run(module, &blocking, &run) ? rates(&timing) : NULL;
}

PyMethodDef gp_stress_methods[] = {
    {"test_memory", test_memory, METH_VARARGS,
     "test_memory(index, size, inject, progress, /)\n--\n\nTest up to `size` bytes of one GPU."},
    {"test_link", test_link, METH_VARARGS,
     "test_link(source, target, inject, /)\n--\n\nCopy a pattern between two GPUs and check it."},
    {"bench_device", bench_device, METH_VARARGS,
     "bench_device(index, progress, /)\n--\n\nThe sampled rates of each workload on one GPU."},
    {"bench_link", bench_link, METH_VARARGS,
     "bench_link(source, target, /)\n--\n\nThe sampled rates of a copy between two GPUs."},
    {0},
};
