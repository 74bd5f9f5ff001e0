/* The numbers behind a launch's advice and its picture. */
#include "python/launch.h"

#include "model/cliffs.h"

static bool read_launch(PyObject *module, PyObject *const *args, Py_ssize_t count,
                        gp_launch_request *request, gp_launch *launch) {
    if (count != GP_LAUNCH_INPUTS) {
        PyErr_Format(PyExc_TypeError, "expected %d arguments", GP_LAUNCH_INPUTS);
        return false;
    }
    return gp_as_launch(module, args, request, launch);
}

static PyObject *describe_variant(const gp_variant *variant) {
    if (variant->blocks == GP_UNKNOWN) {
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("{si si si si sL sd}", "registers", variant->registers, "barriers",
                         variant->barriers, "block_size", variant->block_size, "blocks",
                         variant->blocks, "shared", (long long)variant->shared, "occupancy",
                         variant->occupancy);
}

PyObject *gp_launch_cliffs(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    gp_launch_request request;
    gp_launch launch;
    if (!read_launch(module, args, count, &request, &launch)) {
        return NULL;
    }
    gp_cliffs cliffs = gp_find_cliffs(&request, &launch);
    PyObject *found = PyDict_New();
    bool ok = found && gp_put(found, "leaner", describe_variant(&cliffs.leaner)) &&
              gp_put(found, "resized", describe_variant(&cliffs.resized)) &&
              gp_put(found, "leaner_sized", describe_variant(&cliffs.leaner_sized)) &&
              gp_put(found, "heavier", describe_variant(&cliffs.heavier));
    return gp_finish(found, ok);
}

static PyObject *describe_curve(const gp_launch_request *request, const gp_launch *launch,
                                gp_axis axis) {
    gp_step steps[GP_MAX_STEPS];
    int count = gp_occupancy_curve(request, launch, axis, steps);
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        PyObject *step = Py_BuildValue("(Ld)", (long long)steps[i].last, steps[i].occupancy);
        list = gp_finish(list, gp_append(list, step));
    }
    return list;
}

PyObject *gp_launch_curves(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    static const char *const names[GP_AXIS_COUNT] = {
        [GP_OVER_BLOCK_SIZE] = "block_size",
        [GP_OVER_REGISTERS] = "registers",
        [GP_OVER_SHARED] = "shared_memory",
    };
    gp_launch_request request;
    gp_launch launch;
    PyObject *curves = read_launch(module, args, count, &request, &launch) ? PyDict_New() : NULL;
    for (gp_axis axis = 0; curves && axis < GP_AXIS_COUNT; axis++) {
        curves =
            gp_finish(curves, gp_put(curves, names[axis], describe_curve(&request, &launch, axis)));
    }
    return curves;
}
