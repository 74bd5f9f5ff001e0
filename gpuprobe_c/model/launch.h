/* Turns a kernel's needs into a launch, or into the reason why there is none. */
#pragma once

#include "model/occupancy.h"

/* What a GPU allows a launch. */
typedef struct {
    gp_sm sm;
    int64_t sm_count; /* or GP_UNKNOWN */
    int max_block_dim[3], max_grid_size;
} gp_launch_limits;

typedef struct {
    gp_launch_limits gpu;
    gp_usage usage;
    int block_dim[3];   /* all 0 to have the best size picked */
    int max_block_size; /* the user's bound or the kernel's, or GP_UNLIMITED */
    int64_t elements;   /* or GP_UNKNOWN */
} gp_launch_request;

typedef struct {
    int block_size, blocks_per_sm, max_launchable_block_size;
    int limits[GP_LIMIT_COUNT];
    int64_t dynamic_shared, max_dynamic_shared;
    int64_t min_grid_size, grid_size; /* or GP_UNKNOWN */
    double occupancy;
    bool needs_opt_in;
    char refusal[320]; /* the limit that was passed, and the nearest value that works */
} gp_launch;

/* False, with `refusal` set, if the launch cannot run. */
bool gp_plan_launch(const gp_launch_request *request, gp_launch *launch);
