/* A burn-in. Each load of each GPU runs in its own thread, until the time is up or the burn-in is
 * stopped. Now and then all loads pause together, so that the clocks and the power swing. */
#pragma once

#include "model/timeline.h"
#include "stress/burn_loads.h"

typedef struct gp_burn gp_burn;

/* What one GPU has done so far. */
typedef struct {
    gp_burn_results results;
    gp_error error;
    gp_timeline rates;     /* the rate of heater 0; has only `seconds` and `flops` */
    double seconds;        /* under load or in a pause, but not while suspended */
    double silent_seconds; /* the longest time for which a running load has made no progress */
    bool is_running;
    bool has_failed; /* a load has ended with an error or a wrong result */
} gp_burn_state;

/* `memory` has the bytes to test on each device. Returns NULL on failure. Each GPU exchanges data
 * with the next GPU in the list. */
gp_burn *gp_start_burn(const int *devices, const int64_t *memory, int count, gp_word seed,
                       double seconds, gp_run *run);

int gp_burning_gpus(const gp_burn *burn);
void gp_read_burn(gp_burn *burn, int position, gp_burn_state *state);

/* Asks the threads to end soon. Does not wait, since a GPU may hang. */
void gp_stop_burn(gp_burn *burn);

/* Stops the threads, waits for them and frees everything. */
void gp_end_burn(gp_burn *burn, gp_error *cleanup);
