/* Finds the GPU code in a cubin, a fatbin, a host ELF file or an archive of them. */
#pragma once

#include "model/cubin.h"

typedef enum { GP_IMAGE_PTX = 1, GP_IMAGE_CUBIN = 2, GP_IMAGE_LTO = 8 } gp_image_kind;
typedef enum { GP_PLAIN, GP_LZ4, GP_ZSTD } gp_compression;

typedef struct {
    gp_image_kind kind;
    gp_target target;
    int major, minor; /* for PTX, the version of its language */
    gp_compression compression;
    gp_bytes stored; /* within the file */
    uint64_t size;   /* once decompressed, as the file claims */
} gp_image;

typedef struct {
    gp_image *items; /* the caller frees these, also after a problem */
    size_t count, room;
} gp_images;

/* Reads headers only, so it touches few pages of a mapped file. */
gp_problem gp_find_images(gp_bytes file, gp_images *images);
