/* The fake NVML's counters and events.
 *
 * Keys of a GPU:
 *     millijoules         the energy counter
 *     xid                 an Xid, which each set of events reports once
 *     sm_activity, tensor_activity
 */
#include "nvml_device.h"

#include <stdlib.h>

struct nvmlEventSet_st {
    int gpu;
    int64_t reported;
};

struct nvmlGpmSample_st {
    int gpu;
};

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) {
    NVML_CALL(device->gpu);
    *energy = (uint64_t)fake_number(1000000, "gpu%d.millijoules", device->gpu);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    NVML_CALL(-1);
    *set = calloc(1, sizeof **set);
    fake_hold("event", 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set) {
    NVML_CALL(device->gpu);
    set->gpu = device->gpu;
    return eventTypes == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms) {
    NVML_CALL(set->gpu);
    fake_require(timeoutms == 0, "a sample waits for an event");
    int64_t xid = fake_number(0, "gpu%d.xid", set->gpu);
    if (xid == set->reported) {
        return NVML_ERROR_TIMEOUT;
    }
    set->reported = xid;
    *data =
        (nvmlEventData_t){.eventType = nvmlEventTypeXidCriticalError, .eventData = (uint64_t)xid};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    NVML_CALL(-1);
    free(set);
    fake_hold("event", -1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *gpmSample) {
    NVML_CALL(-1);
    *gpmSample = calloc(1, sizeof **gpmSample);
    fake_hold("event", 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t gpmSample) {
    NVML_CALL(-1);
    free(gpmSample);
    fake_hold("event", -1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t gpmSample) {
    NVML_CALL(device->gpu);
    gpmSample->gpu = device->gpu;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *metricsGet) {
    NVML_CALL(metricsGet->sample2->gpu);
    fake_require(metricsGet->version == NVML_GPM_METRICS_GET_VERSION, "an unknown version");
    for (unsigned i = 0; i < metricsGet->numMetrics; i++) {
        nvmlGpmMetric_t *metric = &metricsGet->metrics[i];
        bool is_sm = metric->metricId == NVML_GPM_METRIC_SM_UTIL;
        fake_require(is_sm || metric->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL,
                     "an unknown metric");
        metric->nvmlReturn = NVML_SUCCESS;
        metric->value = (double)fake_number(0, "gpu%d.%s_activity", metricsGet->sample2->gpu,
                                            is_sm ? "sm" : "tensor");
    }
    return NVML_SUCCESS;
}
