/* The description of a fake machine, and the faults planted in it. Shared by all the fakes.
 *
 * It is a set of `key=value` lines in the file that FAKE_MACHINE names. See machine.py. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FAKE_FORMAT(position) __attribute__((format(printf, position, (position) + 1)))

enum { FAKE_MAX_GPUS = 16 };

/* The key is a printf format. The text is NULL if the key is absent. */
FAKE_FORMAT(1) const char *fake_text(const char *key, ...);
FAKE_FORMAT(2) int64_t fake_number(int64_t fallback, const char *key, ...);
void fake_set(const char *key, const char *value);

/* Every fake function starts here, and returns at once whatever is not 0. `gpu` may be -1. */
int fake_call(const char *name, int gpu);

#define FAKE_CALL(gpu)                                                                             \
    do {                                                                                           \
        int planted = fake_call(__func__, gpu);                                                    \
        if (planted) {                                                                             \
            return planted;                                                                        \
        }                                                                                          \
    } while (0)

/* Changes a counter, such as "calls" of a function, and gives it. Tests read one by adding 0. */
int64_t fake_add(const char *group, const char *name, int change);

/* Counts a resource in or out, so that tests can ask what is still held. */
void fake_hold(const char *kind, int change);

/* Aborts the process: the product has broken a rule of the documentation. */
void fake_require(bool condition, const char *rule);

/* One recursive lock guards all state of all fakes. */
void fake_lock(void);
void fake_unlock(void);
