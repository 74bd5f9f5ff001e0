#include "model/gpu_names.h"

#include "model/mig_profiles.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_WORDS = 32, /* the bits of an unsigned */
    CLOCK_SLACK_KHZ = 30000,
    GB10_SM = 121,
};

typedef struct {
    char text[GP_NAME_SIZE];
    const char *items[MOST_WORDS];
    int count;
} words;

static bool is_in_word(char letter) {
    return (letter >= '0' && letter <= '9') || (gp_lower(letter) >= 'a' && gp_lower(letter) <= 'z');
}

void gp_run_together(const char *name, char joined[GP_NAME_SIZE]) {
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
    int size = gpu->sold_gigabytes;
    /* Kubernetes adds "shared" to a time-sliced GPU, and Google Cloud "vws" to a workstation. */
    (void)snprintf(list->text, sizeof list->text,
                   size > 0 ? "nvidia tesla shared vws %s %s %dgb %dg"
                            : "nvidia tesla shared vws %s %s",
                   gpu->aliases, gpu->name, size, size);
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

static bool names_a_model(const char *wanted, const gp_known_gpu *gpu) {
    for (const char *model = gpu->models; *model; model += strspn(model, " ")) {
        size_t length = strcspn(model, " ");
        if (memmem(wanted, strlen(wanted), model, length)) {
            return true;
        }
        model += length;
    }
    return false;
}

/* Cards that share a name differ in their SMs. Jetsons share even those, and differ in clock. */
static bool has_hardware_of(const gp_known_gpu *gpu, const gp_device *live, bool is_slice) {
    int64_t sms = live->multiprocessor_count;
    bool clock_tells = gpu->integrated && gpu->sm < GB10_SM;
    return gpu->sm == live->major * 10 + live->minor &&
           (is_slice ? sms <= gpu->sm_count : sms == gpu->sm_count) &&
           (!clock_tells ||
            llabs(live->clock_rate_khz - gpu->clock_mhz * 1000LL) < CLOCK_SLACK_KHZ);
}

/* `wanted` is run together. With `live`, only a row that has its hardware counts. */
static const gp_known_gpu *find_row(const char *wanted, const gp_device *live, bool is_slice) {
    const gp_known_gpu *first = NULL;
    for (const gp_known_gpu *gpu = gp_catalogue; gpu < gp_catalogue + gp_catalogue_count; gpu++) {
        /* CUDA names only a Jetson's chip, and not the module that is its model. */
        if (live ? !has_hardware_of(gpu, live, is_slice) ||
                       !(gpu->integrated || names_a_model(wanted, gpu))
                 : !names_a_model(wanted, gpu)) {
            continue;
        }
        char own[GP_NAME_SIZE];
        words list;
        gp_run_together(gpu->name, own);
        if (strcmp(own, wanted) == 0) {
            return gpu;
        }
        list_words(gpu, &list);
        if (!first && *wanted && is_spelt_from(wanted, &list, 0)) {
            first = gpu;
        }
    }
    return first;
}

/* Ends `wanted` before "mig", and returns what follows that word. NULL if it has none. */
static const char *cut_off_profile(char *wanted) {
    char *word = strstr(wanted, "mig");
    if (word) {
        *word = '\0';
    }
    return word ? word + strlen("mig") : NULL;
}

/* A cloud's label that leaves out the memory size, and does not mean the catalogue's first. */
static const char *spell_out_label(const char *name) {
    static const struct {
        const char *label, *card;
    } labels[] = {
        {"nvidia-tesla-a100", "a100 sxm4 40gb"}, /* Google Cloud */
        {"nvidia_tesla_a100", "a100 sxm4 40gb"}, /* Vertex AI */
        {"a100_nvlink", "a100 sxm4 40gb"},       /* CoreWeave */
        {"tesla_v100_nvlink", "v100 sxm2 16gb"}, /* CoreWeave */
    };
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++) {
        if (strcmp(name, labels[i].label) == 0) {
            return labels[i].card;
        }
    }
    return name;
}

static bool describe_row(const char *name, gp_device *device) {
    char wanted[GP_NAME_SIZE];
    gp_run_together(spell_out_label(name), wanted);
    const gp_known_gpu *gpu = find_row(wanted, NULL, false);
    if (gpu) {
        gp_device_from_catalogue(gpu, device);
        return true;
    }
    const char *profile = cut_off_profile(wanted);
    gpu = profile ? find_row(wanted, NULL, false) : NULL;
    const char *rest = gpu ? gp_device_from_slice(gpu, profile, device) : NULL;
    /* A slice "+me" has the media engines too. */
    words suffixes = {.items = {"me", "shared"}, .count = 2};
    return rest && is_spelt_from(rest, &suffixes, 0);
}

bool gp_device_from_name(const char *name, gp_device *device) {
    const char *value = strrchr(name, '='); /* of a Kubernetes label that comes with its key */
    return (value && describe_row(value + 1, device)) || describe_row(name, device);
}

const gp_known_gpu *gp_place_device(const gp_device *device) {
    char wanted[GP_NAME_SIZE];
    gp_run_together(device->name, wanted);
    bool is_slice = cut_off_profile(wanted) != NULL;
    const gp_known_gpu *gpu = find_row(wanted, device, is_slice);
    if (!gpu || gpu->integrated || device->clock_rate_khz == GP_UNKNOWN) {
        return gpu;
    }
    /* Some laptop and passive boards have a faster card's name and SMs, at a lower clock. */
    int least_mhz = gpu->sheet_clock_mhz == GP_SAME_CLOCK ? gpu->clock_mhz : gpu->sheet_clock_mhz;
    return device->clock_rate_khz > least_mhz * 1000LL - CLOCK_SLACK_KHZ ? gpu : NULL;
}

bool gp_uuid_starts_with(const char *uuid, const char *prefix) {
    size_t same = 0;
    while (prefix[same] && gp_lower(uuid[same]) == gp_lower(prefix[same])) {
        same++;
    }
    return !prefix[same] && same > strlen("GPU-");
}

bool gp_name_is_integrated(const char *name) {
    static const char *const chips[] = {"GB10", "Orin", "Thor", "Xavier", "Tegra"};
    for (size_t i = 0; i < sizeof chips / sizeof *chips; i++) {
        if (strstr(name, chips[i])) {
            return true;
        }
    }
    return false;
}
