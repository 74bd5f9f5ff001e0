/* What this process has on the GPUs, described as the gp_caller of nvml/occupants.h. Nothing
 * here starts CUDA or makes a context. */
#pragma once

#include "nvml/status.h"

#include <stdint.h>

/* Estimates the bytes of a new context, on the high side: 540 MiB on an H100, where the true figure
 * is 526. The driver must have started. */
bool gp_context_cost(int index, int64_t *bytes, gp_error *error);

/* Whether a context of this process would be a client of an MPS server. */
bool gp_uses_mps(int index, bool *uses_mps, gp_error *error);

bool gp_describe_caller(int index, bool has_context, gp_caller *caller, gp_error *error);

/* Lists the GPUs on which this process has a context. A GPU that does not answer is left out. */
void gp_list_own_contexts(gp_own_contexts *contexts);

/* Judges whether the GPU is shared from CUDA's figure of the memory in use, for when NVML cannot
 * tell. The thread's current context must be on this GPU. */
bool gp_ask_occupants_of_cuda(int index, gp_occupants *occupants, gp_error *error);
