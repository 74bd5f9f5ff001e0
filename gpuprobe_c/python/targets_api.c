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

/* Reads the arguments (target, capability). `fits` is false too where either is not known. */
static bool read_pair(PyObject *args, gp_target *target, bool *is_ptx, int *gpu_sm, bool *fits) {
    const char *name = NULL;
    gp_version gpu;
    if (!PyArg_ParseTuple(args, "s(ii)", &name, &gpu.major, &gpu.minor)) {
        return false;
    }
    bool is_sound = gpu.major >= 0 && gpu.major < 100 && gpu.minor >= 0 && gpu.minor < 10;
    *is_ptx = strncmp(name, "compute", strlen("compute")) == 0;
    *gpu_sm = is_sound ? gpu.major * 10 + gpu.minor : 0;
    *fits = gp_parse_target(name, target) && gp_target_fits(*target, *is_ptx, *gpu_sm);
    return true;
}

static PyObject *target_rank(PyObject *Py_UNUSED(module), PyObject *args) {
    gp_target target;
    bool is_ptx = false;
    bool fits = false;
    int gpu_sm = 0;
    return read_pair(args, &target, &is_ptx, &gpu_sm, &fits)
               ? PyLong_FromLong(fits ? gp_target_rank(target) : 0)
               : NULL;
}

static PyObject *surely_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    gp_target target;
    bool is_ptx = false;
    bool fits = false;
    int gpu_sm = 0;
    return read_pair(args, &target, &is_ptx, &gpu_sm, &fits)
               ? PyBool_FromLong(fits && (is_ptx || gp_cubin_is_promised(target, gpu_sm)))
               : NULL;
}

static PyObject *oldest_driver(PyObject *Py_UNUSED(module), PyObject *args) {
    gp_version ptx;
    int toolkit_major = 0;
    int is_zstd = 0;
    if (!PyArg_ParseTuple(args, "(ii)ip", &ptx.major, &ptx.minor, &toolkit_major, &is_zstd)) {
        return NULL;
    }
    gp_version cuda = gp_oldest_driver(ptx, toolkit_major, is_zstd);
    return Py_BuildValue("(ii)", cuda.major, cuda.minor);
}

PyMethodDef gp_target_methods[] = {
    {"parse_capability", parse_capability, METH_O,
     "parse_capability(text, /)\n--\n\nReturn (8, 6) for '8.6', 'sm_86' or 'compute_86', or None."},
    {"target_rank", target_rank, METH_VARARGS,
     "target_rank(target, capability, /)\n--\n\n"
     "Return 0 if such a GPU cannot run `target`. The driver takes the highest rank."},
    {"surely_runs", surely_runs, METH_VARARGS,
     "surely_runs(target, capability, /)\n--\n\nSay whether NVIDIA promises that `target` runs "
     "there."},
    {"oldest_driver", oldest_driver, METH_VARARGS,
     "oldest_driver(ptx_version, toolkit_major, is_zstd, /)\n--\n\n"
     "Return the oldest CUDA whose driver loads an image. Zeros stand for what does not apply."},
    {0},
};
