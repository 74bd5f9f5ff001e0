#include "gpu/turn.h"

#include <pthread.h>
#include <time.h>

enum { NANOSECONDS_PER_SECOND = 1000000000, POLL_NANOSECONDS = 50000000 };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handled = PTHREAD_ONCE_INIT;
static _Thread_local bool is_ours;

static void reset_turn(void) {
    (void)pthread_mutex_init(&turn, NULL);
}

static void handle_fork(void) {
    (void)pthread_atfork(NULL, NULL, reset_turn);
}

bool gp_take_turn(const gp_monitor *monitor, gp_error *error) {
    /* The monitor runs Python's signal handlers, and one of them may have called us again. */
    if (is_ours) {
        return gp_check(error, GP_REENTERED, "");
    }
    (void)pthread_once(&fork_handled, handle_fork);
    do {
        struct timespec until;
        (void)clock_gettime(CLOCK_REALTIME, &until);
        long nanoseconds = until.tv_nsec + POLL_NANOSECONDS;
        until.tv_sec += nanoseconds / NANOSECONDS_PER_SECOND;
        until.tv_nsec = nanoseconds % NANOSECONDS_PER_SECOND;
        is_ours = pthread_mutex_timedlock(&turn, &until) == 0;
    } while (!is_ours && gp_keep_going(monitor, 0, error));
    return is_ours;
}

void gp_end_turn(void) {
    is_ours = false;
    (void)pthread_mutex_unlock(&turn);
}
