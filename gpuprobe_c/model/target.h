/* What GPU code was built for, such as sm_90a or compute_75, and which GPUs and drivers run it. */
#pragma once

#include <stdbool.h>

typedef struct {
    int sm;      /* 90 for sm_90 and for compute_90 */
    char suffix; /* 'a' for one architecture alone, 'f' for its family, or 0 */
} gp_target;

typedef struct {
    int major, minor;
} gp_version;

/* Reads "sm_86", "compute_90a" or "8.6", in lower case. False for any other text. */
bool gp_parse_target(const char *text, gp_target *target);

/* Whether a GPU with the compute capability `gpu_sm` can run a cubin or PTX for `target`. */
bool gp_target_fits(gp_target target, bool is_ptx, int gpu_sm);

/* Whether NVIDIA promises that a cubin that fits really runs. Between a Tegra and any other GPU it
 * does not, and such a cubin works in some programs and fails in others. */
bool gp_cubin_is_promised(gp_target target, int gpu_sm);

/* Of the targets that fit a GPU, the driver takes the one with the highest rank. */
int gp_target_rank(gp_target target);

/* The CUDA version of the oldest driver that loads an image. `ptx` is the version of its language,
 * and `toolkit_major` the CUDA that built a cubin; what does not apply or is not known is zero. */
gp_version gp_oldest_driver(gp_version ptx, int toolkit_major, bool is_zstd);
