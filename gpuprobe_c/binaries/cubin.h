/* Reads the kernels of a cubin, and the resources that each kernel uses. */
#pragma once

#include "binaries/elf.h"
#include "model/target.h"

/* The bytes of shared memory that CUDA keeps for itself in each block. From sm_90 on, a linked
 * cubin counts them in a kernel's shared memory, so they are subtracted. */
enum { GP_RESERVED_SHARED = 1024 };

/* A figure that the file does not give is GP_UNKNOWN. */
typedef struct {
    gp_bytes name;
    int64_t registers, barriers, static_shared, stack, max_block_size, required_block_size;
    int64_t cluster[3];         /* all 0 unless the kernel fixes its cluster's shape */
    int64_t max_cluster_blocks; /* from the kernel's launch bounds */
    bool needs_cluster;         /* the kernel cannot be launched without clusters */
    bool grid_counts_clusters;  /* the grid is given in clusters, as with __block_size__ */
    bool uses_tensor_memory;
    bool uses_dynamic_shared; /* false does not rule it out: most cubins do not show it */
} gp_cubin_kernel;

typedef struct {
    gp_target target;
    bool relocatable;         /* not linked yet, so linking may still raise every figure */
    gp_cubin_kernel *kernels; /* the caller frees this array, even if reading failed */
    size_t count;
    int toolkit_major; /* of the CUDA that built the cubin, or 0 if the cubin does not say */
} gp_cubin;

extern const char gp_out_of_memory[]; /* a gp_problem that does not mean that the file is damaged */
extern const char gp_cubin_too_new[];

gp_problem gp_cubin_target(const gp_elf *elf, gp_target *target);

/* The kernels' names point into `file`. */
gp_problem gp_read_cubin(gp_file *source, gp_bytes file, gp_cubin *cubin);
