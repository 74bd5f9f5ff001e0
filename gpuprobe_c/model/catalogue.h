/* GPUs that can be described without being present. */
#pragma once

#include "model/device.h"

#include <stdbool.h>

typedef struct {
    const char *name;
    const char *model;   /* the part that a request must contain: "2080ti" is not a "2080" */
    const char *aliases; /* further words that a request may use */
    int major, minor, sm_count;
    int64_t memory, l2_cache;
    int clock_mhz, memory_clock_mhz, bus_width_bits;
    int64_t bytes_per_second; /* given only where clock and width do not yield it */
    bool integrated;
} gp_known_gpu;

extern const gp_known_gpu gp_catalogue[];
extern const size_t gp_catalogue_count;

void gp_device_from_catalogue(const gp_known_gpu *gpu, gp_device *device);
