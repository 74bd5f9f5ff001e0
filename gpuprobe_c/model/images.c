#include "model/images.h"

#include <stdlib.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define ARCHIVE_MAGIC "!<arch>\n"

enum { CONTAINER_HEADER = 16, ENTRY_HEADER = 64, MEMBER_HEADER = 60, MAX_IMAGES = 1 << 20 };
enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_ARCH = 0x100000, FLAG_FAMILY = 0x200000 };

static gp_problem add_image(gp_images *images, const gp_image *image) {
    if (images->count == MAX_IMAGES) {
        return "over the limit of 1,048,576 cubins and PTX files in one file";
    }
    if (images->count == images->room) {
        size_t room = images->room ? 2 * images->room : 64;
        gp_image *items = realloc(images->items, room * sizeof *items);
        if (!items) {
            return gp_out_of_memory;
        }
        images->items = items;
        images->room = room;
    }
    images->items[images->count++] = *image;
    return NULL;
}

static gp_problem describe_entry(gp_bytes entry, gp_bytes payload, gp_image *image) {
    uint64_t flags = gp_number_at(entry, 40, 8);
    uint64_t sm = gp_number_at(entry, 28, 4);
    if (sm < 10 || sm > 999) {
        return "corrupt: a fatbin entry names no architecture";
    }
    image->target = (gp_target){(int)sm, (char)(flags & FLAG_ARCH     ? 'a'
                                                : flags & FLAG_FAMILY ? 'f'
                                                                      : 0)};
    image->minor = (int)gp_number_at(entry, 24, 2);
    image->major = (int)gp_number_at(entry, 26, 2);
    image->compression = flags & FLAG_ZSTD ? GP_ZSTD : flags & FLAG_LZ4 ? GP_LZ4 : GP_PLAIN;
    image->stored = payload;
    image->size = payload.size;
    if (image->compression == GP_PLAIN) {
        return NULL;
    }
    image->size = gp_number_at(entry, 56, 8);
    /* The payload is padded, and neither decompressor takes padding. */
    return gp_slice(payload, 0, gp_number_at(entry, 16, 4), &image->stored)
               ? NULL
               : "corrupt: compressed data is larger than its fatbin entry";
}

static gp_problem scan_entries(gp_bytes rest, bool with_cubins, gp_images *images) {
    gp_problem problem = NULL;
    while (!problem && rest.size) {
        uint64_t kind = gp_number_at(rest, 0, 2);
        uint64_t header = gp_number_at(rest, 4, 4);
        gp_bytes payload;
        if (header < ENTRY_HEADER || !gp_slice(rest, header, gp_number_at(rest, 8, 8), &payload)) {
            return "corrupt: a fatbin entry does not fit in its container";
        }
        if (kind == GP_IMAGE_PTX || kind == GP_IMAGE_LTO ||
            (kind == GP_IMAGE_CUBIN && with_cubins)) {
            gp_image image = {.kind = (gp_image_kind)kind};
            problem = describe_entry(rest, payload, &image);
            problem = problem ? problem : add_image(images, &image);
        }
        rest = gp_skip(rest, header + payload.size);
    }
    return problem;
}

/* Containers lie back to back, with zeros where the linker aligned them. */
static gp_problem scan_containers(gp_bytes rest, bool with_cubins, gp_images *images) {
    gp_problem problem = NULL;
    while (!problem && rest.size) {
        if (rest.data[0] == 0) {
            rest = gp_skip(rest, 1);
            continue;
        }
        uint64_t header = gp_number_at(rest, 6, 2);
        gp_bytes entries;
        if (!gp_starts_with(rest, FATBIN_MAGIC)) {
            return "corrupt: a fatbin does not start with its magic number";
        }
        if (header < CONTAINER_HEADER ||
            !gp_slice(rest, header, gp_number_at(rest, 8, 8), &entries)) {
            return "truncated or corrupt: a fatbin ends past the end of the file or section";
        }
        problem = scan_entries(entries, with_cubins, images);
        rest = gp_skip(rest, header + entries.size);
    }
    return problem;
}

static gp_problem scan_sections(const gp_elf *elf, const char *name, bool with_cubins,
                                gp_images *images) {
    gp_problem problem = NULL;
    size_t total = 0;
    for (uint32_t i = 0; !problem && i < elf->section_count; i++) {
        gp_section section = gp_elf_section(elf, i);
        /* A file of debug symbols lists the section, but has none of its bytes. */
        if (!gp_section_is(&section, name) || section.type == GP_ELF_NO_BITS) {
            continue;
        }
        gp_bytes contents = {0};
        problem = gp_section_contents(elf, &section, &contents);
        total += contents.size;
        if (total > elf->file.size) {
            return "corrupt: its fatbin sections overlap";
        }
        problem = problem ? problem : scan_containers(contents, with_cubins, images);
    }
    return problem;
}

static gp_problem scan_elf(gp_bytes file, gp_images *images) {
    gp_elf elf;
    gp_problem problem = gp_elf_open(file, &elf);
    if (problem) {
        return problem;
    }
    if (elf.machine == GP_ELF_CUDA) {
        gp_image image = {.kind = GP_IMAGE_CUBIN, .stored = file, .size = file.size};
        problem = gp_cubin_target(&elf, &image.target);
        return problem ? problem : add_image(images, &image);
    }
    size_t before = images->count;
    problem = scan_sections(&elf, ".nv_fatbin", true, images);
    /* A linked file still holds the inputs of its device link. Their cubins are out of date, but
     * the driver can compile their PTX. */
    bool linked = images->count > before;
    return problem ? problem : scan_sections(&elf, "__nv_relfatbin", !linked, images);
}

static gp_problem scan_member(gp_bytes file, gp_images *images) {
    if (gp_starts_with(file, FATBIN_MAGIC)) {
        return scan_containers(file, true, images);
    }
    return gp_starts_with(file, GP_ELF_MAGIC) ? scan_elf(file, images) : NULL;
}

static gp_problem scan_archive(gp_bytes rest, gp_images *images) {
    gp_problem problem = NULL;
    while (!problem && rest.size) {
        if (!gp_starts_with(gp_skip(rest, MEMBER_HEADER - 2), "`\n")) {
            return "truncated or corrupt: a member of the archive has no header";
        }
        uint64_t size = 0;
        for (size_t i = 48; i < 58 && rest.data[i] >= '0' && rest.data[i] <= '9'; i++) {
            size = size * 10 + (uint64_t)(rest.data[i] - '0');
        }
        gp_bytes member;
        if (!gp_slice(rest, MEMBER_HEADER, size, &member)) {
            return "truncated or corrupt: a member ends past the end of the archive";
        }
        problem = scan_member(member, images);
        rest = gp_skip(rest, MEMBER_HEADER + size + size % 2);
    }
    return problem;
}

gp_problem gp_find_images(gp_bytes file, gp_images *images) {
    *images = (gp_images){0};
    return gp_starts_with(file, ARCHIVE_MAGIC)
               ? scan_archive(gp_skip(file, strlen(ARCHIVE_MAGIC)), images)
               : scan_member(file, images);
}
