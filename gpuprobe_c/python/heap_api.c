/* Looks at Python's heap in steps that no other thread can interrupt. */
#include "python/module.h"

static bool is_of_any(PyObject *object, PyObject *types) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(types); i++) {
        PyObject *type = PyTuple_GetItem(types, i);
        if (PyType_Check(type) && PyType_IsSubtype(Py_TYPE(object), (PyTypeObject *)type)) {
            return true;
        }
    }
    return false;
}

/* The list of all objects has tuples that other threads are still building, and such a thread fails
 * if it finds a second reference to its tuple. Here no thread can run until the list has gone. */
static PyObject *instances_of(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *types = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &types)) {
        return NULL;
    }
    PyObject *gc = PyImport_ImportModule("gc");
    PyObject *instances = gc ? PyList_New(0) : NULL;
    PyObject *all = instances ? PyObject_CallMethod(gc, "get_objects", NULL) : NULL;
    Py_ssize_t count = all ? PyList_Size(all) : -1;
    bool ok = count >= 0;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *object = PyList_GetItem(all, i);
        ok = !is_of_any(object, types) || PyList_Append(instances, object) == 0;
    }
    Py_XDECREF(all);
    Py_XDECREF(gc);
    return gp_finish(instances, ok);
}

/* `place` is a frame and its f_lasti, or NULL. */
static bool stands_at(PyObject *frame, PyObject *place) {
    PyObject *now =
        place ? Py_BuildValue("ON", frame, PyObject_GetAttrString(frame, "f_lasti")) : NULL;
    bool is_there = now && PyObject_RichCompareBool(now, place, Py_EQ) == 1;
    Py_XDECREF(now);
    return is_there;
}

static bool others_stand_at(PyObject *frames, PyObject *places) {
    PyObject *thread = NULL;
    PyObject *frame = NULL;
    Py_ssize_t position = 0;
    bool are_there = true;
    while (are_there && PyDict_Next(frames, &position, &thread, &frame)) {
        are_there = PyLong_AsUnsignedLong(thread) == PyThread_get_thread_ident() ||
                    stands_at(frame, PyDict_GetItem(places, thread));
    }
    return are_there;
}

static PyObject *list_if_threads_at(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *places = NULL;
    PyObject *values = NULL;
    if (!PyArg_ParseTuple(args, "O!O", &PyDict_Type, &places, &values)) {
        return NULL;
    }
    int was_collecting = PyGC_Disable(); /* a finaliser would let another thread run */
    PyObject *frames = PyObject_CallNoArgs(PySys_GetObject("_current_frames"));
    PyObject *list = frames && others_stand_at(frames, places) ? PySequence_List(values) : NULL;
    if (was_collecting) {
        (void)PyGC_Enable();
    }
    Py_XDECREF(frames);
    return list || PyErr_Occurred() ? list : Py_NewRef(Py_None);
}

PyMethodDef gp_heap_methods[] = {
    {"instances_of", instances_of, METH_VARARGS,
     "instances_of(types, /)\n--\n\nList the objects of these types, or of their subclasses, that "
     "the garbage collector tracks. Runs none of their code."},
    {"list_if_threads_at", list_if_threads_at, METH_VARARGS,
     "list_if_threads_at(places, values, /)\n--\n\nList the values if each other thread is at its "
     "frame and instruction in `places`, and otherwise return None. No other thread runs in "
     "between."},
    {0},
};
