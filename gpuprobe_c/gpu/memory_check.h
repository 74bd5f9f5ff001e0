/* Tests GPU memory with a pattern and then its inverse, so that every bit holds both values. */
#pragma once

#include "gpu/stress_run.h"

#include <stdint.h>

typedef struct {
    int64_t bytes; /* tested: less than was asked for, if no more was free */
    int64_t bad_words, first_bad_offset;
} gp_memory_verdict;

bool gp_test_memory(int index, int64_t bytes, bool inject, gp_memory_verdict *verdict, gp_run *run);
