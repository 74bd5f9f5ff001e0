/* Starting CUDA, counting devices, and the state of CUDA in this process. */
#include "python/module.h"

#include "base/time_limit.h"
#include "cuda/context.h"
#include "cuda/runtime.h"
#include "stress/smoke.h"
#include "stress/stress_run.h"

#include <string.h>

static PyObject *mask_at_start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    const char *value = gp_mask_at_start();
    return value ? PyUnicode_DecodeFSDefault(value) : Py_NewRef(Py_None);
}

static bool warn_of_changed_mask(void) {
    PyObject *old_value = mask_at_start(NULL, NULL);
    bool ok =
        old_value && PyErr_WarnFormat(PyExc_RuntimeWarning, 2,
                                      "CUDA_VISIBLE_DEVICES has changed since CUDA started in this "
                                      "process, and CUDA keeps using the old value (%R). Set it "
                                      "before the first CUDA call, or restart the process.",
                                      old_value) == 0;
    Py_XDECREF(old_value);
    return ok;
}

bool gp_count_devices(int *count, gp_error *error) {
    if (gp_mask_has_changed() && !warn_of_changed_mask()) {
        return false;
    }
    *count = gp_known_device_count();
    if (*count >= 0) {
        return true;
    }
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_device_count(count, &blocking.monitor, error);
    gp_end_blocking(&blocking);
    return ok;
}

bool gp_current_index(int *index, gp_error *error) {
    int count = 0;
    *index = 0;
    if (!gp_count_devices(&count, error)) {
        return false;
    }
    if (count == 1) {
        return true;
    }
    PyThreadState *thread = gp_release_gil();
    bool ok = gp_current_device(index, error);
    gp_take_gil(thread);
    return ok;
}

bool gp_as_device(PyObject *module, PyObject *index, int *device) {
    gp_error error = GP_NO_ERROR(-1);
    int count = 0;
    int64_t number = 0;
    bool ok = (gp_count_devices(&count, &error) || gp_raise(module, &error)) &&
              gp_as_integer(module, index, "device", 0, count - 1, &number);
    *device = (int)number;
    return ok;
}

static PyObject *device_count(PyObject *module, PyObject *Py_UNUSED(args)) {
    gp_error error = GP_NO_ERROR(-1);
    int count = 0;
    return gp_count_devices(&count, &error) ? PyLong_FromLong(count) : gp_raise(module, &error);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    gp_error ignored = GP_NO_ERROR(-1);
    int count = 0;
    PyThreadState *thread = gp_release_gil();
    (void)gp_device_count(&count, NULL, &ignored);
    gp_take_gil(thread);
    return Py_NewRef(Py_None);
}

static PyObject *set_time_limit(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *library = NULL;
    double seconds = 0;
    if (!PyArg_ParseTuple(args, "sd", &library, &seconds)) {
        return NULL;
    }
    gp_set_time_limit(strcmp(library, "nvml") == 0 ? GP_IN_NVML : GP_IN_CUDA, seconds);
    return Py_NewRef(Py_None);
}

static PyObject *versions(PyObject *module, PyObject *Py_UNUSED(args)) {
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    int driver = 0;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_driver_version(&driver, &blocking.monitor, &error);
    gp_end_blocking(&blocking);
    return ok ? Py_BuildValue("{sisi}", "driver", driver, "runtime", gp_runtime_version())
              : gp_raise(module, &error);
}

static PyObject *started_uuids(PyObject *module, PyObject *Py_UNUSED(args)) {
    PyThreadState *thread = gp_release_gil();
    int count = gp_started_driver_devices();
    gp_take_gil(thread);
    if (count < 0) {
        return Py_NewRef(Py_None);
    }
    PyObject *list = PyList_New(0);
    bool ok = list != NULL;
    for (int index = 0; ok && index < count; index++) {
        char uuid[GP_UUID_SIZE];
        gp_error error = GP_NO_ERROR(index);
        thread = gp_release_gil();
        ok = gp_device_uuid(index, uuid, &error);
        gp_take_gil(thread);
        ok = ok ? gp_append(list, PyUnicode_FromString(uuid)) : gp_raise(module, &error) != NULL;
    }
    return gp_finish(list, ok);
}

static PyObject *context_device(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyThreadState *thread = gp_release_gil();
    int device = gp_context_device();
    gp_take_gil(thread);
    return gp_number_or_none(device);
}

static gp_context_health poll_contexts(void) {
    PyThreadState *thread = gp_release_gil();
    gp_context_health health = gp_poll_contexts();
    gp_take_gil(thread);
    return health;
}

static PyObject *has_pending_work(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(poll_contexts().has_pending_work);
}

static PyObject *context_fault(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    int code = poll_contexts().fault;
    return code ? PyUnicode_FromFormat("%s: %s", gp_error_name(code), gp_error_text(code))
                : Py_NewRef(Py_None);
}

static PyObject *thread_context(PyObject *module, PyObject *index) {
    int device = 0;
    if (!gp_as_device(module, index, &device)) {
        return NULL;
    }
    PyThreadState *thread = gp_release_gil();
    gp_cu_context context = gp_thread_context(device);
    gp_take_gil(thread);
    return PyLong_FromVoidPtr(context);
}

static PyObject *synchronize(PyObject *module, PyObject *args) {
    gp_error error = GP_NO_ERROR(-1);
    PyObject *address = NULL;
    if (!PyArg_ParseTuple(args, "iO!", &error.device, &PyLong_Type, &address)) {
        return NULL;
    }
    gp_cu_context context = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred()) {
        return NULL;
    }
    double end = 0;
    PyThreadState *thread = gp_release_gil();
    bool ok = gp_synchronize(error.device, context, &end, &error);
    gp_take_gil(thread);
    return ok ? gp_real_or_none(end) : gp_raise(module, &error);
}

static PyObject *smoke_test(PyObject *module, PyObject *index) {
    gp_error error = GP_NO_ERROR(-1);
    if (!gp_as_device(module, index, &error.device)) {
        return NULL;
    }
    gp_blocking blocking;
    bool correct = false;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_smoke_test(error.device, &blocking.monitor, &correct, &error);
    gp_end_blocking(&blocking);
    return ok ? PyBool_FromLong(correct) : gp_raise(module, &error);
}

static PyObject *make_context(PyObject *module, PyObject *args) {
    gp_error error = GP_NO_ERROR(-1);
    const char *uuid = NULL;
    PyObject *on_wait = NULL;
    if (!PyArg_ParseTuple(args, "isO", &error.device, &uuid, &on_wait)) {
        return NULL;
    }
    gp_blocking blocking;
    bool is_lock_stuck = false;
    gp_begin_blocking(&blocking, on_wait);
    bool ok = gp_make_context(error.device, uuid, &blocking.monitor, &is_lock_stuck, &error);
    gp_end_blocking(&blocking);
    if (error.code < 0) {
        return gp_raise(module, &error);
    }
    return Py_BuildValue("(NN)", PyBool_FromLong(is_lock_stuck),
                         ok ? Py_NewRef(Py_None) : gp_make_exception(module, &error));
}

PyMethodDef gp_runtime_methods[] = {
    {"make_context", make_context, METH_VARARGS,
     "make_context(index, uuid, on_wait, /)\n--\n\nMake a GPU's primary context under the trial "
     "lock. Return whether the lock was stuck, and the CudaError if the context was refused. Child "
     "processes only."},
    {"start", start, METH_NOARGS,
     "start()\n--\n\nStart CUDA ahead of its use. A failure is left for the next call to raise."},
    {"set_time_limit", set_time_limit, METH_VARARGS,
     "set_time_limit(library, seconds, /)\n--\n\nChange how long to wait for the start of 'cuda', "
     "or for a call of 'nvml'."},
    {"device_count", device_count, METH_NOARGS,
     "device_count()\n--\n\nStart CUDA and count the devices. Raises if there are none."},
    {"mask_at_start", mask_at_start, METH_NOARGS,
     "mask_at_start()\n--\n\nReturn the value of CUDA_VISIBLE_DEVICES at CUDA's start."},
    {"versions", versions, METH_NOARGS,
     "versions()\n--\n\nReturn the CUDA versions of the driver (0 if none) and of our runtime."},
    {"started_uuids", started_uuids, METH_NOARGS,
     "started_uuids()\n--\n\nList the UUIDs, if any library has started CUDA here. Starts "
     "nothing."},
    {"context_device", context_device, METH_NOARGS,
     "context_device()\n--\n\nReturn the device of this thread's context, if any. Starts nothing."},
    {"context_fault", context_fault, METH_NOARGS,
     "context_fault()\n--\n\nName the fault that has poisoned a context of this process, if any. "
     "Starts nothing, and does not wait."},
    {"has_pending_work", has_pending_work, METH_NOARGS,
     "has_pending_work()\n--\n\nSay whether a default stream of this process is still busy. Starts "
     "nothing."},
    {"thread_context", thread_context, METH_O,
     "thread_context(index, /)\n--\n\nReturn the handle of this thread's context if that is on the "
     "GPU, and otherwise 0."},
    {"synchronize", synchronize, METH_VARARGS,
     "synchronize(index, context, /)\n--\n\nWait for all work in a context, or for 0 in the GPU's "
     "primary context. Return time.monotonic() as it ended, or None if there is no context."},
    {"smoke_test", smoke_test, METH_O,
     "smoke_test(index, /)\n--\n\nSay whether a small kernel computes correctly. Child processes "
     "only."},
    {0},
};
