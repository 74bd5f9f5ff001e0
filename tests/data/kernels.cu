/* Kernels whose needs differ in every figure that gpuprobe reads. The tests compile them. */
// Target: compute_50

__device__ __noinline__ float pick(const float *data, int index) {
    float copy[40];
    for (int i = 0; i < 40; i++) {
        copy[i] = data[i];
    }
    return copy[index];
}

extern "C" __global__ void plain(float *data) {
    data[threadIdx.x] *= 2;
}

extern "C" __global__ void barriers(float *data) {
    asm volatile("bar.sync 5;" ::: "memory");
    data[threadIdx.x] = 0;
}

/* Its bounds leave it 32 registers on a GPU of 2,048 threads an SM, and it needs more. */
extern "C" __global__ void __launch_bounds__(1024, 2) spills(float *data, int rounds) {
    float live[48];
#pragma unroll
    for (int i = 0; i < 48; i++) {
        live[i] = data[threadIdx.x + i];
    }
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 48; i++) {
            live[i] = live[i] * live[(i + 1) % 48] + round;
        }
    }
#pragma unroll
    for (int i = 0; i < 48; i++) {
        data[threadIdx.x + i] = live[i];
    }
}

namespace demo {

template <int N> __global__ void __launch_bounds__(192) tile(float *data, int index) {
    __shared__ float shared[N];
    shared[threadIdx.x] = data[0];
    __syncthreads();
    data[1] = shared[index] + pick(data, index);
}

template __global__ void tile<200>(float *, int);
template __global__ void tile<1000>(float *, int);

} // namespace demo
