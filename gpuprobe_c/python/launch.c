/* kernel_config() from numbers. It is a hot path, so the result is filled in here. */
#include "python/launch.h"

enum { ASSUMED_REGISTERS = 32, ASSUMED_BARRIERS = 1 };

enum {
    DEVICE,
    REGISTERS,
    STATIC_SHARED,
    DYNAMIC_SHARED,
    SHARED_PER_THREAD,
    BARRIERS,
    BLOCK_SIZE,
    MAX_BLOCK_SIZE,
    ELEMENTS,
    KERNEL_NAME = GP_LAUNCH_INPUTS,
    RESULT_TYPE,
    MAPPING_TYPE,
    ARGUMENT_COUNT
};

static const gp_name limit_names[GP_LIMIT_COUNT] = {
    [GP_BY_WARPS] = GP_NAME_warps,         [GP_BY_BLOCKS] = GP_NAME_blocks,
    [GP_BY_REGISTERS] = GP_NAME_registers, [GP_BY_SHARED_MEMORY] = GP_NAME_shared_memory,
    [GP_BY_BARRIERS] = GP_NAME_barriers,
};

/* A DeviceProperties may come from a damaged snapshot, so its limits are checked like any input. */
static bool as_limit(PyObject *module, PyObject *name, PyObject *value, long least, int *limit) {
    int overflow = 0;
    long number = PyLong_Check(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
    if (number < least ||
        number >
            (name == gp_module_state(module)->names[GP_NAME_max_grid_dim] ? INT32_MAX : 1 << 24)) {
        return gp_raise_as(module, GP_ERROR, "cannot plan a launch on a device whose %U is %R",
                           name, value);
    }
    *limit = (int)number;
    return true;
}

/* Reads one number of the device, or the first `count` of a tuple of them. */
static bool read_limits(PyObject *module, PyObject *device, gp_name field, long least, int count,
                        int *limits) {
    PyObject *name = gp_module_state(module)->names[field];
    PyObject *value = PyObject_GetAttr(device, name);
    bool ok = value != NULL;
    for (int i = 0; ok && i < count; i++) {
        PyObject *item = PyTuple_Check(value) ? PyTuple_GetItem(value, i) : value;
        ok = item && as_limit(module, name, item, least, &limits[i]);
    }
    Py_XDECREF(value);
    return ok;
}

static bool read_sm_count(PyObject *module, PyObject *device, int64_t *count) {
    PyObject *name = gp_module_state(module)->names[GP_NAME_multiprocessor_count];
    PyObject *value = PyObject_GetAttr(device, name);
    int known = GP_UNKNOWN;
    bool ok = value && (value == Py_None || as_limit(module, name, value, 1, &known));
    Py_XDECREF(value);
    *count = known;
    return ok;
}

static bool read_device(PyObject *module, PyObject *device, gp_launch_request *request) {
    gp_sm *sm = &request->sm;
    int major = 0;
    int minor = 0;
    const struct {
        gp_name field;
        int least, count;
        int *limits;
    } fields[] = {
        {GP_NAME_major, 1, 1, &major},
        {GP_NAME_minor, 0, 1, &minor},
        {GP_NAME_max_threads_per_multiprocessor, 1, 1, &sm->threads},
        {GP_NAME_max_blocks_per_multiprocessor, 1, 1, &sm->blocks},
        {GP_NAME_registers_per_multiprocessor, 1, 1, &sm->registers},
        {GP_NAME_shared_memory_per_multiprocessor, 1, 1, &sm->shared},
        {GP_NAME_max_threads_per_block, 1, 1, &sm->threads_per_block},
        {GP_NAME_registers_per_block, 1, 1, &sm->registers_per_block},
        {GP_NAME_shared_memory_per_block, 1, 1, &sm->shared_per_block},
        {GP_NAME_shared_memory_per_block_optin, 1, 1, &sm->shared_per_block_optin},
        {GP_NAME_reserved_shared_memory_per_block, 0, 1, &sm->reserved_shared},
        {GP_NAME_max_block_dim, 1, 3, request->max_block_dim},
        {GP_NAME_max_grid_dim, 1, 1, &request->max_grid_size},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (!read_limits(module, device, fields[i].field, fields[i].least, fields[i].count,
                         fields[i].limits)) {
            return false;
        }
    }
    sm->rules = gp_arch_find(major, minor);
    if (!sm->rules || sm->rules->shared_unit == GP_UNKNOWN) {
        return gp_raise_as(
            module, GP_ERROR,
            "the rules by which sm_%d%d allocates registers and shared memory are not "
            "known, so gpuprobe cannot work out its occupancy: ask the driver, with "
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
            major, minor);
    }
    return read_sm_count(module, device, &request->sm_count);
}

/* None leaves the default that `number` already holds. */
static bool optional_int(PyObject *value, const char *name, int least, int most, int *number) {
    int64_t wide = *number;
    bool ok = value == Py_None || gp_as_integer(value, name, least, most, &wide);
    *number = (int)wide;
    return ok;
}

static bool optional_size(PyObject *value, const char *name, int64_t *bytes) {
    return value == Py_None || gp_as_size(value, name, INT32_MAX, bytes);
}

static bool read_block_size(PyObject *value, int dim[3]) {
    if (value == Py_None) {
        return true;
    }
    bool several = PyTuple_Check(value) || PyList_Check(value);
    Py_ssize_t count = several ? PySequence_Size(value) : 1;
    if (count < 1 || count > 3) {
        PyErr_Format(PyExc_ValueError, "block_size must have 1 to 3 dimensions, not %zd", count);
        return false;
    }
    bool ok = true;
    dim[1] = dim[2] = 1;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *item = several ? PySequence_GetItem(value, i) : Py_NewRef(value);
        int64_t threads = 0;
        ok = item && gp_as_integer(item, "block_size", 1, INT32_MAX, &threads);
        dim[i] = (int)threads;
        Py_XDECREF(item);
    }
    return ok;
}

static bool read_needs(PyObject *const *args, gp_launch_request *request) {
    gp_usage *usage = &request->usage;
    usage->registers = ASSUMED_REGISTERS;
    usage->barriers = ASSUMED_BARRIERS;
    request->max_block_size = GP_UNLIMITED;
    request->elements = GP_UNKNOWN;
    return optional_int(args[REGISTERS], "registers", 0, GP_MAX_REGISTERS, &usage->registers) &&
           optional_size(args[STATIC_SHARED], "static_shared_memory", &usage->static_shared) &&
           optional_size(args[DYNAMIC_SHARED], "dynamic_shared_memory", &usage->dynamic_shared) &&
           optional_size(args[SHARED_PER_THREAD], "shared_memory_per_thread",
                         &usage->shared_per_thread) &&
           optional_int(args[BARRIERS], "barriers", 0, GP_MAX_BARRIERS, &usage->barriers) &&
           read_block_size(args[BLOCK_SIZE], request->block_dim) &&
           optional_int(args[MAX_BLOCK_SIZE], "max_block_size", 1, INT32_MAX,
                        &request->max_block_size) &&
           (args[ELEMENTS] == Py_None ||
            gp_as_integer(args[ELEMENTS], "elements", 0, INT64_MAX, &request->elements));
}

/* A tuple of those of `count` names that are `chosen`. */
static PyObject *pick_names(PyObject **names, const gp_name *candidates, const bool *chosen,
                            int count) {
    Py_ssize_t size = 0;
    for (int i = 0; i < count; i++) {
        size += chosen[i];
    }
    PyObject *tuple = PyTuple_New(size);
    for (int i = count - 1; tuple && i >= 0; i--) {
        if (chosen[i]) {
            (void)PyTuple_SetItem(tuple, --size, Py_NewRef(names[candidates[i]]));
        }
    }
    return tuple;
}

static PyObject *assumed_inputs(PyObject **names, PyObject *const *args, const gp_sm *sm) {
    static const gp_name inputs[] = {GP_NAME_registers, GP_NAME_static_shared_memory,
                                     GP_NAME_barriers};
    bool assumed[] = {args[REGISTERS] == Py_None, args[STATIC_SHARED] == Py_None,
                      args[BARRIERS] == Py_None && sm->rules->barriers_per_sm > 0};
    return pick_names(names, inputs, assumed, 3);
}

static PyObject *binding_limits(PyObject **names, const gp_launch *launch) {
    bool binding[GP_LIMIT_COUNT];
    for (int i = 0; i < GP_LIMIT_COUNT; i++) {
        binding[i] = launch->limits[i] == launch->blocks_per_sm;
    }
    return pick_names(names, limit_names, binding, GP_LIMIT_COUNT);
}

static int64_t unknown_if_unlimited(int limit) {
    return limit == GP_UNLIMITED ? GP_UNKNOWN : limit;
}

static PyObject *all_limits(PyObject **names, PyObject *mapping_type, const gp_launch *launch) {
    PyObject *limits = PyObject_CallNoArgs(mapping_type);
    bool ok = limits != NULL;
    for (int i = 0; ok && i < GP_LIMIT_COUNT; i++) {
        PyObject *blocks = gp_number_or_none(unknown_if_unlimited(launch->limits[i]));
        ok = blocks && PyDict_SetItem(limits, names[limit_names[i]], blocks) == 0;
        Py_XDECREF(blocks);
    }
    return gp_finish(limits, ok);
}

static PyObject *make_result(PyObject **names, PyObject *const *args,
                             const gp_launch_request *request, const gp_launch *launch) {
    const struct {
        gp_name field;
        int64_t value;
    } numbers[] = {
        {GP_NAME_registers, request->usage.registers},
        {GP_NAME_static_shared_memory, request->usage.static_shared},
        {GP_NAME_shared_memory_per_thread, request->usage.shared_per_thread},
        {GP_NAME_barriers, request->usage.barriers},
        {GP_NAME_max_block_size, unknown_if_unlimited(request->max_block_size)},
        {GP_NAME_elements, request->elements},
        {GP_NAME_block_size, launch->block_size},
        {GP_NAME_dynamic_shared_memory, launch->dynamic_shared},
        {GP_NAME_blocks_per_sm, launch->blocks_per_sm},
        {GP_NAME_max_launchable_block_size, launch->max_launchable_block_size},
        {GP_NAME_max_dynamic_shared_memory, launch->max_dynamic_shared},
        {GP_NAME_min_grid_size, launch->min_grid_size},
        {GP_NAME_grid_size, launch->grid_size},
    };
    PyObject *result = gp_new_result(args[RESULT_TYPE]);
    bool ok =
        result && gp_fill(result, names[GP_NAME_device], Py_NewRef(args[DEVICE])) &&
        gp_fill(result, names[GP_NAME_name], Py_NewRef(args[KERNEL_NAME])) &&
        gp_fill(result, names[GP_NAME_assumed], assumed_inputs(names, args, &request->sm)) &&
        gp_fill(result, names[GP_NAME_occupancy], PyFloat_FromDouble(launch->occupancy)) &&
        gp_fill(result, names[GP_NAME_limited_by], binding_limits(names, launch)) &&
        gp_fill(result, names[GP_NAME_limits], all_limits(names, args[MAPPING_TYPE], launch)) &&
        gp_fill(result, names[GP_NAME_needs_opt_in], PyBool_FromLong(launch->needs_opt_in));
    for (size_t i = 0; ok && i < sizeof numbers / sizeof *numbers; i++) {
        ok = gp_fill(result, names[numbers[i].field], gp_number_or_none(numbers[i].value));
    }
    return gp_finish(result, ok);
}

bool gp_as_launch(PyObject *module, PyObject *const *inputs, gp_launch_request *request,
                  gp_launch *launch) {
    *request = (gp_launch_request){0};
    if (!read_needs(inputs, request) || !read_device(module, inputs[DEVICE], request)) {
        return false;
    }
    if (!gp_plan_launch(request, launch)) {
        gp_raise_as(module, GP_LAUNCH_ERROR, "cannot launch on sm_%d%d: %s",
                    request->sm.rules->major, request->sm.rules->minor, launch->refusal);
        return false;
    }
    return true;
}

static PyObject *plan_launch(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != ARGUMENT_COUNT) {
        return PyErr_Format(PyExc_TypeError, "plan_launch() takes %d arguments", ARGUMENT_COUNT);
    }
    gp_launch_request request;
    gp_launch launch;
    return gp_as_launch(module, args, &request, &launch)
               ? make_result(gp_module_state(module)->names, args, &request, &launch)
               : NULL;
}

#define INPUTS                                                                                     \
    "device, registers, static_shared_memory, dynamic_shared_memory, "                             \
    "shared_memory_per_thread, barriers, block_size, max_block_size, elements"

PyMethodDef gp_launch_methods[] = {
    {"plan_launch", (PyCFunction)(void (*)(void))plan_launch, METH_FASTCALL,
     "plan_launch(" INPUTS ", name, cls, mapping, /)\n--\n\n"
     "A new `cls` that describes the launch, with its limits in a `mapping`."},
    {"launch_cliffs", (PyCFunction)(void (*)(void))gp_launch_cliffs, METH_FASTCALL,
     "launch_cliffs(" INPUTS ", /)\n--\n\nThe nearest launches with another occupancy."},
    {"launch_curves", (PyCFunction)(void (*)(void))gp_launch_curves, METH_FASTCALL,
     "launch_curves(" INPUTS ", /)\n--\n\nOccupancy over each input, as (last value, occupancy)."},
    {0},
};
