/* memory_info() and max_alloc(). */
#include "python/module.h"

#include "gpu/max_alloc.h"

static PyObject *memory_info(PyObject *module, PyObject *args) {
    const char *uuid = NULL;
    long long total = 0;
    gp_error error = GP_NO_ERROR(-1);
    if (!PyArg_ParseTuple(args, "isL", &error.device, &uuid, &total)) {
        return NULL;
    }
    gp_blocking blocking;
    int64_t free = 0;
    bool from_nvml = false;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_memory_info(error.device, uuid, &blocking.monitor, &free, &from_nvml, &error);
    gp_end_blocking(&blocking);
    if (!ok) {
        return gp_raise(module, &error);
    }
    free = free < total ? free : total;
    gp_draft draft = gp_begin_result(module, GP_MemoryInfo);
    ok = draft.result && gp_set(&draft, GP_NAME_free, PyLong_FromLongLong(free)) &&
         gp_set(&draft, GP_NAME_total, PyLong_FromLongLong(total)) &&
         gp_set(&draft, GP_NAME_used, PyLong_FromLongLong(total - free)) &&
         gp_set(&draft, GP_NAME_source, PyUnicode_FromString(from_nvml ? "nvml" : "cuda"));
    return gp_finish(draft.result, ok);
}

static PyObject *max_alloc(PyObject *module, PyObject *args) {
    static const char *const outcomes[] = {
        [GP_ALLOC_MEASURED] = "measured",     [GP_ALLOC_SHARED] = "shared",
        [GP_ALLOC_INTEGRATED] = "integrated", [GP_ALLOC_FULL] = "full",
        [GP_ALLOC_TAKEN] = "taken",
    };
    gp_error error = GP_NO_ERROR(-1);
    const char *uuid = NULL;
    long long reserve = 0;
    int integrated = 0;
    int verify = 0;
    int force = 0;
    if (!PyArg_ParseTuple(args, "ispLpp", &error.device, &uuid, &integrated, &reserve, &verify,
                          &force)) {
        return NULL;
    }
    gp_max_alloc_request request = {error.device, uuid, integrated, reserve, verify, force};
    gp_max_alloc_result result;
    gp_blocking blocking;
    gp_begin_blocking(&blocking, NULL);
    bool ok = gp_max_alloc(&request, &blocking.monitor, &result, &error);
    gp_end_blocking(&blocking);
    if (!ok) {
        return gp_raise(module, &error);
    }
    return Py_BuildValue("{sssLsNsNsOsKsK}", "outcome", outcomes[result.outcome], "bytes",
                         (long long)result.bytes, "free_before",
                         gp_number_or_none(result.free_before), "free_during",
                         gp_number_or_none(result.free_during), "checked",
                         result.checked ? Py_True : Py_False, "bad_words", result.tally.bad_words,
                         "first_bad_offset", result.tally.first_bad * sizeof(gp_word));
}

PyMethodDef gp_memory_methods[] = {
    {"memory_info", memory_info, METH_VARARGS,
     "memory_info(index, uuid, total, /)\n--\n\nReturn a MemoryInfo with the free memory just "
     "now."},
    {"max_alloc", max_alloc, METH_VARARGS,
     "max_alloc(index, uuid, integrated, reserve, verify, force, /)\n--\n\n"
     "Search for the largest allocation, or estimate it."},
    {0},
};
