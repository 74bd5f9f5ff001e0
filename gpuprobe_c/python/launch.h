/* What launch.c and cliffs.c share. */
#pragma once

#include "python/module.h"

#include "model/launch.h"

enum { GP_LAUNCH_INPUTS = 9 };

/* Plans a launch from `inputs`, which are the first arguments of plan_launch(). Raises if it is
 * false. */
bool gp_as_launch(PyObject *module, PyObject *const *inputs, gp_launch_request *request,
                  gp_launch *launch);

PyObject *gp_launch_cliffs(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gp_launch_curves(PyObject *module, PyObject *const *args, Py_ssize_t count);
