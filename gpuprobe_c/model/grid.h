/* Plans the clusters and the grid of a launch whose block has been planned. */
#pragma once

#include "model/launch.h"

/* Both are false, with `refusal` set, if the launch cannot run. */

/* Sets `cluster_blocks`. */
bool gp_accept_cluster(const gp_launch_request *request, gp_launch *launch);

/* `active_clusters` is the driver's answer, or GP_UNKNOWN to have it worked out. */
bool gp_plan_grid(const gp_launch_request *request, int64_t active_clusters, gp_launch *launch);
