/* Launches the kernels that exercise the arithmetic units, with one block on each SM at a time, and
 * fetches each block's result. */
#pragma once

#include "cuda/program.h"
#include "stress/operands.h"
#include "stress/product_kernels.h"

enum { GP_MOST_WAVES = 8 };

/* One launch of a kernel, with its inputs. */
typedef struct {
    const gp_code *code;
    const char *kernel;
    gp_unit_job job; /* gp_start_unit_launch() fills in the job's pointers */
    int waves;       /* blocks for each SM */
    gp_operands operands;
} gp_unit_launch;

typedef struct {
    gp_operands operands;
    gp_block_result results[];
} gp_unit_memory;

/* The programs, events and buffers that the launches on one GPU share. */
typedef struct {
    int device, sm_count, shared_bytes;
    int sm, features; /* the compute capability, as 86, and the features: they choose the kernels */
    gp_program scalar, tensor, fp8; /* `fp8` only where it is not part of `tensor` */
    cudaStream_t stream;            /* of the latest launch */
    cudaEvent_t began, ended;
    gp_unit_memory *host; /* pinned */
    void *on_gpu;         /* the GPU's copy of `host` */
} gp_unit_rig;

/* Makes the device current. A non-zero `as_sm` selects the kernels of that older generation,
 * which is how tests/gpu runs them on one card.
 * Whatever this returns, call gp_close_unit_rig(). */
bool gp_open_unit_rig(gp_unit_rig *rig, int index, int as_sm, gp_error *error);
void gp_close_unit_rig(gp_unit_rig *rig, gp_error *cleanup);

/* Describes a launch that multiplies fresh operands once. */
void gp_prepare_product(const gp_product_kernel *kernel, gp_operand_kind kind, gp_word seed,
                        gp_unit_launch *launch);

/* Times a short run, and sets the number of passes so that the launch takes about `seconds`. */
bool gp_lengthen_unit_launch(gp_unit_rig *rig, gp_unit_launch *launch, double seconds,
                             gp_error *error);

/* Only one launch may run at a time. Once it has finished, `rig->host` holds the results. */
bool gp_start_unit_launch(gp_unit_rig *rig, const gp_unit_launch *launch, gp_error *error);
bool gp_finish_unit_launch(gp_unit_rig *rig, double *seconds, gp_error *error);

double gp_unit_launch_operations(const gp_unit_rig *rig, const gp_product_kernel *kernel,
                                 const gp_unit_launch *launch);
