/* The fields of DeviceProperties: of a live GPU, of the catalogue, and of each architecture. */
#include "python/module.h"

#include "gpu/properties.h"
#include "model/catalogue.h"

static PyObject *triple(const int64_t values[3]) {
    return Py_BuildValue("(NNN)", gp_number_or_none(values[0]), gp_number_or_none(values[1]),
                         gp_number_or_none(values[2]));
}

static PyObject *describe(const gp_device *device) {
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
#define X(field) {#field, device->field},
        GP_DEVICE_NUMBERS(X)
#undef X
    };
    const gp_arch *arch = gp_arch_find((int)device->major, (int)device->minor);
    PyObject *fields = PyDict_New();
    bool ok = fields && gp_put(fields, "name", gp_text_or_none(device->name)) &&
              gp_put(fields, "uuid", gp_text_or_none(device->uuid)) &&
              gp_put(fields, "pci_bus_id", gp_text_or_none(device->pci_bus_id)) &&
              gp_put(fields, "architecture", gp_text_or_none(arch ? arch->name : NULL)) &&
              gp_put(fields, "max_block_dim", triple(device->max_block_dim)) &&
              gp_put(fields, "max_grid_dim", triple(device->max_grid_dim)) &&
              gp_put(fields, "integrated", gp_flag_or_none(device->integrated)) &&
              gp_put(fields, "ecc_enabled", gp_flag_or_none(device->ecc_enabled));
    for (size_t i = 0; ok && i < sizeof numbers / sizeof *numbers; i++) {
        ok = gp_put(fields, numbers[i].name, gp_number_or_none(numbers[i].value));
    }
    return gp_finish(fields, ok);
}

static PyObject *describe_attributes(const gp_properties *properties) {
    PyObject *attributes = PyDict_New();
    bool ok = attributes != NULL;
    for (int i = 0; ok && i < GP_ATTRIBUTE_COUNT; i++) {
        ok = !properties->answered[i] ||
             gp_put(attributes, gp_attributes[i].name, PyLong_FromLong(properties->values[i]));
    }
    return gp_finish(attributes, ok);
}

static PyObject *read_device(PyObject *module, PyObject *index) {
    gp_error error = GP_NO_ERROR(-1);
    if (!gp_as_device(module, index, &error.device)) {
        return NULL;
    }
    gp_properties properties;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = gp_read_properties(error.device, &properties, &error);
    PyEval_RestoreThread(thread);
    if (!ok) {
        return gp_raise(module, &error);
    }
    PyObject *fields = describe(&properties.device);
    return gp_finish(fields,
                     fields && gp_put(fields, "attributes", describe_attributes(&properties)));
}

static PyObject *can_access_peer(PyObject *module, PyObject *args) {
    gp_error error = GP_NO_ERROR(-1);
    int peer = 0;
    bool possible = false;
    if (!PyArg_ParseTuple(args, "ii", &error.device, &peer)) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = gp_can_access_peer(error.device, peer, &possible, &error);
    PyEval_RestoreThread(thread);
    return ok ? PyBool_FromLong(possible) : gp_raise(module, &error);
}

static PyObject *catalogue(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(0);
    bool ok = list != NULL;
    for (size_t i = 0; ok && i < gp_catalogue_count; i++) {
        const gp_known_gpu *gpu = &gp_catalogue[i];
        gp_device device;
        gp_device_from_catalogue(gpu, &device);
        ok = gp_append(list, Py_BuildValue("{sssssN}", "model", gpu->model, "aliases", gpu->aliases,
                                           "fields", describe(&device)));
    }
    return gp_finish(list, ok);
}

static PyObject *architectures(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(0);
    bool ok = list != NULL;
    for (size_t i = 0; ok && i < gp_arch_count; i++) {
        gp_device device;
        gp_device_from_arch(&gp_archs[i], &device);
        ok = gp_append(list, describe(&device));
    }
    return gp_finish(list, ok);
}

PyMethodDef gp_device_methods[] = {
    {"read_device", read_device, METH_O, "read_device(index, /)\n--\n\nThe fields of a live GPU."},
    {"can_access_peer", can_access_peer, METH_VARARGS,
     "can_access_peer(index, peer, /)\n--\n\nWhether one GPU can reach another's memory."},
    {"catalogue", catalogue, METH_NOARGS,
     "catalogue()\n--\n\nThe model, aliases and fields of each built-in GPU."},
    {"architectures", architectures, METH_NOARGS,
     "architectures()\n--\n\nThe fields that each architecture fixes."},
    {0},
};
