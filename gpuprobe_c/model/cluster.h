/* How many thread-block clusters a GPU holds at once. The blocks of a cluster share one group of
 * SMs (a GPC), so the answer depends on the sizes of those groups, which no driver call reports. */
#pragma once

#include <stdint.h>

enum {
    GP_FIRST_CLUSTER_MAJOR = 9,
    GP_PORTABLE_CLUSTER = 8, /* more blocks than this need an opt-in */
    GP_MAX_CLUSTER = 16,
    GP_CLUSTER_BLOCKS_PER_SM = 8, /* an SM holds no more blocks of a launch with clusters */
};

/* The SMs in each group of this model of GPU, with 0 after the last. NULL if they are not known. */
const int *gp_sm_groups(const char *gpu_name, int64_t sm_count);

/* Without `groups` this is an upper bound: it takes all SMs to be one group. */
int64_t gp_active_clusters(const int *groups, int64_t sm_count, int blocks_per_sm,
                           int cluster_blocks);
