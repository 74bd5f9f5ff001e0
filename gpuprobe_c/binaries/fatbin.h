/* Reads fatbins. A fatbin is a container of images (cubins, PTX, Tile IR or LTO IR), which are
 * builds of the same source for different targets. */
#pragma once

#include "binaries/cubin.h"

#define GP_FATBIN_MAGIC "\x50\xed\x55\xba"

typedef enum {
    GP_IMAGE_UNKNOWN = 0,
    GP_IMAGE_PTX = 1,
    GP_IMAGE_CUBIN = 2,
    GP_IMAGE_LTO = 8,
    GP_IMAGE_TILE = 0x80,
} gp_image_kind;
typedef enum { GP_PLAIN, GP_LZ4, GP_ZSTD } gp_compression;

typedef struct {
    gp_image_kind kind;
    gp_target target; /* if the kind is unknown, `sm` is the number of that kind, or 0 */
    int major, minor; /* the version of PTX's language, or of the CUDA that made Tile IR */
    gp_compression compression;
    gp_bytes stored;          /* the image's bytes in the file, which may be compressed */
    const uint8_t *container; /* identifies the fatbin that holds the image */
    bool is_link_input;       /* PTX that a device link took as input and left in the file */
    uint64_t size;            /* the decompressed size, as the file claims it */
    /* `nvcc --concat` compresses several images as one bundle, which `stored` then is. */
    uint64_t bundle_size;   /* the bundle's decompressed size, or 0 if there is no bundle */
    uint64_t bundle_offset; /* where the image starts in the decompressed bundle */
} gp_image;

typedef struct {
    gp_file *source; /* the file that is searched */
    gp_image *items; /* the caller frees this array, even if reading failed */
    size_t count, capacity;
} gp_images;

gp_problem gp_add_image(gp_images *images, const gp_image *image);

/* Adds the images of the fatbin at the start of `rest`, and advances `rest` past that fatbin.
 * Cubins are left out unless `with_cubins` is set. */
gp_problem gp_read_container(gp_bytes *rest, bool with_cubins, gp_images *images);

/* Adds the images of consecutive fatbins, between which the linker may have put zeros for
 * alignment. */
gp_problem gp_read_containers(gp_bytes rest, bool with_cubins, gp_images *images);

extern const char gp_too_many_images[];
