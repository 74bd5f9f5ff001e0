/* Which drivers can run a GPU, and what each major version of CUDA needs. */
#pragma once

typedef struct {
    unsigned first_id;
    int last_branch;    /* 0 while the newest drivers still have it */
    const char *module; /* "open" or "closed" if only that kernel module works, or else NULL */
} gp_driver_support;

const gp_driver_support *gp_find_driver_support(unsigned pci_id);

typedef struct {
    int major;
    int first_driver, first_jetpack;
    int oldest_sm; /* that its compiler can build for, such as 75 */
} gp_cuda_release;

/* NULL for a major version that is not in the table. */
const gp_cuda_release *gp_find_cuda_release(long major);
