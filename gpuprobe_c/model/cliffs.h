/* How the occupancy of a launch would change if the kernel used more or less. */
#pragma once

#include "model/launch.h"

/* A launch like the present one. With `blocks` at GP_UNKNOWN there is no such launch. */
typedef struct {
    int registers, barriers, block_size, blocks;
    int64_t shared; /* static plus dynamic, per block */
    double occupancy;
} gp_variant;

typedef struct {
    gp_variant leaner;       /* the least saving that fits more blocks of the same size */
    gp_variant resized;      /* the best block size, if it is better */
    gp_variant leaner_sized; /* the least saving of registers that pays at any block size */
    gp_variant heavier;      /* the fewest registers that lose a block */
} gp_cliffs;

gp_cliffs gp_find_cliffs(const gp_launch_request *request, const gp_launch *launch);

typedef enum { GP_OVER_BLOCK_SIZE, GP_OVER_REGISTERS, GP_OVER_SHARED, GP_AXIS_COUNT } gp_axis;

/* The occupancy for values above the previous step's `last`, up to this one's. */
typedef struct {
    int64_t last;
    double occupancy;
} gp_step;

enum { GP_MAX_STEPS = 128 };

/* Varies one input from its least to the device's most. Returns the number of steps. */
int gp_occupancy_curve(const gp_launch_request *request, const gp_launch *launch, gp_axis axis,
                       gp_step steps[GP_MAX_STEPS]);
