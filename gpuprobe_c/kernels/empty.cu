// A kernel to ask the driver about. It is never launched.
//
// Target: compute_50
extern "C" __global__ void empty() {
}
