#include "model/gpu_names.h"

#include <stdio.h>
#include <string.h>

enum { MOST_WORDS = 32 }; /* the bits of an unsigned */

typedef struct {
    char text[GP_NAME_SIZE];
    const char *items[MOST_WORDS];
    int count;
} words;

static bool is_in_word(char letter) {
    return (letter >= '0' && letter <= '9') || (gp_lower(letter) >= 'a' && gp_lower(letter) <= 'z');
}

/* Keeps only the letters and digits, in lower case. */
static void run_together(const char *name, char joined[GP_NAME_SIZE]) {
    size_t length = 0;
    for (; *name && length < GP_NAME_SIZE - 1; name++) {
        if (is_in_word(*name)) {
            joined[length++] = gp_lower(*name);
        }
    }
    joined[length] = '\0';
}

static void add_once(words *list, const char *word) {
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], word) == 0) {
            return;
        }
    }
    if (list->count < MOST_WORDS) {
        list->items[list->count++] = word;
    }
}

/* Lists every word by which the GPU may be called. */
static void list_words(const gp_known_gpu *gpu, words *list) {
    (void)snprintf(list->text, sizeof list->text, "nvidia tesla %s %s", gpu->aliases, gpu->name);
    for (char *letter = list->text; *letter; letter++) {
        *letter = (char)(is_in_word(*letter) ? gp_lower(*letter) : ' ');
    }
    list->count = 0;
    char *rest = NULL;
    for (char *word = strtok_r(list->text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        add_once(list, word);
    }
}

/* Whether `text` is some of the words run together, each at most once. `used` has a bit a word. */
static bool is_spelt_from(const char *text, const words *list, unsigned used) {
    for (int i = 0; *text && i < list->count; i++) {
        size_t length = strlen(list->items[i]);
        if (!(used >> i & 1) && strncmp(text, list->items[i], length) == 0 &&
            is_spelt_from(text + length, list, used | 1U << i)) {
            return true;
        }
    }
    return !*text;
}

const gp_known_gpu *gp_catalogue_find(const char *name) {
    char wanted[GP_NAME_SIZE];
    const gp_known_gpu *first = NULL;
    run_together(name, wanted);
    for (const gp_known_gpu *gpu = gp_catalogue; gpu < gp_catalogue + gp_catalogue_count; gpu++) {
        if (!strstr(wanted, gpu->model)) {
            continue;
        }
        char own[GP_NAME_SIZE];
        words list;
        run_together(gpu->name, own);
        if (strcmp(own, wanted) == 0) {
            return gpu;
        }
        list_words(gpu, &list);
        if (!first && is_spelt_from(wanted, &list, 0)) {
            first = gpu;
        }
    }
    return first;
}

bool gp_uuid_starts_with(const char *uuid, const char *prefix) {
    size_t same = 0;
    while (prefix[same] && gp_lower(uuid[same]) == gp_lower(prefix[same])) {
        same++;
    }
    return !prefix[same] && same > strlen("GPU-");
}
