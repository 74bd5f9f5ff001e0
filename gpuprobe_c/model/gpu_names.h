/* Finds a GPU by what people call it: a name from the catalogue, or the start of a UUID. */
#pragma once

#include "model/catalogue.h"

#include <string.h>

enum { GP_NAME_SIZE = 256 }; /* no name that means a GPU is longer */

/* Describes the card or MIG slice that `name` means, if there is one. `name` is in lower case.
 * Punctuation does not count, nor the order of words. */
bool gp_device_from_name(const char *name, gp_device *device);

/* The row of a live GPU, or of the card that it is a slice of. NULL unless its name, architecture,
 * SMs and clock all fit. */
const gp_known_gpu *gp_place_device(const gp_device *device);

/* Whether the GPU that NVML calls so shares the host's memory. NVML has no call for that. */
bool gp_name_is_integrated(const char *name);

/* Keeps only the letters and digits, in lower case. */
void gp_run_together(const char *name, char joined[GP_NAME_SIZE]);

static inline bool gp_has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether `uuid` starts with `prefix`, in any case. "GPU-" or "MIG-" alone starts none. */
bool gp_uuid_starts_with(const char *uuid, const char *prefix);

/* Not tolower(), which follows the locale. */
static inline char gp_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}
