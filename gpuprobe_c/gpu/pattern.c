#include "gpu/pattern.h"

#include <time.h>

enum {
    THREADS = 256,
    WORDS_PER_BLOCK = 8 * THREADS,
    /* 2 GiB a launch: short enough for Ctrl-C and for a display's watchdog on the slowest GPU. */
    WORDS_PER_LAUNCH = 1 << 28,
};

static bool run(const gp_program *program, const char *kernel, const gp_pattern *pattern,
                gp_word first, gp_word end, gp_error *error) {
    void *memory = pattern->memory;
    gp_word seed = pattern->seed;
    gp_word flip = pattern->inverted ? ~0ULL : 0;
    void *arguments[] = {(void *)&memory, &first, &end, &seed, &flip};
    unsigned blocks = (unsigned)((end - first) / WORDS_PER_BLOCK + 1);
    cudaKernel_t handle = NULL;
    return gp_program_kernel(program, kernel, &handle, error) &&
           gp_program_launch(program, handle, blocks, THREADS, arguments, error) &&
           GP_CUDA(error, cudaStreamSynchronize, program->stream);
}

static bool sweep(const gp_program *program, const char *kernel, const gp_pattern *pattern,
                  const gp_monitor *monitor, gp_error *error) {
    gp_word words = (gp_word)pattern->bytes / sizeof(gp_word);
    for (gp_word first = 0; first < words; first += WORDS_PER_LAUNCH) {
        gp_word end = words - first < WORDS_PER_LAUNCH ? words : first + WORDS_PER_LAUNCH;
        if (!run(program, kernel, pattern, first, end, error) ||
            !gp_keep_going(monitor, (double)end / (double)words, error)) {
            return false;
        }
    }
    return true;
}

bool gp_pattern_open(gp_program *program, gp_error *error) {
    gp_pattern nothing = {0};
    return gp_program_open(program, gp_ptx_pattern, error) &&
           run(program, "pattern_write", &nothing, 0, 0, error) &&
           run(program, "pattern_check", &nothing, 0, 0, error);
}

bool gp_pattern_write(const gp_program *program, const gp_pattern *pattern,
                      const gp_monitor *monitor, gp_error *error) {
    return sweep(program, "pattern_write", pattern, monitor, error);
}

bool gp_pattern_check(const gp_program *program, const gp_pattern *pattern,
                      const gp_monitor *monitor, gp_pattern_tally *tally, gp_error *error) {
    void *on_gpu = NULL;
    size_t size = 0;
    *tally = (gp_pattern_tally){.first_bad = ~0ULL};
    return GP_CUDA(error, cudaLibraryGetGlobal, &on_gpu, &size, program->library,
                   "pattern_tally") &&
           GP_CUDA(error, cudaMemcpyAsync, on_gpu, tally, sizeof *tally, cudaMemcpyHostToDevice,
                   program->stream) &&
           sweep(program, "pattern_check", pattern, monitor, error) &&
           GP_CUDA(error, cudaMemcpyAsync, tally, on_gpu, sizeof *tally, cudaMemcpyDeviceToHost,
                   program->stream) &&
           GP_CUDA(error, cudaStreamSynchronize, program->stream);
}

gp_word gp_fresh_seed(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return gp_pattern_word((gp_word)now.tv_sec << 32, (gp_word)now.tv_nsec);
}
