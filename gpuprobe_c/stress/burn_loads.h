/* The three loads that a burn-in puts on a GPU: on its arithmetic units, its memory and its links.
 * A load runs in rounds, and the result of each round is checked. */
#pragma once

#include "stress/compute_check.h"
#include "stress/memory_check.h"

typedef enum { GP_UNITS_LOAD, GP_MEMORY_LOAD, GP_LINKS_LOAD, GP_LOAD_COUNT } gp_load;

/* A heater is a long matrix product that heats the GPU. Heater 0 is in the type that training would
 * use. Heaters 1 and 2 are in FP32 and FP64, in which faulty cards most often fail. */
enum { GP_HEATER_COUNT = 3 };

typedef struct {
    gp_number_type type;
    double operations, seconds; /* the seconds of its rounds, with their checks */
} gp_heat_total;

/* Each load writes only its own member, so the loads' threads need no lock for it. */
typedef struct {
    struct {
        gp_compute_verdict verdict;
        gp_heat_total heat[GP_HEATER_COUNT];
        int64_t rounds;
    } units;
    gp_memory_verdict memory;
    struct {
        int64_t bytes, bad_words_by_host, bad_words_by_peer;
    } links;
} gp_burn_results;

/* The resources of one GPU's loads. The caller sets the first three fields and zeroes the rest. */
typedef struct {
    int device, peer; /* `peer` equals `device` if there is no other GPU */
    gp_word seed;

    gp_unit_rig units;
    struct {
        const gp_product_kernel *kernel;
        gp_unit_launch launch;
    } heaters[GP_HEATER_COUNT];
    gp_unit_check check;
    gp_memory_rig memory;
    gp_tester link_tester;
    bool is_connected;
    size_t link_bytes;
    void *sent, *returned, *on_host, *on_peer;
    gp_burn_results results;
} gp_burn_rig;

/* Open the rigs of all GPUs before taking memory for any, since the memory test may take all that
 * is free. Whatever these two functions return, call gp_close_burn_rig(). */
bool gp_open_burn_rig(gp_burn_rig *rig, gp_run *run);
bool gp_take_burn_memory(gp_burn_rig *rig, int64_t bytes, gp_run *run);
void gp_close_burn_rig(gp_burn_rig *rig, gp_error *cleanup);

/* Runs one round on the current device. Returns false after an error or a wrong result. Different
 * loads of a rig may run in different threads at once. */
bool gp_burn_round(gp_burn_rig *rig, gp_load load, gp_run *run);

void gp_copy_load_results(gp_load load, const gp_burn_results *from, gp_burn_results *to);
