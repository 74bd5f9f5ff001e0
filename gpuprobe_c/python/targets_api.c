/* Which targets run on which GPU, and which driver a version of PTX needs. */
#include "python/module.h"

#include "model/target.h"

static PyObject *parse_capability(PyObject *Py_UNUSED(module), PyObject *text) {
    char name[GP_NAME_SIZE];
    gp_target target;
    if (!gp_as_plain_name(text, name)) {
        return NULL;
    }
    return gp_parse_target(name, &target) ? Py_BuildValue("(ii)", target.sm / 10, target.sm % 10)
                                          : Py_NewRef(Py_None);
}

static PyObject *target_rank(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    gp_version capability;
    gp_target target;
    if (!PyArg_ParseTuple(args, "s(ii)", &name, &capability.major, &capability.minor)) {
        return NULL;
    }
    bool is_ptx = strncmp(name, "compute", strlen("compute")) == 0;
    bool fits = gp_parse_target(name, &target) && capability.major >= 0 && capability.major < 100 &&
                capability.minor >= 0 && capability.minor < 10 &&
                gp_target_fits(target, is_ptx, capability.major * 10 + capability.minor);
    return PyLong_FromLong(fits ? gp_target_rank(target) : 0);
}

static PyObject *cuda_for_ptx(PyObject *Py_UNUSED(module), PyObject *args) {
    gp_version ptx;
    if (!PyArg_ParseTuple(args, "(ii)", &ptx.major, &ptx.minor)) {
        return NULL;
    }
    gp_version cuda = gp_cuda_for_ptx(ptx);
    return Py_BuildValue("(ii)", cuda.major, cuda.minor);
}

PyMethodDef gp_target_methods[] = {
    {"parse_capability", parse_capability, METH_O,
     "parse_capability(text, /)\n--\n\nReturn (8, 6) for '8.6', 'sm_86' or 'compute_86', or None."},
    {"target_rank", target_rank, METH_VARARGS,
     "target_rank(target, capability, /)\n--\n\n"
     "Return 0 if such a GPU cannot run `target`. The driver takes the highest rank."},
    {"cuda_for_ptx", cuda_for_ptx, METH_VARARGS,
     "cuda_for_ptx(version, /)\n--\n\nReturn the oldest CUDA whose driver compiles this PTX."},
    {0},
};
