#include "gpu/memory_check.h"

#include "gpu/allocation.h"
#include "gpu/pattern_tester.h"

enum { MAX_BLOCKS = 64 }; /* free memory may come in pieces */

typedef struct {
    gp_tester tester;
    gp_pattern blocks[MAX_BLOCKS];
    int count;
} test;

static bool take_memory(test *state, int64_t wanted, gp_memory_verdict *verdict, gp_run *run) {
    while (state->count < MAX_BLOCKS && verdict->bytes < wanted) {
        int64_t missing = wanted - verdict->bytes;
        int64_t limit = missing > INT64_MAX - GP_PAGE ? missing : missing + GP_PAGE - 1;
        gp_allocation block;
        if (!gp_allocate_largest(limit, 0, &run->monitor, &block, &run->error)) {
            return false;
        }
        if (!block.memory) {
            break;
        }
        int64_t bytes = block.bytes < missing ? block.bytes : (missing + 7) / 8 * 8;
        state->blocks[state->count++] = (gp_pattern){block.memory, bytes, gp_fresh_seed(), false};
        verdict->bytes += bytes;
    }
    return state->count > 0 || gp_check(&run->error, GP_CUDA_OUT_OF_MEMORY, "cudaMalloc");
}

/* Everything is written before anything is read, so that one block cannot hide inside another. */
static bool one_pass(test *state, bool inverted, bool inject, gp_memory_verdict *verdict,
                     gp_run *run) {
    for (int i = 0; i < state->count; i++) {
        state->blocks[i].inverted = inverted;
        if (!gp_pattern_write(&state->tester, &state->blocks[i], &run->monitor, &run->error)) {
            return false;
        }
    }
    const gp_pattern *first = state->blocks;
    if (inject && !gp_flip_bit((char *)first->memory + first->bytes / 2, &run->error)) {
        return false;
    }
    int64_t offset = 0;
    for (int i = 0; i < state->count; offset += state->blocks[i++].bytes) {
        gp_pattern_tally tally;
        if (!gp_pattern_check(&state->tester, &state->blocks[i], &run->monitor, &tally,
                              &run->error)) {
            return false;
        }
        if (tally.bad_words && verdict->bad_words == 0) {
            verdict->first_bad_offset = offset + (int64_t)(tally.first_bad * sizeof(gp_word));
        }
        verdict->bad_words += (int64_t)tally.bad_words;
    }
    return true;
}

bool gp_test_memory(int index, int64_t bytes, bool inject, gp_memory_verdict *verdict,
                    gp_run *run) {
    test state = {0};
    *verdict = (gp_memory_verdict){.first_bad_offset = -1};
    /* After a failed first pass the second would only count the same words again. */
    bool ok = gp_use_device(index, &run->error) && gp_tester_open(&state.tester, &run->error) &&
              take_memory(&state, bytes, verdict, run) &&
              one_pass(&state, false, inject, verdict, run) &&
              (verdict->bad_words || one_pass(&state, true, false, verdict, run));
    for (int i = 0; i < state.count; i++) {
        gp_release(&state.blocks[i].memory, &run->cleanup);
    }
    gp_tester_close(&state.tester, &run->cleanup);
    return ok;
}
