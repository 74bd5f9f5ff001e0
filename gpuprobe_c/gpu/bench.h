/* Times transfers and kernels with CUDA events. */
#pragma once

#include "gpu/stress.h"

#include <stdint.h>

enum { GP_SAMPLES = 9 };

typedef enum {
    GP_WRITE,
    GP_READ,
    GP_COPY,
    GP_HOST_TO_DEVICE,
    GP_DEVICE_TO_HOST,
    GP_FP32,
    GP_LAUNCH,
    GP_PEER_COPY,
} gp_workload;

typedef struct {
    double amount; /* the bytes, operations or launches in one sample; 0 if not measured */
    double seconds[GP_SAMPLES];
} gp_timing;

/* Every workload before GP_PEER_COPY. Those that test the GPU's memory are left out if the free
 * memory is too little to get past the L2 cache. */
bool gp_bench_device(int index, gp_timing timings[GP_PEER_COPY], gp_run *run);

bool gp_bench_link(int from, int to, gp_timing *timing, gp_run *run);
