/* The test pattern, shared by the host and the kernels. */
#pragma once

#ifdef __CUDACC__
#define GP_SHARED_FUNCTION static __device__ inline
#else
#define GP_SHARED_FUNCTION static inline
#endif

typedef unsigned long long gp_word;

/* A different word for each index, so that two addresses that reach one cell are found out. Every
 * step can be undone, hence no two indices collide. */
GP_SHARED_FUNCTION gp_word gp_pattern_word(gp_word seed, gp_word index) {
    gp_word word = (index + seed) * 0x9e3779b97f4a7c15ULL;
    word = (word ^ word >> 32) * 0xd6e8feb86659fd93ULL;
    return word ^ word >> 32;
}

/* What a check of the pattern found. */
typedef struct {
    gp_word bad_words;
    gp_word first_bad; /* an index; all ones while there is none */
} gp_pattern_tally;
