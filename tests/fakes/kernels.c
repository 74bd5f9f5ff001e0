/* The product's kernels, done naively on the CPU. Only tests/gpu runs the real ones. */
#include "cudart.h"
#include "model/pattern.h"

#include <string.h>

#define ARGUMENT(type, position) (*(type *)arguments[position])

static gp_pattern_tally tallies[FAKE_MAX_GPUS];

void *fake_pattern_tally(size_t *bytes) {
    *bytes = sizeof *tallies;
    return &tallies[fake_current()->gpu];
}

static void *local(void *memory, size_t bytes) {
    fake_require(!bytes || fake_owner(memory, bytes) == fake_current()->gpu,
                 "a kernel touches memory that is not its GPU's");
    return memory;
}

static void pattern_write(void **arguments) {
    gp_word end = ARGUMENT(gp_word, 2);
    gp_word *words = local(ARGUMENT(void *, 0), end * sizeof *words);
    /* A cell that is stuck at zero shows only where the pattern has a one. */
    gp_word stuck = (gp_word)fake_number(-1, "gpu%d.stuck_word", fake_current()->gpu);
    for (gp_word i = ARGUMENT(gp_word, 1); i < end; i++) {
        words[i] = i == stuck ? 0 : gp_pattern_word(ARGUMENT(gp_word, 3), i) ^ ARGUMENT(gp_word, 4);
    }
}

static void pattern_check(void **arguments) {
    gp_word end = ARGUMENT(gp_word, 2);
    const gp_word *words = local(ARGUMENT(void *, 0), end * sizeof *words);
    gp_pattern_tally *tally = &tallies[fake_current()->gpu];
    for (gp_word i = ARGUMENT(gp_word, 1); i < end; i++) {
        if (words[i] != (gp_pattern_word(ARGUMENT(gp_word, 3), i) ^ ARGUMENT(gp_word, 4))) {
            tally->bad_words++;
            tally->first_bad = i < tally->first_bad ? i : tally->first_bad;
        }
    }
}

const fake_kernel *fake_find_kernel(const char *name) {
    static const fake_kernel kernels[] = {
        {"pattern_write", pattern_write},
        {"pattern_check", pattern_check},
    };
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(kernels[i].name, name) == 0) {
            return &kernels[i];
        }
    }
    return NULL;
}
