/* What each compute capability allows, and the rules by which an SM hands out its resources. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Marks a figure that nobody has published or that the driver does not give. */
#define GP_UNKNOWN (-1)

typedef struct {
    int major, minor;
    const char *name; /* NULL where unknown */
    int cores_per_sm;
    int threads_per_sm, blocks_per_sm;
    int registers_per_sm, registers_per_block;
    int shared_per_sm, shared_per_block_optin, reserved_shared; /* bytes */
    int shared_unit;     /* bytes; GP_UNKNOWN where the allocation rules are unpublished */
    int sub_partitions;  /* each has its own share of the register file */
    int least_carveout;  /* bytes; GP_UNKNOWN where shared memory has a fixed size */
    int barriers_per_sm; /* 0 where barriers never limit occupancy */
} gp_arch;

extern const gp_arch gp_archs[];
extern const size_t gp_arch_count;

/* NULL for a compute capability that is not in the table. */
const gp_arch *gp_arch_find(int major, int minor);
