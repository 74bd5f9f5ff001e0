#include "model/launch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 3))) static bool refuse(gp_launch *launch, const char *format,
                                                         ...) {
    va_list values;
    va_start(values, format);
    (void)vsnprintf(launch->refusal, sizeof launch->refusal, format, values);
    va_end(values);
    return false;
}

static bool refuse_shared(const gp_launch_request *request, int size, gp_launch *launch) {
    const gp_usage *usage = &request->usage;
    int64_t budget = gp_shared_budget(&request->gpu.sm, 1);
    int64_t needed = usage->static_shared + gp_dynamic_shared(usage, size);
    const char *argument = "dynamic_shared_memory";
    int64_t nearest = budget - usage->static_shared - usage->shared_per_thread * size;
    if (launch->max_launchable_block_size > 0) {
        argument = "block_size";
        nearest = launch->max_launchable_block_size;
    } else if (usage->static_shared > budget) {
        argument = "static_shared_memory";
        nearest = budget;
    } else if (nearest < 0) {
        argument = "shared_memory_per_thread";
        nearest = (budget - usage->static_shared) / size;
    }
    return refuse(launch,
                  "a block needs %" PRId64 " bytes of shared memory and the limit is %" PRId64
                  ": use a %s of at most %" PRId64,
                  needed, budget, argument, nearest);
}

static bool refuse_registers(const gp_launch_request *request, int size, gp_launch *launch) {
    int fewer = request->usage.registers;
    while (fewer > 0 && gp_largest_block_for_registers(&request->gpu.sm, fewer) < size) {
        fewer--;
    }
    return refuse(launch,
                  "%d threads with %d registers each do not fit in the %d registers of a block: "
                  "use a block_size of at most %d, or at most %d registers",
                  size, request->usage.registers, request->gpu.sm.registers_per_block,
                  launch->max_launchable_block_size, fewer);
}

/* Sets the block size to the one that the user asked for, if it can be launched. */
static bool accept_block(const gp_launch_request *request, gp_launch *launch) {
    const int *dim = request->block_dim;
    int largest = launch->max_launchable_block_size;
    double threads = (double)dim[0] * dim[1] * dim[2]; /* the product may pass 64 bits */
    if (threads > request->gpu.sm.threads_per_block) {
        return refuse(launch,
                      "a block of %.0f threads is over the limit of %d threads per block: "
                      "use a block_size of at most %d",
                      threads, request->gpu.sm.threads_per_block, largest);
    }
    for (int axis = 0; axis < 3; axis++) {
        if (dim[axis] > request->gpu.max_block_dim[axis]) {
            return refuse(launch, "block_size is %d along %c, where the limit is %d", dim[axis],
                          'x' + axis, request->gpu.max_block_dim[axis]);
        }
    }
    int size = launch->block_size = (int)threads;
    if (size > gp_largest_block_for_registers(&request->gpu.sm, request->usage.registers)) {
        return refuse_registers(request, size, launch);
    }
    if (size > request->max_block_size) {
        return refuse(launch,
                      "a block of %d threads is over max_block_size or the kernel's launch bounds "
                      "(%d): use a block_size of at most %d",
                      size, request->max_block_size, largest);
    }
    return size <= largest || refuse_shared(request, size, launch);
}

static bool size_grid(const gp_launch_request *request, gp_launch *launch) {
    launch->min_grid_size = request->gpu.sm_count == GP_UNKNOWN
                                ? GP_UNKNOWN
                                : request->gpu.sm_count * launch->blocks_per_sm;
    launch->grid_size = GP_UNKNOWN;
    if (request->elements == GP_UNKNOWN) {
        return true;
    }
    launch->grid_size =
        request->elements / launch->block_size + (request->elements % launch->block_size != 0);
    return launch->grid_size <= request->gpu.max_grid_size ||
           refuse(launch,
                  "%" PRId64 " elements need %" PRId64 " blocks and the grid limit is %d: "
                  "cover at most %" PRId64 " elements a launch, or use a grid-stride loop",
                  request->elements, launch->grid_size, request->gpu.max_grid_size,
                  (int64_t)request->gpu.max_grid_size * launch->block_size);
}

bool gp_plan_launch(const gp_launch_request *request, gp_launch *launch) {
    const gp_sm *sm = &request->gpu.sm;
    const gp_usage *usage = &request->usage;
    launch->max_launchable_block_size = gp_largest_block(sm, usage, request->max_block_size);
    if (launch->max_launchable_block_size == 0) {
        return refuse_shared(request, 1, launch);
    }
    if (request->block_dim[0] == 0) {
        launch->block_size = gp_best_block(sm, usage, request->max_block_size);
    } else if (!accept_block(request, launch)) {
        return false;
    }

    int blocks = gp_blocks_per_sm(sm, usage, launch->block_size, launch->limits);
    if (blocks == 0) { /* only with limits that no real device reports */
        return refuse(launch, "the device's limits leave no room for one block");
    }
    launch->blocks_per_sm = blocks;
    launch->occupancy = gp_occupancy(sm, launch->block_size, blocks);
    launch->dynamic_shared = gp_dynamic_shared(usage, launch->block_size);
    launch->max_dynamic_shared = gp_shared_budget(sm, blocks) - usage->static_shared;
    launch->needs_opt_in = usage->static_shared + launch->dynamic_shared > sm->shared_per_block;
    return size_grid(request, launch);
}
