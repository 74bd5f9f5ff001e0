/* gpuprobe._core: the module itself. */
#include "python/module.h"

gp_state *gp_module_state(PyObject *module) {
    return PyModule_GetState(module);
}

static PyObject *bind(PyObject *module, PyObject *args) {
    PyObject **bound = gp_module_state(module)->bound;
    if (PyTuple_Size(args) != GP_BOUND_COUNT) {
        return PyErr_Format(PyExc_TypeError, "bind() takes %d arguments", GP_BOUND_COUNT);
    }
    for (int i = 0; i < GP_BOUND_COUNT; i++) {
        PyObject *previous = bound[i];
        bound[i] = Py_NewRef(PyTuple_GetItem(args, i));
        Py_XDECREF(previous);
    }
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"bind", bind, METH_VARARGS,
     "bind(error, launch_error, format_error, make_cuda_error, /)\n--\n\n"
     "Hand over the package's exceptions."},
    {0},
};

static int execute(PyObject *module) {
    static PyMethodDef *const tables[] = {
        gp_argument_methods, gp_binary_methods, gp_device_methods,
        gp_status_methods,   gp_stress_methods, gp_launch_methods,
        gp_life_methods,     gp_memory_methods, gp_runtime_methods,
    };
    static const char *const names[] = {
#define X(name) #name,
        GP_NAMES(X)
#undef X
    };
    gp_state *state = gp_module_state(module);
    for (int i = 0; i < GP_NAME_COUNT; i++) {
        state->names[i] = PyUnicode_InternFromString(names[i]);
        if (!state->names[i]) {
            return -1;
        }
    }
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        if (PyModule_AddFunctions(module, tables[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    for (int i = 0; i < GP_BOUND_COUNT; i++) {
        Py_VISIT(gp_module_state(module)->bound[i]);
    }
    return 0;
}

static int clear(PyObject *module) {
    for (int i = 0; i < GP_BOUND_COUNT; i++) {
        Py_CLEAR(gp_module_state(module)->bound[i]);
    }
    return 0;
}

static void release(void *module) {
    (void)clear(module);
    for (int i = 0; i < GP_NAME_COUNT; i++) {
        Py_CLEAR(gp_module_state(module)->names[i]);
    }
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)execute}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpuprobe._core",
    .m_doc = "The C half of gpuprobe. Private.",
    .m_size = sizeof(gp_state),
    .m_methods = methods,
    .m_slots = slots,
    .m_traverse = traverse,
    .m_clear = clear,
    .m_free = release,
};

PyMODINIT_FUNC PyInit__core(void) {
    return PyModuleDef_Init(&definition);
}
