/* The numbers behind a launch's advice and its picture. */
#include "python/launch_inputs.h"

#include "model/cliffs.h"

static PyObject *describe_variant(const gp_variant *variant) {
    if (variant->blocks == GP_UNKNOWN) {
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("{si si si si sL sd}", "registers", variant->registers, "barriers",
                         variant->barriers, "block_size", variant->block_size, "blocks",
                         variant->blocks, "shared", (long long)variant->shared, "occupancy",
                         variant->occupancy);
}

static PyObject *launch_cliffs(PyObject *module, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    gp_plan plan;
    if (!gp_plan_from_call(module, args, count, keywords, &plan)) {
        return NULL;
    }
    gp_cliffs cliffs = gp_find_cliffs(&plan.request, &plan.launch);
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

static PyObject *launch_curves(PyObject *module, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    static const char *const names[GP_AXIS_COUNT] = {
        [GP_OVER_BLOCK_SIZE] = "block_size",
        [GP_OVER_REGISTERS] = "registers",
        [GP_OVER_SHARED] = "shared_memory",
    };
    gp_plan plan;
    PyObject *curves =
        gp_plan_from_call(module, args, count, keywords, &plan) ? PyDict_New() : NULL;
    for (gp_axis axis = 0; curves && axis < GP_AXIS_COUNT; axis++) {
        curves = gp_finish(
            curves, gp_put(curves, names[axis], describe_curve(&plan.request, &plan.launch, axis)));
    }
    return curves;
}

PyMethodDef gp_cliff_methods[] = {
    GP_LAUNCH_METHOD(launch_cliffs, "Find the nearest launches with another occupancy."),
    GP_LAUNCH_METHOD(launch_curves,
                     "Give the occupancy over each input, as (last value, occupancy)."),
    {0},
};
