/* Lets test_occupancy.py call NVIDIA's occupancy calculator, which is a header. */
#include <cuda_occupancy.h>

typedef struct {
    int major, minor, threads, registers, registers_per_block, shared, shared_optin, reserved;
    int kernel_registers, static_shared, dynamic_shared, barriers, carveout;
} question;

static _Thread_local size_t fixed_bytes, bytes_per_thread;

static size_t shared_for(int block_size) {
    return fixed_bytes + bytes_per_thread * (size_t)block_size;
}

/* Fills `answer` with the blocks per SM, the five limits, and the best block size up to `bound`. */
int ask(const question *q, int block_size, int per_thread, int bound, int answer[7]) {
    cudaOccDeviceProp device = {
        .computeMajor = q->major,
        .computeMinor = q->minor,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiprocessor = q->threads,
        .regsPerBlock = q->registers_per_block,
        .regsPerMultiprocessor = q->registers,
        .warpSize = 32,
        .sharedMemPerBlock = 49152,
        .sharedMemPerMultiprocessor = (size_t)q->shared,
        .numSms = 1,
        .sharedMemPerBlockOptin = (size_t)q->shared_optin,
        .reservedSharedMemPerBlock = (size_t)q->reserved,
    };
    cudaOccFuncAttributes kernel = {
        .maxThreadsPerBlock = bound,
        .numRegs = q->kernel_registers,
        .sharedSizeBytes = (size_t)q->static_shared,
        .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
        .maxDynamicSharedSizeBytes = (size_t)(q->shared_optin - q->static_shared),
        .numBlockBarriers = q->barriers,
    };
    cudaOccDeviceState state = {.carveoutConfig = q->carveout};
    cudaOccResult result = {0};
    int grid = 0;
    fixed_bytes = (size_t)q->dynamic_shared;
    bytes_per_thread = (size_t)per_thread;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block_size,
                                                shared_for(block_size))) {
        return 1;
    }
    answer[0] = result.activeBlocksPerMultiprocessor;
    answer[1] = result.blockLimitWarps;
    answer[2] = result.blockLimitBlocks;
    answer[3] = result.blockLimitRegs;
    answer[4] = result.blockLimitSharedMem;
    answer[5] = result.blockLimitBarriers;
    return cudaOccMaxPotentialOccupancyBlockSize(&grid, &answer[6], &device, &kernel, &state,
                                                 shared_for, 0);
}
