#include "gpu/allocation.h"

#include "model/search.h"

#include <cuda_runtime_api.h>

typedef struct {
    int64_t reserve;
    const gp_monitor *monitor;
    gp_allocation *allocation;
    gp_error *error;
} search;

bool gp_free_memory(int64_t *free, gp_error *error) {
    size_t available = 0;
    size_t total = 0;
    bool ok = GP_CUDA(error, cudaMemGetInfo, &available, &total);
    *free = (int64_t)available;
    return ok;
}

bool gp_release(void **memory, gp_error *error) {
    void *block = *memory;
    *memory = NULL;
    return !block || GP_CUDA(error, cudaFree, block);
}

static gp_trial try_pages(void *subject, int64_t pages) {
    const search *state = subject;
    gp_allocation *allocation = state->allocation;
    if (!gp_release(&allocation->memory, state->error) ||
        !gp_keep_going(state->monitor, 0, state->error)) {
        return GP_ABANDON;
    }
    void *block = NULL;
    gp_error attempt = GP_NO_ERROR(-1);
    if (!GP_CUDA(&attempt, cudaMalloc, &block, (size_t)pages * GP_PAGE)) {
        if (attempt.code == cudaErrorMemoryAllocation) {
            return GP_TOO_LARGE;
        }
        gp_check(state->error, attempt.code, attempt.call);
        return GP_ABANDON;
    }
    allocation->memory = block;
    if (!gp_free_memory(&allocation->free_during, state->error)) {
        return GP_ABANDON;
    }
    /* Page tables take memory too, so a block can cost more than its size. */
    return allocation->free_during >= state->reserve ? GP_FITS : GP_TOO_LARGE;
}

bool gp_allocate_largest(int64_t limit, int64_t reserve, const gp_monitor *monitor,
                         gp_allocation *allocation, gp_error *error) {
    *allocation = (gp_allocation){0};
    if (!gp_free_memory(&allocation->free_before, error)) {
        return false;
    }
    /* Never above the free figure: under WSL2 more would succeed, by spilling into host memory. */
    int64_t ceiling = allocation->free_before - reserve;
    search state = {reserve, monitor, allocation, error};
    int64_t pages =
        gp_search_down((limit < ceiling ? limit : ceiling) / GP_PAGE, try_pages, &state);
    if (pages <= 0) {
        allocation->free_during = allocation->free_before;
        return gp_release(&allocation->memory, error) && pages == 0;
    }
    allocation->bytes = pages * GP_PAGE;
    return true;
}
