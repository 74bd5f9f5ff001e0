#include "gpu/max_alloc.h"

#include "gpu/allocation.h"
#include "gpu/context.h"
#include "gpu/nvml.h"
#include "gpu/pattern_tester.h"
#include "gpu/turn.h"
#include "model/arch.h"

bool gp_memory_info(int index, const char *uuid, const gp_monitor *monitor, int64_t *free,
                    bool *from_nvml, gp_error *error) {
    gp_context context;
    bool has_turn = false;
    bool ok = gp_context_enter(&context, index, error);
    *from_nvml = false;
    if (ok && context.kind == GP_CONTEXT_NONE) {
        *free = gp_nvml_free_memory(uuid);
        *from_nvml = *free >= 0;
        has_turn = !*from_nvml && gp_take_turn(monitor, error);
        ok = has_turn && gp_context_require(&context, error);
    }
    if (ok) {
        gp_free_memory(free, error);
    }
    ok = gp_context_leave(&context, error);
    if (has_turn) {
        gp_end_turn();
    }
    return ok;
}

static gp_alloc_outcome choose_method(const gp_max_alloc_request *request, bool has_context) {
    if (request->force) {
        return GP_ALLOC_MEASURED;
    }
    if (request->integrated) {
        return GP_ALLOC_INTEGRATED;
    }
    /* Counted, not matched by PID: in a container NVML gives the host's PIDs. */
    return gp_nvml_compute_processes(request->uuid) > (has_context ? 1 : 0) ? GP_ALLOC_SHARED
                                                                            : GP_ALLOC_MEASURED;
}

static void estimate(int64_t reserve, gp_max_alloc_result *result, gp_error *error) {
    if (gp_free_memory(&result->free_before, error)) {
        /* The driver keeps the last page to itself. */
        int64_t pages = (result->free_before - reserve) / GP_PAGE - 1;
        result->bytes = pages > 0 ? pages * GP_PAGE : 0;
    }
}

static void measure(const gp_max_alloc_request *request, const gp_monitor *monitor,
                    gp_max_alloc_result *result, gp_error *error) {
    gp_tester tester = {0};
    gp_allocation block = {0};
    bool ok = (!request->verify || gp_tester_open(&tester, error)) &&
              gp_allocate_largest(INT64_MAX, request->reserve, monitor, &block, error);
    result->bytes = block.bytes;
    result->free_before = block.free_before;
    result->free_during = block.free_during;
    if (ok && request->verify && block.memory) {
        /* A new seed each time, or the last call's pattern would pass for this one's. */
        gp_pattern pattern = {block.memory, block.bytes, gp_fresh_seed(), false};
        result->checked = gp_pattern_write(&tester, &pattern, monitor, error) &&
                          gp_pattern_check(&tester, &pattern, monitor, &result->tally, error);
    }
    gp_release(&block.memory, error);
    gp_tester_close(&tester, error);
}

static bool is_prohibited(int index) {
    gp_error ignored = GP_NO_ERROR(index);
    int mode = cudaComputeModeDefault;
    return GP_CUDA(&ignored, cudaDeviceGetAttribute, &mode, cudaDevAttrComputeMode, index) &&
           mode == cudaComputeModeProhibited;
}

/* A GPU with no room for us is an answer, not a failure. */
static void accept_refusal(const gp_max_alloc_request *request, gp_max_alloc_result *result,
                           gp_error *error) {
    /* The driver documents "unknown error" for a GPU whose compute mode is prohibited. */
    if (error->code == GP_CUDA_OUT_OF_MEMORY || error->code == GP_CUDA_DEVICE_UNAVAILABLE ||
        (error->code == GP_CUDA_UNKNOWN && is_prohibited(request->index))) {
        *result = (gp_max_alloc_result){
            .outcome = error->code == GP_CUDA_OUT_OF_MEMORY ? GP_ALLOC_FULL : GP_ALLOC_TAKEN,
            .free_before = gp_nvml_free_memory(request->uuid),
            .free_during = GP_UNKNOWN,
        };
        error->code = 0;
    }
}

bool gp_max_alloc(const gp_max_alloc_request *request, const gp_monitor *monitor,
                  gp_max_alloc_result *result, gp_error *error) {
    *result = (gp_max_alloc_result){.free_during = GP_UNKNOWN};
    if (!gp_take_turn(monitor, error)) {
        return false;
    }
    gp_context context;
    if (gp_context_enter(&context, request->index, error)) {
        result->outcome = choose_method(request, context.kind != GP_CONTEXT_NONE);
        if (!gp_context_require(&context, error)) {
            accept_refusal(request, result, error);
        } else if (result->outcome == GP_ALLOC_MEASURED) {
            measure(request, monitor, result, error);
        } else {
            estimate(request->reserve, result, error);
        }
    }
    bool ok = gp_context_leave(&context, error);
    gp_end_turn();
    return ok;
}
