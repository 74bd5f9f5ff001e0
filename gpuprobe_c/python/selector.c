/* Reads a `device` argument, and finds the GPU that it means.
 *
 * A selector names a GPU of this machine without starting CUDA: it is a CUDA index, the start of a
 * UUID, or None for the current device. */
#include "python/module.h"

#include "model/card_families.h"
#include "model/device_text.h"

#define RAISE_INVALID(...) gp_raise_as(module, GP_InvalidDeviceError, __VA_ARGS__)

static bool is_device_properties(PyObject *module, PyObject *object) {
    return !PyLong_CheckExact(object) &&
           (PyObject *)Py_TYPE(object) == gp_module_state(module)->bound[GP_DeviceProperties];
}

/* Returns `number` if it can be a CUDA index, and otherwise raises. Steals the reference. */
static PyObject *checked_index(PyObject *module, PyObject *number) {
    int overflow = 0;
    long long index = number ? PyLong_AsLongLongAndOverflow(number, &overflow) : 0;
    if (index >= 0 && index <= INT32_MAX) {
        return number;
    }
    Py_DECREF(number);
    return overflow ? RAISE_INVALID(
                          "device must be a CUDA index, counted from 0, not a number over 64 bits")
                    : RAISE_INVALID("device must be a CUDA index, counted from 0, not %lld", index);
}

/* Lists the architectures that are called `name`, or all if `name` is NULL. */
static void list_architectures(const char *name, char *list, size_t size) {
    list[0] = '\0';
    for (size_t i = 0; i < gp_arch_count; i++) {
        size_t used = strlen(list);
        if (!name || gp_arch_is_called(&gp_archs[i], name)) {
            (void)snprintf(list + used, size - used, "%ssm_%d%d", used ? ", " : "",
                           gp_archs[i].major, gp_archs[i].minor);
        }
    }
}

static PyObject *refuse_architecture(PyObject *module, PyObject *text, const char *name) {
    char known[512];
    list_architectures(name, known, sizeof known);
    if (known[0]) {
        return RAISE_INVALID("device %R covers several architectures: give one of %s.", text,
                             known);
    }
    list_architectures(NULL, known, sizeof known);
    return RAISE_INVALID("device %R is no known architecture. Known: %s.", text, known);
}

static PyObject *refuse_name(PyObject *module, PyObject *text) {
    PyObject *explain = gp_bound_object(module, GP_unknown_device);
    PyObject *message = explain ? PyObject_CallFunctionObjArgs(explain, text, NULL) : NULL;
    if (message) {
        RAISE_INVALID("%U", message);
        Py_DECREF(message);
    }
    return NULL;
}

static PyObject *parse_text(PyObject *module, PyObject *text) {
    char name[GP_NAME_SIZE];
    if (!gp_as_plain_name(text, name)) {
        return NULL;
    }
    gp_device_text parsed;
    switch (gp_parse_device_text(name, &parsed)) {
    case GP_MEANS_CURRENT:
        return Py_NewRef(Py_None);
    case GP_MEANS_INDEX:
        return checked_index(module, PyLong_FromString(parsed.index, NULL, 10));
    case GP_MEANS_UUID:
        return PyObject_CallMethod(text, "strip", NULL);
    case GP_MEANS_ARCHITECTURE:
        return parsed.arch ? gp_describe_architecture(module, parsed.arch)
                           : refuse_architecture(module, text, name);
    case GP_MEANS_CARD:
        return gp_describe_known_gpu(module, &parsed.card);
    default:
        return refuse_name(module, text);
    }
}

/* Like getattr(object, name, None). */
static PyObject *attribute_or_none(PyObject *object, const char *name) {
    PyObject *value = PyObject_GetAttrString(object, name);
    if (!value && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    return value;
}

static PyObject *parse_torch_device(PyObject *module, PyObject *device, PyObject *kind) {
    if (PyUnicode_CompareWithASCIIString(kind, "cuda") != 0) {
        return RAISE_INVALID("device must be a CUDA device, not %R", kind);
    }
    PyObject *index = PyObject_GetAttrString(device, "index");
    if (!index || index == Py_None) {
        return index;
    }
    PyObject *number = PyNumber_Index(index);
    Py_DECREF(index);
    return checked_index(module, number);
}

/* Raises if a JAX device is not a GPU. JAX's CPU has an `id` too, which is no CUDA index. */
static bool is_for_cuda(PyObject *module, PyObject *device) {
    PyObject *platform = attribute_or_none(device, "platform");
    bool ok = platform && (!PyUnicode_Check(platform) ||
                           PyUnicode_CompareWithASCIIString(platform, "gpu") == 0 ||
                           PyUnicode_CompareWithASCIIString(platform, "cuda") == 0);
    if (platform && !ok) {
        gp_raise_as(module, GP_InvalidDeviceError, "device is for %R, and not for CUDA", platform);
    }
    Py_XDECREF(platform);
    return ok;
}

/* Recognises another library's device object by its attributes, so that the library need not be
 * imported. */
static PyObject *parse_object(PyObject *module, PyObject *device) {
    PyObject *kind = attribute_or_none(device, "type");
    if (!kind || (PyUnicode_Check(kind) && PyObject_HasAttrString(device, "index"))) {
        PyObject *parsed = kind ? parse_torch_device(module, device, kind) : NULL;
        Py_XDECREF(kind);
        return parsed;
    }
    Py_DECREF(kind);
    if (!is_for_cuda(module, device)) {
        return NULL;
    }
    static const char *const names[] = {"id" /* CuPy and Numba */, "device_id" /* cuda.core */};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        PyObject *number = attribute_or_none(device, names[i]);
        if (!number || PyLong_Check(number)) {
            return checked_index(module, number);
        }
        Py_DECREF(number);
    }
    gp_wrong_type(device, "device", "an index, text, or a PyTorch or CuPy device");
    return NULL;
}

static PyObject *parse_device(PyObject *module, PyObject *device) {
    if (device == Py_None || is_device_properties(module, device)) {
        return Py_NewRef(device);
    }
    if (PyLong_CheckExact(device)) {
        return checked_index(module, Py_NewRef(device));
    }
    if (gp_is_integer(device)) {
        return checked_index(module, PyNumber_Index(device));
    }
    return PyUnicode_Check(device) ? parse_text(module, device) : parse_object(module, device);
}

static PyObject *parse_live_device(PyObject *module, PyObject *device) {
    PyObject *parsed = parse_device(module, device);
    if (!parsed || !is_device_properties(module, parsed)) {
        return parsed;
    }
    PyObject *uuid = PyObject_GetAttrString(parsed, "uuid");
    if (uuid == Py_None) {
        Py_CLEAR(uuid);
        PyObject *name = PyObject_GetAttrString(parsed, "name");
        if (name) {
            RAISE_INVALID(
                "device %S is only a description, and this needs a GPU of this machine: give "
                "its index or its UUID.",
                name);
            Py_DECREF(name);
        }
    }
    Py_DECREF(parsed);
    return uuid;
}

/* A list of the positions in `gpus` of each GPU whose `uuid` starts with `prefix`. */
static PyObject *uuid_matches(PyObject *gpus, const char *prefix) {
    Py_ssize_t count = PySequence_Size(gpus);
    PyObject *matches = count < 0 ? NULL : PyList_New(0);
    for (Py_ssize_t i = 0; matches && i < count; i++) {
        PyObject *gpu = PySequence_GetItem(gpus, i);
        PyObject *uuid = gpu ? PyObject_GetAttrString(gpu, "uuid") : NULL;
        PyObject *bytes = uuid && uuid != Py_None ? gp_encode(uuid) : NULL;
        bool is_match = bytes && gp_uuid_starts_with(PyBytes_AsString(bytes), prefix);
        matches = gp_finish(matches, is_match ? gp_append(matches, PyLong_FromSsize_t(i))
                                              : !PyErr_Occurred());
        Py_XDECREF(gpu);
        Py_XDECREF(uuid);
        Py_XDECREF(bytes);
    }
    return matches;
}

static PyObject *pick_by_uuid(PyObject *module, PyObject *gpus, PyObject *prefix) {
    char name[GP_NAME_SIZE];
    PyObject *matches = gp_as_plain_name(prefix, name) ? uuid_matches(gpus, name) : NULL;
    if (!matches) {
        return NULL;
    }
    PyObject *gpu = NULL;
    if (PyList_Size(matches) == 1) {
        gpu = PyObject_GetItem(gpus, PyList_GetItem(matches, 0));
    } else if (PyList_Size(matches) == 0) {
        RAISE_INVALID("device %R is the UUID of no visible GPU. `gpuprobe info` lists them.",
                      prefix);
    } else {
        RAISE_INVALID("device %R fits GPUs %R: give more of the UUID.", prefix, matches);
    }
    Py_DECREF(matches);
    return gpu;
}

static PyObject *match_uuid(PyObject *module, PyObject *args) {
    PyObject *gpus = NULL;
    PyObject *prefix = NULL;
    return PyArg_ParseTuple(args, "OU", &gpus, &prefix) ? pick_by_uuid(module, gpus, prefix) : NULL;
}

static PyObject *find_by_uuid(PyObject *module, PyObject *prefix, int count, gp_error *error) {
    PyObject *gpus = PyList_New(0);
    for (int index = 0; gpus && index < count; index++) {
        gpus = gp_finish(gpus, gp_append(gpus, gp_live_device(module, index, error)));
    }
    PyObject *gpu = gpus ? pick_by_uuid(module, gpus, prefix) : NULL;
    Py_XDECREF(gpus);
    return gpu;
}

static PyObject *find_selected(PyObject *module, PyObject *selector, gp_error *error) {
    int index = 0;
    int count = 0;
    if (selector == Py_None) {
        return gp_current_index(&index, error) ? gp_live_device(module, index, error) : NULL;
    }
    /* Count the devices even if this GPU is cached, since counting detects a fork or a changed
     * CUDA_VISIBLE_DEVICES. */
    if (!gp_count_devices(&count, error)) {
        return NULL;
    }
    if (!PyLong_Check(selector)) {
        return find_by_uuid(module, selector, count, error);
    }
    index = (int)PyLong_AsLong(selector);
    return index < count
               ? gp_live_device(module, index, error)
               : RAISE_INVALID("device %d does not exist: %d GPU%s visible, counted from 0. "
                               "`gpuprobe info` lists them.",
                               index, count, count == 1 ? "" : "s");
}

static PyObject *find_device(PyObject *module, PyObject *device) {
    PyObject *parsed = parse_device(module, device);
    if (!parsed || is_device_properties(module, parsed)) {
        return parsed;
    }
    gp_error error = GP_NO_ERROR(-1);
    PyObject *gpu = find_selected(module, parsed, &error);
    Py_DECREF(parsed);
    return gpu ? gpu : gp_raise(module, &error);
}

/* Reads a number of a DeviceProperties. None becomes GP_UNKNOWN. */
static bool read_number(PyObject *module, PyObject *gpu, const char *field, int64_t maximum,
                        int64_t *number) {
    PyObject *value = PyObject_GetAttrString(gpu, field);
    *number = GP_UNKNOWN;
    bool ok =
        value && (value == Py_None || gp_as_integer(module, value, field, 0, maximum, number));
    Py_XDECREF(value);
    return ok;
}

/* Reads the fields of a DeviceProperties that the catalogue's matcher looks at. */
static bool read_identity(PyObject *module, PyObject *gpu, gp_device *device) {
    gp_device_clear(device);
    PyObject *name = PyObject_GetAttrString(gpu, "name");
    PyObject *encoded = name ? gp_encode(name) : NULL;
    if (encoded) {
        (void)snprintf(device->name, sizeof device->name, "%s", PyBytes_AsString(encoded));
    }
    bool ok = encoded && read_number(module, gpu, "major", INT32_MAX, &device->major) &&
              read_number(module, gpu, "minor", INT32_MAX, &device->minor) &&
              read_number(module, gpu, "multiprocessor_count", INT32_MAX,
                          &device->multiprocessor_count) &&
              read_number(module, gpu, "clock_rate_khz", INT32_MAX, &device->clock_rate_khz) &&
              read_number(module, gpu, "total_memory", INT64_MAX, &device->total_memory);
    Py_XDECREF(name);
    Py_XDECREF(encoded);
    return ok;
}

static PyObject *is_named(PyObject *module, PyObject *args) {
    PyObject *gpu = NULL;
    PyObject *text = NULL;
    char name[GP_NAME_SIZE];
    gp_device device;
    if (!PyArg_ParseTuple(args, "OU", &gpu, &text) || !gp_as_plain_name(text, name) ||
        !read_identity(module, gpu, &device)) {
        return NULL;
    }
    return PyBool_FromLong(gp_device_is_named(&device, name));
}

static PyObject *catalogue_entry(PyObject *module, PyObject *gpu) {
    gp_device device;
    gp_device entry;
    if (!read_identity(module, gpu, &device)) {
        return NULL;
    }
    return gp_describe_entry(&device, &entry) ? gp_describe_known_gpu(module, &entry)
                                              : Py_NewRef(Py_None);
}

static PyObject *family_cards(PyObject *module, PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(0);
    for (gp_family_card card = {0}; list && gp_next_family_card(&card, NULL);) {
        gp_device device;
        gp_device_from_catalogue(&card.row, &device);
        list = gp_finish(list, gp_append(list, gp_describe_known_gpu(module, &device)));
    }
    return list;
}

PyMethodDef gp_selector_methods[] = {
    {"catalogue_entry", catalogue_entry, METH_O,
     "catalogue_entry(gpu, /)\n--\n\n"
     "Return what the catalogue says that `gpu`, a live GPU's DeviceProperties, should be, or "
     "None."},
    {"family_cards", family_cards, METH_NOARGS,
     "family_cards()\n--\n\n"
     "Return the DeviceProperties of each card of which only the architecture is known."},
    {"is_named", is_named, METH_VARARGS,
     "is_named(gpu, name, /)\n--\n\n"
     "Say whether `gpu`, a DeviceProperties, is the card that a user means by `name`."},
    {"parse_device", parse_device, METH_O,
     "parse_device(device, /)\n--\n\n"
     "Parse `device` without starting CUDA. Return a CUDA index, the start of a UUID, or None for "
     "the current GPU; or the DeviceProperties if `device` is one, or names a card or an "
     "architecture."},
    {"parse_live_device", parse_live_device, METH_O,
     "parse_live_device(device, /)\n--\n\n"
     "Like parse_device(), but return the UUID of a DeviceProperties, and raise if `device` names "
     "only a card of the catalogue or an architecture."},
    {"find_device", find_device, METH_O,
     "find_device(device, /)\n--\n\n"
     "Return the DeviceProperties that `device` means. This starts CUDA if `device` selects a GPU "
     "of this machine."},
    {"match_uuid", match_uuid, METH_VARARGS,
     "match_uuid(gpus, prefix, /)\n--\n\n"
     "Return the GPU in `gpus` whose `uuid` starts with `prefix`. Raise unless exactly one GPU "
     "matches."},
    {0},
};
