#include "gpu/bench.h"

#include "gpu/allocation.h"
#include "gpu/kernels.h"
#include "kernels/shapes.h"

#define DEVICE_BYTES ((int64_t)2 << 30)
#define TRANSFER_BYTES ((int64_t)256 << 20)

enum {
    BYTES_PER_BLOCK = 16 * GP_BENCH_VECTORS * GP_BENCH_THREADS,
    FMA_BLOCKS_PER_SM = 192, /* whole waves, whether an SM holds 8, 12 or 16 of them */
    LAUNCHES = 200,
    TIMES_L2 = 4,
};

typedef struct {
    int device, peer, sm_count;
    gp_program program;
    cudaKernel_t kernel;
    cudaEvent_t events[GP_SAMPLES + 1];
    void *source, *target, *pinned; /* `target` is on the peer */
    size_t bytes, transfer_bytes;
} rig;

static const char *const kernel_names[GP_PEER_COPY + 1] = {
    [GP_WRITE] = "bench_write",
    [GP_READ] = "bench_read",
    [GP_FP32] = "bench_fma",
    [GP_LAUNCH] = "bench_nothing",
};

static bool launch(rig *bench, size_t blocks, unsigned threads, gp_error *error) {
    void *arguments[] = {(void *)&bench->source};
    return gp_program_launch(&bench->program, bench->kernel, (unsigned)blocks, threads, arguments,
                             error);
}

/* Queues one sample, and gives its amount of work, or 0 on failure. */
static double queue(rig *bench, gp_workload workload, gp_error *error) {
    cudaStream_t stream = bench->program.stream;
    size_t fma_blocks = (size_t)bench->sm_count * FMA_BLOCKS_PER_SM;
    double amount = (double)bench->transfer_bytes;
    switch (workload) {
    case GP_WRITE:
    case GP_READ:
        launch(bench, bench->bytes / BYTES_PER_BLOCK, GP_BENCH_THREADS, error);
        amount = (double)bench->bytes;
        break;
    case GP_COPY:
        GP_CUDA(error, cudaMemcpyAsync, bench->target, bench->source, bench->bytes,
                cudaMemcpyDeviceToDevice, stream);
        amount = 2 * (double)bench->bytes; /* read plus written */
        break;
    case GP_HOST_TO_DEVICE:
        GP_CUDA(error, cudaMemcpyAsync, bench->target, bench->pinned, bench->transfer_bytes,
                cudaMemcpyHostToDevice, stream);
        break;
    case GP_DEVICE_TO_HOST:
        GP_CUDA(error, cudaMemcpyAsync, bench->pinned, bench->source, bench->transfer_bytes,
                cudaMemcpyDeviceToHost, stream);
        break;
    case GP_PEER_COPY:
        GP_CUDA(error, cudaMemcpyPeerAsync, bench->target, bench->peer, bench->source,
                bench->device, bench->transfer_bytes, stream);
        break;
    case GP_FP32:
        launch(bench, fma_blocks, GP_BENCH_THREADS, error);
        amount = 2.0 * GP_BENCH_FMAS * GP_BENCH_THREADS * (double)fma_blocks;
        break;
    case GP_LAUNCH:
        for (int i = 0; i < LAUNCHES && error->code == 0; i++) {
            launch(bench, 1, 1, error);
        }
        amount = LAUNCHES;
        break;
    }
    return error->code ? 0 : amount;
}

/* The samples follow a warm-up and each other without a gap, so none waits for the host. */
static bool measure(rig *bench, gp_workload workload, gp_timing *timing, gp_error *error) {
    const char *name = kernel_names[workload];
    bool ok = !name || gp_program_kernel(&bench->program, name, &bench->kernel, error);
    for (int i = 0; ok && i <= GP_SAMPLES; i++) {
        timing->amount = queue(bench, workload, error);
        ok = timing->amount > 0 &&
             GP_CUDA(error, cudaEventRecord, bench->events[i], bench->program.stream);
    }
    ok = ok && GP_CUDA(error, cudaStreamSynchronize, bench->program.stream);
    for (int i = 0; ok && i < GP_SAMPLES; i++) {
        float milliseconds = 0;
        ok = GP_CUDA(error, cudaEventElapsedTime, &milliseconds, bench->events[i],
                     bench->events[i + 1]);
        timing->seconds[i] = milliseconds * 1e-3;
    }
    return ok;
}

/* A buffer takes a quarter of what is free at most, which leaves the GPU's other users half. */
static bool shrink_to_free(int device, int64_t *bytes, gp_error *error) {
    int64_t free = 0;
    if (!gp_use_device(device, error) || !gp_free_memory(&free, error)) {
        return false;
    }
    int64_t share = free / 4 / BYTES_PER_BLOCK * BYTES_PER_BLOCK;
    *bytes = share < *bytes ? share : *bytes;
    return *bytes > 0 || gp_check(error, cudaErrorMemoryAllocation, "cudaMalloc");
}

/* Leaves `source` full of non-zero data, and the rig's device current. */
static bool set_up(rig *bench, int64_t bytes, gp_error *error) {
    bool direct = false;
    if (!shrink_to_free(bench->device, &bytes, error) ||
        !shrink_to_free(bench->peer, &bytes, error)) {
        return false;
    }
    bench->bytes = (size_t)bytes;
    bench->transfer_bytes = (size_t)(bytes < TRANSFER_BYTES ? bytes : TRANSFER_BYTES);
    bool ok = GP_CUDA(error, cudaMalloc, &bench->target, bench->bytes) &&
              gp_connect(bench->device, bench->peer, &direct, error) &&
              GP_CUDA(error, cudaMalloc, &bench->source, bench->bytes) &&
              gp_program_open(&bench->program, gp_ptx_bench, error) &&
              gp_program_kernel(&bench->program, kernel_names[GP_WRITE], &bench->kernel, error) &&
              queue(bench, GP_WRITE, error) > 0;
    for (int i = 0; ok && i <= GP_SAMPLES; i++) {
        ok = GP_CUDA(error, cudaEventCreateWithFlags, &bench->events[i], cudaEventDefault);
    }
    return ok;
}

static void tear_down(rig *bench, gp_error *cleanup) {
    gp_program_close(&bench->program, cleanup);
    for (int i = 0; i <= GP_SAMPLES && bench->events[i]; i++) {
        GP_CUDA(cleanup, cudaEventDestroy, bench->events[i]);
    }
    if (bench->pinned) {
        GP_CUDA(cleanup, cudaFreeHost, bench->pinned);
    }
    gp_release(&bench->source, cleanup);
    gp_release(&bench->target, cleanup);
}

bool gp_bench_device(int index, gp_timing timings[GP_PEER_COPY], gp_run *run) {
    gp_error *error = &run->error;
    rig bench = {.device = index, .peer = index};
    int l2_bytes = 0;
    bool ok =
        set_up(&bench, DEVICE_BYTES, error) &&
        GP_CUDA(error, cudaDeviceGetAttribute, &l2_bytes, cudaDevAttrL2CacheSize, index) &&
        GP_CUDA(error, cudaDeviceGetAttribute, &bench.sm_count, cudaDevAttrMultiProcessorCount,
                index) &&
        GP_CUDA(error, cudaHostAlloc, &bench.pinned, bench.transfer_bytes, cudaHostAllocDefault) &&
        queue(&bench, GP_DEVICE_TO_HOST, error) > 0; /* so that no transfer is of zeros */
    for (int workload = 0; ok && workload < GP_PEER_COPY; workload++) {
        bool cached = workload <= GP_COPY && bench.bytes < (size_t)l2_bytes * TIMES_L2;
        timings[workload].amount = 0;
        ok = (cached || measure(&bench, (gp_workload)workload, &timings[workload], error)) &&
             gp_keep_going(&run->monitor, (workload + 1.0) / GP_PEER_COPY, error);
    }
    tear_down(&bench, &run->cleanup);
    return ok;
}

bool gp_bench_link(int from, int to, gp_timing *timing, gp_run *run) {
    rig bench = {.device = from, .peer = to};
    bool ok = set_up(&bench, TRANSFER_BYTES, &run->error) &&
              measure(&bench, GP_PEER_COPY, timing, &run->error);
    tear_down(&bench, &run->cleanup);
    return ok;
}
