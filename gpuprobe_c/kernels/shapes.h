/* How the kernels divide their work, which their launches must match. */
#pragma once

enum {
    GP_LIFE_THREADS = 128,
    GP_LIFE_ROWS = 6, /* a thread computes 128 cells in each of this many rows */
    GP_BENCH_THREADS = 128,
    GP_BENCH_VECTORS = 2,   /* of 16 bytes, that a thread reads or writes */
    GP_BENCH_FMAS = 1 << 15 /* that a thread does */
};
