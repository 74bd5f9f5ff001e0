/* Reads CUDA_VISIBLE_DEVICES as the driver does, an entry at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Why the list ends at an entry. GP_MASK_REPEATED also makes CUDA refuse the whole list. */
typedef enum {
    GP_MASK_GOOD,
    GP_MASK_EMPTY,
    GP_MASK_NEGATIVE,
    GP_MASK_JUNK,
    GP_MASK_TOO_LARGE,
    GP_MASK_UNKNOWN,
    GP_MASK_AMBIGUOUS,
    GP_MASK_MIXED,
    GP_MASK_REPEATED,
} gp_mask_fault;

/* What one entry selects. */
typedef struct {
    const char *uuid; /* NULL for an index; the entry itself if the machine's UUIDs are unknown */
    int64_t index;    /* the GPU's place in CUDA's order without the variable */
} gp_mask_choice;

typedef struct {
    int64_t gpu_count;        /* GP_UNKNOWN if it is not known */
    const char *const *uuids; /* NULL if they are not known; otherwise NULL follows the last */
    gp_mask_choice *chosen;   /* the caller gives room for every entry */
    size_t chosen_count;
} gp_mask;

/* Adds what the next entry selects to `chosen`, unless the list ends at it. */
gp_mask_fault gp_mask_take(gp_mask *mask, const char *entry);

/* The number that the driver reads at the start of an entry. Returns the text after it, which the
 * driver ignores, or NULL if there is no number. */
const char *gp_mask_number(const char *entry, int64_t *number);

bool gp_mask_is_blank(const char *text);
