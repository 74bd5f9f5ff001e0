#include "binaries/embedded.h"

#include <stdlib.h>

/* A fatbin starts with its magic number, version and header size. A cubin starts with ELF's magic
 * number and the marks for 64 bits, little-endian and version 1. */
static const char fatbin_start[] = GP_FATBIN_MAGIC "\x01\x00\x10\x00";
static const char elf_start[] = GP_ELF_MAGIC "\x02\x01\x01";

enum { SIGNATURE_SIZE = 8, ELF_MACHINE = 18 };

/* A false start looks like a fatbin or a cubin but cannot be read. Each may cost a pass over the
 * data, and a real file has almost none, so their number is limited. */
enum { MAX_FALSE_STARTS = 64 };

/* The data is searched a window at a time. The first is small, since fatbins often lie close
 * together. */
enum { FIRST_WINDOW = 256, LARGEST_WINDOW = 16 << 10 };

/* The offset of the first `signature` in `data`, or else the size of `data`. */
static size_t offset_of(gp_bytes data, const char *signature, size_t size) {
    const uint8_t *match = data.size ? memmem(data.data, data.size, signature, size) : NULL;
    return match ? (size_t)(match - data.data) : data.size;
}

/* Skips to the next start of a fatbin or an ELF file. Returns no bytes if there is none. */
static gp_bytes skip_to_candidate(gp_file *source, gp_bytes data) {
    uint8_t buffer[LARGEST_WINDOW];
    for (size_t size = FIRST_WINDOW;; size = size < LARGEST_WINDOW ? 2 * size : size) {
        gp_bytes window = gp_peek(source, data, buffer, size);
        size_t fatbin = offset_of(window, fatbin_start, sizeof fatbin_start - 1);
        size_t first = offset_of(gp_first(window, fatbin), elf_start, sizeof elf_start - 1);
        if (first < window.size) {
            return gp_skip(data, first);
        }
        if (window.size < size) {
            return gp_skip(data, data.size);
        }
        data = gp_skip(data, size - SIGNATURE_SIZE); /* a signature may span two windows */
    }
}

/* A cubin does not record its size, but NVIDIA's tools put the section and segment tables last. */
static uint64_t cubin_size(const gp_elf *elf) {
    uint64_t sections_end = (uint64_t)(elf->table.data - elf->file.data) + elf->table.size;
    uint64_t segments_size = gp_number_at(elf->file, 54, 2) * gp_number_at(elf->file, 56, 2);
    uint64_t segments_end = segments_size ? gp_number_at(elf->file, 32, 8) + segments_size : 0;
    return sections_end > segments_end ? sections_end : segments_end;
}

/* Adds the cubin at the start of `rest`, and advances `rest` past it. */
static gp_problem read_bare_cubin(gp_bytes *rest, gp_images *images) {
    gp_elf elf;
    gp_problem problem = gp_elf_open(images->source, *rest, &elf);
    if (problem) {
        return problem;
    }
    gp_bytes file = gp_first(*rest, cubin_size(&elf));
    gp_cubin cubin;
    problem = gp_read_cubin(images->source, file, &cubin);
    free(cubin.kernels);
    gp_image image = {.kind = GP_IMAGE_CUBIN,
                      .target = cubin.target,
                      .stored = file,
                      .container = file.data,
                      .size = file.size};
    *rest = gp_skip(*rest, file.size);
    return problem ? problem : gp_add_image(images, &image);
}

/* Adds the images of the fatbin or cubin at the start of `rest`, and advances `rest`. */
static gp_problem read_candidate(gp_bytes *rest, gp_images *images) {
    uint8_t buffer[ELF_MACHINE + 2];
    gp_bytes head = gp_peek(images->source, *rest, buffer, sizeof buffer);
    if (gp_starts_with(head, GP_FATBIN_MAGIC)) {
        return gp_read_container(rest, true, images);
    }
    if (gp_number_at(head, ELF_MACHINE, 2) == GP_ELF_CUDA) {
        return read_bare_cubin(rest, images);
    }
    *rest = gp_skip(*rest, 1);
    return NULL;
}

gp_problem gp_find_embedded(gp_bytes data, gp_images *images) {
    int false_starts = 0;
    while ((data = skip_to_candidate(images->source, data)).size) {
        gp_bytes candidate = data;
        size_t count_before = images->count;
        gp_problem problem = read_candidate(&data, images);
        if (problem == gp_out_of_memory || problem == gp_too_many_images) {
            return problem;
        }
        if (problem && ++false_starts > MAX_FALSE_STARTS) {
            return "corrupt: its data holds many damaged fatbins or cubins";
        }
        if (!problem) {
            continue;
        }
        data = gp_skip(candidate, 1);
        /* A good first entry, or a cubin's own header, shows that this is GPU code after all. */
        bool is_code = images->count > count_before || problem == gp_cubin_too_new;
        gp_image unread = {.kind = GP_IMAGE_UNKNOWN,
                           .stored = gp_first(candidate, 0),
                           .container = candidate.data};
        problem = is_code ? gp_add_image(images, &unread) : NULL;
        if (problem) {
            return problem;
        }
    }
    return NULL;
}
