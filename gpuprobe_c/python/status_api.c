/* NVML's readings as the fields of GpuStatus. */
#include "python/module.h"

#include "model/pcie.h"
#include "nvml/links.h"
#include "nvml/status.h"

#include <string.h>

enum { KILOHERTZ_PER_MEGAHERTZ = 1000 };

static PyObject *describe_bits(const char *const *words, int64_t bits) {
    PyObject *list = PyList_New(0);
    for (int bit = 0; list && bits >> bit; bit++) {
        char number[sizeof "0x8000000000000000"]; /* for a bit that is newer than our table */
        (void)snprintf(number, sizeof number, "%#llx", 1ULL << bit);
        const char *word = gp_word_at(words, bit);
        if (bits >> bit & 1) {
            list = gp_finish(list, gp_append(list, PyUnicode_FromString(word ? word : number)));
        }
    }
    return list;
}

PyObject *gp_describe_reading(gp_reading_id id, int64_t value) {
    const gp_reading *reading = &gp_readings[id];
    if (value < 0) {
        return Py_NewRef(Py_None);
    }
    switch (reading->unit) {
    case GP_FLAG:
        return PyBool_FromLong(value != 0);
    case GP_THOUSANDTHS:
        return PyFloat_FromDouble((double)value / 1000);
    case GP_NANOSECONDS:
        return PyFloat_FromDouble((double)value / 1e9);
    case GP_MEGAHERTZ:
        return PyLong_FromLongLong(value * KILOHERTZ_PER_MEGAHERTZ);
    case GP_CHOICE:
        return gp_word_at(reading->words, value)
                   ? PyUnicode_FromString(gp_word_at(reading->words, value))
                   : PyUnicode_FromFormat("%lld", (long long)value);
    case GP_BITS:
        return describe_bits(reading->words, value);
    default:
        return PyLong_FromLongLong(value);
    }
}

static PyObject *describe_process(const gp_occupant *process) {
    static const char *const owners[] = {
        [GP_OWNER_SELF] = "self", [GP_OWNER_DESCENDANT] = "descendant", [GP_OWNER_OTHER] = "other"};
    // clang-format off
    return Py_BuildValue("{sN sN ss sN sN sz}",
        "pid", gp_number_or_none(process->pid ? (int64_t)process->pid : -1),
        "name", gp_text_or_none(process->name),
        "kind", process->computes ? "compute" : "graphics",
        "used_memory", gp_number_or_none(process->used_memory),
        "foreign", gp_flag_or_none(process->is_foreign),
        "owner", owners[process->owner]);
    // clang-format on
}

static bool put_occupants(PyObject *fields, const gp_occupants *occupants) {
    PyObject *processes = occupants->compute_code ? Py_NewRef(Py_None) : PyList_New(0);
    for (unsigned i = 0; processes && i < occupants->count; i++) {
        processes =
            gp_finish(processes, gp_append(processes, describe_process(&occupants->processes[i])));
    }
    return gp_put(fields, "processes", processes) &&
           gp_put(fields, "unlisted_memory", gp_number_or_none(occupants->unlisted_memory)) &&
           gp_put(fields, "has_hidden_process", gp_flag_or_none(occupants->has_hidden_process)) &&
           gp_put(fields, "shared", gp_flag_or_none(occupants->is_shared));
}

static bool put_refusal(PyObject *refused, const char *field, int code) {
    return !gp_is_refusal(code) || gp_put(refused, field, gp_describe_nvml_code(code));
}

static bool put_readings(PyObject *fields, const gp_gpu_status *gpu) {
    PyObject *refused = PyDict_New();
    bool ok = refused != NULL;
    for (int id = 0; ok && id < GP_READING_COUNT; id++) {
        int64_t value = gpu->readings[id];
        ok = gp_put(fields, gp_readings[id].name, gp_describe_reading((gp_reading_id)id, value)) &&
             put_refusal(refused, gp_readings[id].name, value < 0 ? (int)-value : 0);
    }
    ok = ok && put_refusal(refused, "processes", gpu->occupants.compute_code) &&
         put_refusal(refused, "graphics_processes", gpu->occupants.graphics_code) &&
         put_refusal(refused, "mig_slices", gpu->slices_code);
    return gp_put(fields, "refused", gp_finish(refused, ok));
}

static PyObject *describe_gpu(const gp_gpu_status *gpu) {
    PyObject *fields = PyDict_New();
    bool ok = fields && gp_put(fields, "nvml_index", PyLong_FromUnsignedLong(gpu->index)) &&
              gp_put(fields, "name", gp_text_or_none(gpu->name)) &&
              gp_put(fields, "uuid", gp_text_or_none(gpu->uuid)) &&
              gp_put(fields, "pci_bus_id", gp_text_or_none(gpu->pci_bus_id)) &&
              gp_put(fields, "serial_number", gp_text_or_none(gpu->serial_number)) &&
              gp_put(fields, "vbios", gp_text_or_none(gpu->vbios)) &&
              gp_put(fields, "is_mig_slice", PyBool_FromLong(gpu->is_slice)) &&
              gp_put(fields, "parent_uuid", gp_text_or_none(gpu->parent_uuid)) &&
              gp_put(fields, "error", gp_describe_nvml_code(gpu->code)) &&
              put_occupants(fields, &gpu->occupants) && put_readings(fields, gpu);
    return gp_finish(fields, ok);
}

static bool parse_context(PyObject *entry, gp_caller *caller) {
    static char *keywords[] = {"context_bytes", "allocated_bytes", "is_mps_client", NULL};
    long long bytes[2] = {0};
    int is_mps_client = 0;
    PyObject *no_arguments = PyTuple_New(0);
    bool ok = no_arguments && PyArg_ParseTupleAndKeywords(no_arguments, entry, "LLp", keywords,
                                                          &bytes[0], &bytes[1], &is_mps_client);
    Py_XDECREF(no_arguments);
    *caller = (gp_caller){caller->pid, bytes[0], bytes[1], is_mps_client, 0, NULL};
    return ok;
}

static bool parse_contexts(PyObject *by_uuid, gp_own_contexts *contexts) {
    PyObject *uuid = NULL;
    PyObject *entry = NULL;
    Py_ssize_t position = 0;
    bool ok = true;
    while (ok && contexts->count < GP_MOST_CONTEXTS &&
           PyDict_Next(by_uuid, &position, &uuid, &entry)) {
        const char *text = PyUnicode_AsUTF8AndSize(uuid, NULL);
        int slot = contexts->count++;
        (void)snprintf(contexts->gpus[slot].uuid, GP_UUID_SIZE, "%s", text ? text : "");
        contexts->gpus[slot].caller.pid = contexts->pid;
        ok = text && parse_context(entry, &contexts->gpus[slot].caller);
    }
    return ok;
}

static bool parse_skipped(PyObject *names, bool skipped[GP_READING_COUNT]) {
    for (int id = 0; names && id < GP_READING_COUNT; id++) {
        PyObject *name = PyUnicode_FromString(gp_readings[id].name);
        int is_named = name ? PySequence_Contains(names, name) : -1;
        Py_XDECREF(name);
        if (is_named < 0) {
            return false;
        }
        skipped[id] = is_named;
    }
    return true;
}

static PyObject *read_status(PyObject *module, PyObject *args) {
    gp_own_contexts contexts = {0};
    bool skipped[GP_READING_COUNT] = {0};
    PyObject *by_uuid = NULL;
    PyObject *skipped_names = NULL;
    if (!PyArg_ParseTuple(args, "lO!|O", &contexts.pid, &PyDict_Type, &by_uuid, &skipped_names) ||
        !parse_contexts(by_uuid, &contexts) || !parse_skipped(skipped_names, skipped)) {
        return NULL;
    }
    gp_status status;
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_read_status(&contexts, skipped, &blocking.monitor, &status, &error);
    gp_end_blocking(&blocking);
    if (!ok) {
        return gp_raise(module, &error);
    }
    PyObject *gpus = PyList_New(0);
    for (size_t i = 0; gpus && i < status.count; i++) {
        gpus = gp_finish(gpus, gp_append(gpus, describe_gpu(&status.gpus[i])));
    }
    gp_free_status(&status);
    return Py_BuildValue("{sN sN}", "gpus", gpus, "driver",
                         gpus ? gp_text_or_none(status.driver) : NULL);
}

static PyObject *read_route(PyObject *module, PyObject *args) {
    unsigned from = 0;
    unsigned to = 0;
    if (!PyArg_ParseTuple(args, "II", &from, &to)) {
        return NULL;
    }
    gp_route route;
    gp_error error = GP_NO_ERROR(-1);
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_read_route(from, to, &blocking.monitor, &route, &error);
    gp_end_blocking(&blocking);
    if (!ok) {
        return gp_raise(module, &error);
    }
    return Py_BuildValue("{sN sz}", "nvlinks", gp_number_or_none(route.nvlinks), "pcie",
                         route.pcie);
}

static PyObject *keep_nvml_open(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    (void)gp_start_nvml(&blocking.monitor, &GP_NO_ERROR(-1));
    gp_end_blocking(&blocking);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *compute_mode_name(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *mode = NULL;
    int overflow = 0; /* the mode may come from a damaged snapshot; it is then -1 */
    if (!PyArg_ParseTuple(args, "O!", &PyLong_Type, &mode)) {
        return NULL;
    }
    return gp_text_or_none(gp_word_at(gp_compute_modes, PyLong_AsLongAndOverflow(mode, &overflow)));
}

static PyObject *reading_words(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *field = NULL;
    if (!PyArg_ParseTuple(args, "s", &field)) {
        return NULL;
    }
    const char *const *words = NULL;
    for (int id = 0; id < GP_READING_COUNT; id++) {
        words = strcmp(gp_readings[id].name, field) == 0 ? gp_readings[id].words : words;
    }
    PyObject *list = PyList_New(0);
    for (; list && words && *words; words++) {
        list = gp_finish(list, gp_append(list, PyUnicode_FromString(*words)));
    }
    return list;
}

static PyObject *is_integrated(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "z", &name)) {
        return NULL;
    }
    return PyBool_FromLong(name && gp_name_is_integrated(name));
}

static PyObject *pcie_bytes_per_second(PyObject *Py_UNUSED(module), PyObject *args) {
    int generation = 0;
    int width = 0;
    if (!PyArg_ParseTuple(args, "ii", &generation, &width)) {
        return NULL;
    }
    double rate = gp_pcie_bytes_per_second(generation, width);
    return rate > 0 ? PyFloat_FromDouble(rate) : Py_NewRef(Py_None);
}

static PyObject *pcie_allowed_replays(PyObject *Py_UNUSED(module), PyObject *args) {
    int generation = 0;
    int width = 0;
    double seconds = 0;
    if (!PyArg_ParseTuple(args, "iid", &generation, &width, &seconds)) {
        return NULL;
    }
    return PyFloat_FromDouble(gp_pcie_allowed_replays(generation, width, seconds));
}

PyMethodDef gp_status_methods[] = {
    {"keep_nvml_open", keep_nvml_open, METH_NOARGS,
     "keep_nvml_open()\n--\n\nStart NVML for the rest of the process. A failure is not raised."},
    {"read_status", read_status, METH_VARARGS,
     "read_status(pid, contexts, skipped=(), /)\n--\n\nRead the driver's release and every GPU "
     "through NVML. `pid` and `contexts` come from describe_caller()."},
    {"read_route", read_route, METH_VARARGS,
     "read_route(nvml_index, other, /)\n--\n\nSay how two GPUs are joined."},
    {"compute_mode_name", compute_mode_name, METH_VARARGS,
     "compute_mode_name(mode, /)\n--\n\nReturn the name of CUDA's compute mode, if it has one."},
    {"reading_words", reading_words, METH_VARARGS,
     "reading_words(field, /)\n--\n\nList the words of a field of GpuStatus, in the order of "
     "NVML's numbers or bits."},
    {"is_integrated", is_integrated, METH_VARARGS,
     "is_integrated(name, /)\n--\n\nSay whether the GPU of this name shares the host's memory."},
    {"pcie_bytes_per_second", pcie_bytes_per_second, METH_VARARGS,
     "pcie_bytes_per_second(generation, width, /)\n--\n\n"
     "Return the peak rate of a PCIe link in one direction, if it is known."},
    {"pcie_allowed_replays", pcie_allowed_replays, METH_VARARGS,
     "pcie_allowed_replays(generation, width, seconds, /)\n--\n\n"
     "Return how many replays the PCIe standard allows a link in that time."},
    {0},
};
