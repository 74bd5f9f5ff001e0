#include "python/launch_inputs.h"

enum { ASSUMED_REGISTERS = 32, ASSUMED_BARRIERS = 1 };

static const struct {
    gp_name name;
    size_t offset;
} inputs[] = {
#define X(input) {GP_NAME_##input, offsetof(gp_launch_inputs, input)},
    GP_LAUNCH_INPUTS(X)
#undef X
};

enum { INPUT_COUNT = sizeof inputs / sizeof *inputs };

static PyObject **input_slot(gp_launch_inputs *given, int position) {
    return (PyObject **)((char *)given + inputs[position].offset);
}

/* The position of a keyword in `inputs`, or -1. It is usually the very object at `likely`. */
static int find_input(PyObject **names, PyObject *keyword, Py_ssize_t likely) {
    if (likely < INPUT_COUNT && keyword == names[inputs[likely].name]) {
        return (int)likely;
    }
    for (int i = 0; i < INPUT_COUNT; i++) {
        if (PyUnicode_Compare(keyword, names[inputs[i].name]) == 0) {
            return i;
        }
    }
    return -1;
}

static bool gather(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                   gp_launch_inputs *given) {
    if (count != 1) {
        PyErr_SetString(PyExc_TypeError, "a launch takes the device, and then only keywords");
        return false;
    }
    given->device = args[0];
    for (int i = 0; i < INPUT_COUNT; i++) {
        *input_slot(given, i) = Py_None;
    }
    PyObject **names = gp_module_state(module)->names;
    Py_ssize_t keyword_count = keywords ? PyTuple_Size(keywords) : 0;
    for (Py_ssize_t i = 0; i < keyword_count; i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, i);
        int position = find_input(names, keyword, i);
        if (position < 0) {
            PyErr_Format(PyExc_TypeError, "a launch has no input called %R", keyword);
            return false;
        }
        *input_slot(given, position) = args[1 + i];
    }
    return true;
}

/* None leaves the default that `number` already holds. */
static bool optional_int(PyObject *module, PyObject *value, const char *name, int least, int most,
                         int *number) {
    int64_t wide = *number;
    bool ok = value == Py_None || gp_as_integer(module, value, name, least, most, &wide);
    *number = (int)wide;
    return ok;
}

static bool optional_size(PyObject *module, PyObject *value, const char *name, int64_t *bytes) {
    return value == Py_None || gp_as_size(module, value, name, INT32_MAX, bytes);
}

static bool read_block_size(PyObject *module, PyObject *value, int dim[3]) {
    if (value == Py_None) {
        return true;
    }
    bool several = PyTuple_Check(value) || PyList_Check(value);
    Py_ssize_t count = several ? PySequence_Size(value) : 1;
    if (count < 1 || count > 3) {
        gp_raise_as(module, GP_ArgumentError, "block_size must have 1 to 3 dimensions, not %zd",
                    count);
        return false;
    }
    bool ok = true;
    dim[1] = dim[2] = 1;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *item = several ? PySequence_GetItem(value, i) : Py_NewRef(value);
        int64_t threads = 0;
        ok = item && gp_as_integer(module, item, "block_size", 1, INT32_MAX, &threads);
        dim[i] = (int)threads;
        Py_XDECREF(item);
    }
    return ok;
}

static bool read_needs(PyObject *module, const gp_launch_inputs *given,
                       gp_launch_request *request) {
    gp_usage *usage = &request->usage;
    usage->registers = ASSUMED_REGISTERS;
    usage->barriers = ASSUMED_BARRIERS;
    request->max_block_size = GP_UNLIMITED;
    request->elements = GP_UNKNOWN;
    return optional_int(module, given->registers, "registers", 0, GP_MAX_REGISTERS,
                        &usage->registers) &&
           optional_size(module, given->static_shared_memory, "static_shared_memory",
                         &usage->static_shared) &&
           optional_size(module, given->dynamic_shared_memory, "dynamic_shared_memory",
                         &usage->dynamic_shared) &&
           optional_size(module, given->shared_memory_per_thread, "shared_memory_per_thread",
                         &usage->shared_per_thread) &&
           optional_int(module, given->barriers, "barriers", 0, GP_MAX_BARRIERS,
                        &usage->barriers) &&
           read_block_size(module, given->block_size, request->block_dim) &&
           optional_int(module, given->max_block_size, "max_block_size", 1, INT32_MAX,
                        &request->max_block_size) &&
           (given->elements == Py_None ||
            gp_as_integer(module, given->elements, "elements", 0, INT64_MAX, &request->elements));
}

bool gp_plan_from_call(PyObject *module, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords, gp_plan *plan) {
    gp_launch_request *request = &plan->request;
    *request = (gp_launch_request){0};
    if (!gather(module, args, count, keywords, &plan->given) ||
        !read_needs(module, &plan->given, request) ||
        !gp_read_launch_limits(module, plan->given.device, &request->gpu)) {
        return false;
    }
    const gp_arch *arch = request->gpu.sm.rules;
    return gp_plan_launch(request, &plan->launch) ||
           gp_raise_as(module, GP_LaunchError, "cannot launch on sm_%d%d: %s", arch->major,
                       arch->minor, plan->launch.refusal);
}
