/* C failures as Python exceptions. */
#include "python/module.h"

#include <stdarg.h>

enum { INITIALIZATION_ERROR = 3 }; /* what CUDA itself answers in a forked child */

static PyObject *bound(PyObject *module, gp_bound which) {
    PyObject *object = gp_module_state(module)->bound[which];
    return object ? object : PyExc_RuntimeError; /* unbound only while the module is torn down */
}

PyObject *gp_raise(PyObject *module, const gp_error *error) {
    if (PyErr_Occurred()) { /* from the monitor; it outranks a failure to clean up */
        return NULL;
    }
    if (error->code == GP_NO_HOST_MEMORY) {
        return PyErr_NoMemory();
    }
    bool forked = error->code == GP_FORKED;
    int code = forked ? INITIALIZATION_ERROR : error->code;
    PyObject *exception = PyObject_CallFunction(
        bound(module, GP_CUDA_ERROR_MAKER), "isssNOO", code, gp_error_name(code),
        gp_error_text(code), error->call, gp_number_or_none(error->device),
        forked ? Py_True : Py_False, gp_error_is_sticky(code) ? Py_True : Py_False);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}

PyObject *gp_raise_as(PyObject *module, gp_bound type, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyErr_FormatV(bound(module, type), format, values);
    va_end(values);
    return NULL;
}
