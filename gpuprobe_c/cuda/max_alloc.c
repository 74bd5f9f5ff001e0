#include "cuda/max_alloc.h"

#include "base/gpu_lock.h"
#include "cuda/allocation.h"
#include "cuda/context.h"
#include "cuda/own_use.h"
#include "cuda/pattern_tester.h"
#include "model/arch.h"

#include <sys/sysinfo.h>

enum { MIN_HOST_RESERVE = 1 << 30, HOST_RESERVE_DIVISOR = 20 };

static bool ask_nvml(const gp_live_gpu *gpu, const gp_context *context, const gp_monitor *monitor,
                     gp_occupants *occupants, gp_error *error) {
    gp_caller caller;
    return gp_describe_caller(gpu->index, context->kind != GP_CONTEXT_NONE, &caller, error) &&
           gp_ask_occupants(gpu->uuid, &caller, monitor, occupants, error);
}

bool gp_memory_info(const gp_live_gpu *gpu, const gp_monitor *monitor, int64_t *free,
                    bool *from_nvml, gp_error *error) {
    gp_context context;
    bool has_lock = false;
    bool ok = gp_context_enter(&context, gpu->index, error);
    *free = GP_UNKNOWN;
    *from_nvml = false;
    if (ok && context.kind == GP_CONTEXT_NONE) {
        bool is_stuck = false;
        ok = gp_wait_for_gpu(gpu->uuid, monitor, error) &&
             gp_ask_free_memory(gpu->uuid, monitor, free, error);
        *from_nvml = *free >= 0;
        has_lock = ok && !*from_nvml && gp_lock_gpu(gpu->uuid, monitor, &is_stuck, error);
        ok = has_lock && gp_context_require(&context, error);
    }
    if (ok) {
        gp_read_free_memory(free, error);
    }
    ok = gp_context_leave(&context, error);
    if (has_lock) {
        gp_unlock_gpu();
    }
    *free = *free < gpu->total ? *free : gpu->total;
    return ok;
}

static gp_trial_obstacle find_obstacle(const gp_max_alloc_request *request,
                                       const gp_occupants *occupants, bool is_lock_stuck) {
    if (request->force) {
        return GP_NO_OBSTACLE;
    }
    if (request->gpu.integrated) {
        return GP_GPU_IS_INTEGRATED;
    }
    if (is_lock_stuck) {
        return GP_LOCK_IS_STUCK;
    }
    if (occupants->is_shared == GP_YES) {
        return occupants->has_hidden_process == GP_YES ? GP_GPU_HAS_HIDDEN_PROCESS
                                                       : GP_GPU_IS_SHARED;
    }
    return occupants->is_shared == GP_NO ? GP_NO_OBSTACLE : GP_GPU_MAY_BE_SHARED;
}

/* Works out what a new context would find free, since making one takes half a GiB that a neighbour
 * may need. `free` stays unknown where only a context can tell. */
static bool predict_free_memory(const gp_live_gpu *gpu, const gp_occupants *occupants,
                                int64_t *free, gp_error *error) {
    int64_t free_now = occupants->memory.free;
    struct sysinfo host;
    if (free_now < 0 && gpu->integrated && sysinfo(&host) == 0) {
        free_now = (int64_t)host.freeram * host.mem_unit;
    }
    int mode = cudaComputeModeDefault;
    int64_t cost = 0;
    bool uses_mps = false;
    if (!GP_CUDA(error, cudaDeviceGetAttribute, &mode, cudaDevAttrComputeMode, gpu->index) ||
        (mode == cudaComputeModeExclusiveProcess && !gp_uses_mps(gpu->index, &uses_mps, error)) ||
        !gp_context_cost(gpu->index, &cost, error)) {
        return false;
    }
    /* Otherwise it is safe to try: beside another process, the context is refused. */
    if (free_now >= 0 && (mode == cudaComputeModeDefault || uses_mps)) {
        *free = free_now > cost ? free_now - cost : 0;
    }
    return true;
}

static void estimate(const gp_max_alloc_request *request, gp_max_alloc_result *result) {
    if (request->gpu.integrated) {
        int64_t share = request->gpu.total / HOST_RESERVE_DIVISOR;
        result->host_reserve = share > MIN_HOST_RESERVE ? share : MIN_HOST_RESERVE;
    }
    int64_t kept =
        request->reserve > result->host_reserve ? request->reserve : result->host_reserve;
    /* The driver keeps the last page to itself. */
    int64_t pages = (result->free_before - kept) / GP_PAGE - 1;
    result->bytes = pages > 0 ? pages * GP_PAGE : 0;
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
        /* A new seed each time, or a pattern left by the last call would pass the check. */
        gp_word seed = gp_fresh_seed();
        gp_region region = {block.memory, block.bytes, 0};
        result->was_verified =
            gp_run_pass(&tester, region, GP_WRITE_RANDOM, seed, monitor, error) &&
            gp_run_pass(&tester, region, GP_CHECK_RANDOM, seed, monitor, error);
        result->tally = *tester.tally;
    }
    gp_release(&block.memory, error);
    gp_tester_close(&tester, error);
}

/* A refused context is not a failure yet: why_refused() in Python works out the cause. */
static bool get_context(gp_context *context, const gp_occupants *occupants,
                        gp_max_alloc_result *result) {
    if (!gp_context_require(context, &result->refusal)) {
        result->free_before = occupants->memory.free < 0 ? GP_UNKNOWN : occupants->memory.free;
    }
    return result->refusal.code == 0;
}

static void measure_or_estimate(const gp_max_alloc_request *request, gp_context *context,
                                bool is_lock_stuck, const gp_monitor *monitor,
                                gp_max_alloc_result *result, gp_error *error) {
    const gp_live_gpu *gpu = &request->gpu;
    gp_occupants occupants;
    if (!ask_nvml(gpu, context, monitor, &occupants, error)) {
        return;
    }
    result->obstacle = find_obstacle(request, &occupants, is_lock_stuck);
    bool may_have_neighbour = occupants.is_shared != GP_NO || is_lock_stuck;
    if (result->obstacle && may_have_neighbour && context->kind == GP_CONTEXT_NONE &&
        !predict_free_memory(gpu, &occupants, &result->free_before, error)) {
        return;
    }
    if (result->free_before >= 0) {
        estimate(request, result);
        return;
    }

    if (!get_context(context, &occupants, result)) {
        return;
    }
    if (result->obstacle == GP_GPU_MAY_BE_SHARED && occupants.memory.used < 0) {
        if (!gp_ask_occupants_of_cuda(gpu->index, &occupants, error)) {
            return;
        }
        result->obstacle = find_obstacle(request, &occupants, is_lock_stuck);
    }
    if (result->obstacle == GP_NO_OBSTACLE) {
        measure(request, monitor, result, error);
    } else if (gp_read_free_memory(&result->free_before, error)) {
        estimate(request, result);
    }
}

bool gp_max_alloc(const gp_max_alloc_request *request, const gp_monitor *monitor,
                  gp_max_alloc_result *result, gp_error *error) {
    *result = (gp_max_alloc_result){.refusal = GP_NO_ERROR(request->gpu.index),
                                    .free_before = GP_UNKNOWN,
                                    .free_during = GP_UNKNOWN};
    bool is_lock_stuck = false;
    if (!gp_lock_gpu(request->gpu.uuid, monitor, &is_lock_stuck, error)) {
        return false;
    }
    gp_context context;
    if (gp_context_enter(&context, request->gpu.index, error)) {
        measure_or_estimate(request, &context, is_lock_stuck, monitor, result, error);
    }
    bool ok = gp_context_leave(&context, error);
    gp_unlock_gpu();
    return ok;
}
