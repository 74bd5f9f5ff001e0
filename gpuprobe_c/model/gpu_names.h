/* Finds a GPU by what people call it: a name from the catalogue, or the start of a UUID. */
#pragma once

#include "model/catalogue.h"

enum { GP_NAME_SIZE = 256 }; /* no name that means a GPU is longer */

/* The row that `name` means, or NULL. Case and punctuation do not count, nor the order of words. */
const gp_known_gpu *gp_catalogue_find(const char *name);

/* Whether `uuid` starts with `prefix`, in any case. "GPU-" or "MIG-" alone starts none. */
bool gp_uuid_starts_with(const char *uuid, const char *prefix);

/* Not tolower(), which follows the locale. */
static inline char gp_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}
