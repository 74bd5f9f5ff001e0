/* NVML's readings as plain objects. */
#include "python/module.h"

#include "gpu/nvml.h"
#include "gpu/nvml_status.h"

/* A list of (pid, bytes), or NVML's code negated. */
static PyObject *describe_processes(const gp_nvml_processes *found) {
    if (found->code) {
        return PyLong_FromLong(-found->code);
    }
    PyObject *list = PyList_New(0);
    bool ok = list != NULL;
    for (unsigned i = 0; ok && i < found->count; i++) {
        unsigned long long used = found->entries[i].used_memory; /* all bits set if unknown */
        ok = gp_append(list,
                       Py_BuildValue("(IN)", found->entries[i].pid,
                                     gp_number_or_none(used > INT64_MAX ? -1 : (int64_t)used)));
    }
    return gp_finish(list, ok);
}

static PyObject *describe_readings(const gp_gpu_status *gpu) {
    PyObject *readings = PyDict_New();
    bool ok = readings != NULL;
#define X(reading) ok = ok && gp_put(readings, #reading, PyLong_FromLongLong(gpu->reading));
    GP_NVML_READINGS(X)
#undef X
    return gp_finish(readings, ok);
}

static PyObject *describe_gpu(const gp_gpu_status *gpu) {
    PyObject *fields = PyDict_New();
    bool ok = fields && gp_put(fields, "index", PyLong_FromUnsignedLong(gpu->index)) &&
              gp_put(fields, "is_slice", PyBool_FromLong(gpu->is_slice)) &&
              gp_put(fields, "code", PyLong_FromLong(gpu->code)) &&
              gp_put(fields, "name", gp_text_or_none(gpu->name)) &&
              gp_put(fields, "uuid", gp_text_or_none(gpu->uuid)) &&
              gp_put(fields, "pci_bus_id", gp_text_or_none(gpu->pci_bus_id)) &&
              gp_put(fields, "readings", describe_readings(gpu)) &&
              gp_put(fields, "compute", describe_processes(&gpu->compute)) &&
              gp_put(fields, "graphics", describe_processes(&gpu->graphics));
    return gp_finish(fields, ok);
}

static PyObject *describe_status(const gp_status *status) {
    PyObject *gpus = PyList_New(0);
    bool ok = gpus != NULL;
    for (size_t i = 0; ok && i < status->count; i++) {
        ok = gp_append(gpus, describe_gpu(&status->gpus[i]));
    }
    if (!ok) {
        return gp_finish(gpus, false);
    }
    return Py_BuildValue("{sisNsN}", "code", status->code, "driver",
                         gp_text_or_none(status->driver), "gpus", gpus);
}

static PyObject *read_status(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    gp_status status;
    PyThreadState *thread = PyEval_SaveThread();
    gp_read_status(&status);
    PyEval_RestoreThread(thread);
    PyObject *result = describe_status(&status);
    gp_status_free(&status);
    return result;
}

static PyObject *start_nvml(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyThreadState *thread = PyEval_SaveThread();
    (void)gp_nvml_keep_started();
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef gp_status_methods[] = {
    {"start_nvml", start_nvml, METH_NOARGS,
     "start_nvml()\n--\n\nStart NVML ahead of its use. A failure is left for read_status() to "
     "find."},
    {"read_status", read_status, METH_NOARGS,
     "read_status()\n--\n\nNVML's return code, the driver's release, and each GPU's readings."},
    {0},
};
