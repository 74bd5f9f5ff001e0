/* Numbers and sizes from Python, checked so that nothing wraps. */
#include "python/module.h"

#include "model/size.h"

#include <string.h>

static bool wrong_type(PyObject *value, const char *name, const char *wanted) {
    PyObject *type = PyObject_GetAttrString((PyObject *)Py_TYPE(value), "__name__");
    if (type) {
        PyErr_Format(PyExc_TypeError, "%s must be %s, not %S", name, wanted, type);
        Py_DECREF(type);
    }
    return false;
}

static bool is_integer(PyObject *value) {
    return PyIndex_Check(value) && !PyBool_Check(value);
}

bool gp_as_integer(PyObject *value, const char *name, int64_t least, int64_t most,
                   int64_t *number) {
    if (!is_integer(value)) {
        return wrong_type(value, name, "an integer");
    }
    int overflow = 0;
    long long found = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (found == -1 && PyErr_Occurred()) {
        return false;
    }
    if (overflow) {
        PyErr_Format(PyExc_ValueError, "%s must be from %lld to %lld, not a number over 64 bits",
                     name, (long long)least, (long long)most);
    } else if (found < least && most >= INT32_MAX) {
        PyErr_Format(PyExc_ValueError, "%s must be at least %lld, not %lld", name, (long long)least,
                     found);
    } else if (found < least || found > most) {
        PyErr_Format(PyExc_ValueError, "%s must be from %lld to %lld, not %lld", name,
                     (long long)least, (long long)most, found);
    } else {
        *number = found;
        return true;
    }
    return false;
}

bool gp_as_size(PyObject *value, const char *name, int64_t most, int64_t *bytes) {
    if (is_integer(value)) {
        return gp_as_integer(value, name, 0, most, bytes);
    }
    if (!PyUnicode_Check(value)) {
        return wrong_type(value, name, "a whole number of bytes or text such as '8GiB'");
    }
    Py_ssize_t length = 0;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (!text || strlen(text) != (size_t)length || !gp_parse_size(text, bytes)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError,
                     "%s must be a size such as 4096, '512MiB' or '1.5 GB', not %.80R", name,
                     value);
        return false;
    }
    if (*bytes > most) {
        PyErr_Format(PyExc_ValueError, "%s must be at most %lld bytes, not %.80R", name,
                     (long long)most, value);
        return false;
    }
    return true;
}

static PyObject *as_integer(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *value = NULL;
    const char *name = NULL;
    long long least = 0;
    long long most = 0;
    int64_t number = 0;
    if (!PyArg_ParseTuple(args, "OsLL", &value, &name, &least, &most) ||
        !gp_as_integer(value, name, least, most, &number)) {
        return NULL;
    }
    return PyLong_FromLongLong(number);
}

static PyObject *as_size(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *value = NULL;
    const char *name = NULL;
    int64_t bytes = 0;
    if (!PyArg_ParseTuple(args, "Os", &value, &name) ||
        !gp_as_size(value, name, INT64_MAX, &bytes)) {
        return NULL;
    }
    return PyLong_FromLongLong(bytes);
}

PyMethodDef gp_argument_methods[] = {
    {"as_integer", as_integer, METH_VARARGS,
     "as_integer(value, name, least, most, /)\n--\n\nCheck the argument called `name`."},
    {"as_size", as_size, METH_VARARGS,
     "as_size(value, name, /)\n--\n\nThe bytes meant by the argument called `name`."},
    {0},
};
