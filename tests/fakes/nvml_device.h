/* What the files of the fake NVML share. */
#pragma once

#include "process.h"

#include <nvml.h>

struct nvmlDevice_st {
    int gpu;
};

#define NVML_CALL(gpu)                                                                             \
    do {                                                                                           \
        if (fake_add("held", "nvml", 0) == 0) {                                                    \
            return NVML_ERROR_UNINITIALIZED;                                                       \
        }                                                                                          \
        FAKE_CALL(gpu);                                                                            \
    } while (0)
