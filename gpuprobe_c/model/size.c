#include "model/size.h"

#include <string.h>

__extension__ typedef unsigned __int128 wide;

enum { MAX_DIGITS = 22 }; /* 10^22 times the largest unit still fits in `wide` */

/* Not tolower(), which follows the locale. */
static int lower(int letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The bytes in the unit that makes up the rest of the text, or 0 if it is no unit. */
static uint64_t read_unit(const char *text) {
    static const char prefixes[] = "kmgtp";
    const char *prefix = *text ? strchr(prefixes, lower(*text)) : NULL;
    uint64_t unit = 1;
    if (prefix) {
        text++;
        uint64_t base = lower(*text) == 'b' ? 1000 : 1024;
        text += lower(*text) == 'i';
        for (const char *step = prefixes; step <= prefix; step++) {
            unit *= base;
        }
    }
    text += lower(*text) == 'b';
    return *skip_spaces(text) ? 0 : unit;
}

bool gp_parse_size(const char *text, int64_t *bytes) {
    wide mantissa = 0;
    wide divisor = 1;
    int digits = 0;
    bool fraction = false;
    for (text = skip_spaces(text); digits <= MAX_DIGITS; text++) {
        if (*text >= '0' && *text <= '9') {
            mantissa = mantissa * 10 + (unsigned)(*text - '0');
            divisor *= fraction ? 10 : 1;
            digits++;
        } else if (*text == '.' && !fraction) {
            fraction = true;
        } else {
            break;
        }
    }
    uint64_t unit = read_unit(skip_spaces(text));
    if (digits == 0 || digits > MAX_DIGITS || unit == 0) {
        return false;
    }
    /* "1.5" is more likely a forgotten unit than one byte. */
    if ((unit == 1 && mantissa % divisor) || mantissa * unit / divisor > INT64_MAX) {
        return false;
    }
    *bytes = (int64_t)(mantissa * unit / divisor);
    return true;
}
