/* Fills GPU memory with an address-dependent pattern, and checks it on the GPU. */
#pragma once

#include "gpu/kernels.h"
#include "model/pattern.h"

#include <stdint.h>

typedef struct {
    void *memory;
    int64_t bytes; /* a multiple of 8 */
    gp_word seed;
    bool inverted;
} gp_pattern;

/* Opens the program and has the driver load its kernels now, while there is still memory. */
bool gp_pattern_open(gp_program *program, gp_error *error);

/* Both wait for the GPU. */
bool gp_pattern_write(const gp_program *program, const gp_pattern *pattern,
                      const gp_monitor *monitor, gp_error *error);
bool gp_pattern_check(const gp_program *program, const gp_pattern *pattern,
                      const gp_monitor *monitor, gp_pattern_tally *tally, gp_error *error);

/* A seed that no earlier pattern in any process is likely to have had. */
gp_word gp_fresh_seed(void);
