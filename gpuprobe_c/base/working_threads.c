#include "base/working_threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { STEP_MICROSECONDS = 10000, MOST_STEPS = 100 };

static atomic_int working_threads;
static atomic_flag has_worked = ATOMIC_FLAG_INIT;

static void reset_in_child(void) {
    working_threads = 0;
}

void gp_begin_work(void (*on_first_work)(void)) {
    if (on_first_work && !atomic_flag_test_and_set(&has_worked)) {
        (void)pthread_atfork(NULL, NULL, reset_in_child);
        on_first_work();
    }
    working_threads++;
}

void gp_end_work(void) {
    working_threads--;
}

void gp_wait_for_working_threads(void) {
    int steps = 0;
    while (working_threads > 0 && steps++ < MOST_STEPS) {
        (void)usleep(STEP_MICROSECONDS);
    }
    if (steps > 0) { /* CUDA also cleans up after a thread that ends */
        (void)usleep(STEP_MICROSECONDS);
    }
}
