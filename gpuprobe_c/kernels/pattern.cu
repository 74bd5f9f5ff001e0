// Writes and checks the test pattern over words `first` to `end`. `flip` is XORed into every word.
#include "model/pattern.h"

extern "C" {

__device__ gp_pattern_tally pattern_tally;

static __device__ gp_word thread_index() {
    return (gp_word)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ gp_word thread_count() {
    return (gp_word)gridDim.x * blockDim.x;
}

__global__ void pattern_write(gp_word *words, gp_word first, gp_word end, gp_word seed,
                              gp_word flip) {
    for (gp_word i = first + thread_index(); i < end; i += thread_count()) {
        words[i] = gp_pattern_word(seed, i) ^ flip;
    }
}

__global__ void pattern_check(const gp_word *words, gp_word first, gp_word end, gp_word seed,
                              gp_word flip) {
    gp_word bad = 0;
    gp_word first_bad = ~0ULL;
    for (gp_word i = first + thread_index(); i < end; i += thread_count()) {
        if (words[i] != (gp_pattern_word(seed, i) ^ flip)) {
            bad++;
            first_bad = min(first_bad, i);
        }
    }
    if (bad) {
        atomicAdd(&pattern_tally.bad_words, bad);
        atomicMin(&pattern_tally.first_bad, first_bad);
    }
}
}
