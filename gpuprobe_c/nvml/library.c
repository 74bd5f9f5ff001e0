#include "nvml/library.h"

#include "base/shared_library.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static gp_nvml_table table;
static atomic_bool kept_open;
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static void reset_lock_in_child(void) {
    (void)pthread_mutex_init(&one_at_a_time, NULL);
}

static void load(void) {
    static const gp_symbol symbols[] = {
#define X(function, parameters) {#function, offsetof(gp_nvml_table, function)},
        GP_NVML_FUNCTIONS(X)
#undef X
    };
    (void)gp_load_library("libnvidia-ml.so.1", symbols, sizeof symbols / sizeof *symbols, &table);
    (void)pthread_atfork(NULL, NULL, reset_lock_in_child);
}

const gp_nvml_table *gp_nvml(void) {
    (void)pthread_once(&loaded, load);
    return &table;
}

void gp_nvml_lock(void) {
    (void)pthread_mutex_lock(&one_at_a_time);
}

int gp_nvml_unlock(int code) {
    (void)pthread_mutex_unlock(&one_at_a_time);
    return code;
}

bool gp_nvml_open(gp_error *error) {
    gp_announce_call("nvmlInit_v2", GP_NVML_START_SECONDS);
    int code = gp_nvml()->nvmlInit_v2 ? gp_nvml()->nvmlInit_v2() : GP_NVML_LIBRARY_NOT_FOUND;
    return gp_check_nvml(error, code, "nvmlInit_v2");
}

void gp_nvml_close(void) {
    (void)GP_NVML_CODE(nvmlShutdown, );
}

bool gp_nvml_keep_open(gp_error *error) {
    if (!kept_open && gp_nvml_open(error) && atomic_exchange(&kept_open, true)) {
        gp_nvml_close(); /* another thread opened the lasting session meanwhile */
    }
    return error->code == 0;
}

/* Starts NVML and fetches each GPU's handle, which the first time takes almost as long. */
static bool warm_up(void *no_data, gp_error *error) {
    (void)no_data;
    unsigned count = 0;
    bool ok = gp_nvml_keep_open(error) && GP_NVML(error, nvmlDeviceGetCount_v2, &count);
    for (unsigned index = 0; ok && index < count; index++) {
        gp_nvml_device device = NULL;
        (void)GP_NVML_CODE(nvmlDeviceGetHandleByIndex_v2, index, &device);
    }
    return ok;
}

bool gp_start_nvml(const gp_monitor *monitor, gp_error *error) {
    static const gp_task task = {GP_IN_NVML, warm_up, NULL, 0};
    char no_data = 0;
    return gp_run_task(&task, &no_data, monitor, error);
}

const char *gp_nvml_error_name(int code) {
    switch (code) {
    case GP_NVML_HUNG:
        return "hung";
#define X(name, number, text)                                                                      \
    case number:                                                                                   \
        return text;
        GP_NVML_CODES(X)
#undef X
    default:
        return NULL;
    }
}

gp_nvml_answer gp_nvml_read_field(gp_nvml_device device, unsigned id, unsigned link) {
    gp_nvml_field field = {.id = id, .scope = link};
    int code = GP_NVML_ALONE(nvmlDeviceGetFieldValues, device, 1, &field);
    code = code ? code : field.code;
    if (code) { /* a driver calls a field that is newer than itself an invalid argument */
        return (gp_nvml_answer){.code = code == GP_NVML_INVALID_ARGUMENT ? GP_NVML_NOT_SUPPORTED
                                                                         : code};
    }
    switch (field.type) {
    case GP_NVML_VALUE_TYPE_UNSIGNED_INT:
        return (gp_nvml_answer){0,
                                {field.value.narrow == UINT_MAX ? ULLONG_MAX : field.value.narrow}};
    case GP_NVML_VALUE_TYPE_UNSIGNED_LONG:
    case GP_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
        return (gp_nvml_answer){0, {field.value.wide}};
    default:
        return (gp_nvml_answer){.code = GP_NVML_NOT_SUPPORTED};
    }
}

bool gp_nvml_find(const char *uuid, gp_nvml_device *device, gp_error *error) {
    int code = GP_NVML_CODE(nvmlDeviceGetHandleByUUID, uuid, device);
    /* A Jetson knows its UUID only without the prefix. */
    if ((code == GP_NVML_NOT_FOUND || code == GP_NVML_INVALID_ARGUMENT) &&
        strncmp(uuid, "GPU-", strlen("GPU-")) == 0) {
        return GP_NVML(error, nvmlDeviceGetHandleByUUID, uuid + strlen("GPU-"), device);
    }
    return gp_check_nvml(error, code, "nvmlDeviceGetHandleByUUID");
}
