/* Sizes as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads "4096", "1,024 bytes", "8e9", "8GiB", "8 GB", "512m" or "1.5G" as bytes, rounded down. A
 * bare letter is binary. False if the text is no size or the size does not fit in 63 bits. */
bool gp_parse_size(const char *text, int64_t *bytes);
