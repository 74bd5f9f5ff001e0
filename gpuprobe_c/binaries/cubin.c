/* NVIDIA does not document this format. The tests check it against ptxas and cuobjdump. */
#include "binaries/cubin.h"

#include "model/occupancy.h"

#include <stdlib.h>

enum { SYMBOL_TABLE = 2, SYMBOL_SIZE = 24, FUNCTION = 2, ENTRY_POINT = 0x10 };
enum { NEW_ABI = 8, FIRST_SM_TO_STORE_RESERVE = 90 };
enum { MAX_NAME = 1 << 20, MAX_KERNELS = 100000 };

/* The sections .nv.info, .nv.info.KERNEL and .nv.compat are lists of records. A record has a
 * format, one of the attributes below, and a value or a payload. */
enum { FORMAT_BYTE = 2, FORMAT_PAYLOAD = 4, RECORD_HEADER = 4 };
enum {
    MAX_THREADS = 0x05,
    REQUIRED_THREADS = 0x10,
    FRAME_SIZE = 0x11,
    STACK_SIZE = 0x12,
    REGISTER_COUNT = 0x2f,
    TOOLKIT_VERSION = 0x37, /* 129 for CUDA 12.9 */
    CLUSTER_SHAPE = 0x3d,
    NEEDS_CLUSTER = 0x3e,
    MAX_CLUSTER_BLOCKS = 0x3f,
    BARRIER_COUNT = 0x4c,
    TENSOR_MEMORY_OF_BLOCK = 0x51,
    TENSOR_MEMORY_OF_PAIR = 0x52,
    GRID_COUNTS_CLUSTERS = 0x5b,
    COMPAT_ARCH_SPECIFIC = 9,
};

const char gp_out_of_memory[] = "out of memory";

typedef struct {
    int attribute;
    int64_t value;
    gp_bytes payload;
} info_record;

typedef struct {
    gp_elf elf;
    gp_cubin *cubin;
    gp_bytes symbols, strings;
    gp_cubin_kernel **by_symbol; /* by the symbol's index; NULL for a symbol that is not a kernel */
    gp_cubin_kernel **by_name;   /* sorted by compare_names() */
    /* How many more bytes of names and records may be read. They do not overlap in a valid file, so
     * this limit stops only a corrupt file, which could otherwise take quadratic time. */
    size_t budget;
} cubin_reader;

static gp_problem charge_budget(cubin_reader *reader, size_t bytes) {
    if (bytes > reader->budget) {
        return "corrupt: parts of a cubin overlap";
    }
    reader->budget -= bytes;
    return NULL;
}

/* Reads the first record of `rest`, and advances `rest` past it. */
static gp_problem next_record(gp_bytes *rest, info_record *record) {
    uint64_t format = gp_number_at(*rest, 0, 1);
    *record = (info_record){
        .attribute = (int)gp_number_at(*rest, 1, 1),
        .value = (int64_t)gp_number_at(*rest, 2, format == FORMAT_BYTE ? 1 : 2),
    };
    uint64_t length = format == FORMAT_PAYLOAD ? (uint64_t)record->value : 0;
    if (format < 1 || format > FORMAT_PAYLOAD ||
        !gp_slice(*rest, RECORD_HEADER, length, &record->payload)) {
        return "corrupt: a cubin has a malformed attribute";
    }
    *rest = gp_skip(*rest, RECORD_HEADER + length);
    return NULL;
}

static gp_problem read_compatibility(const gp_elf *elf, gp_target *target) {
    for (uint32_t i = 0; i < elf->section_count; i++) {
        gp_section section = gp_elf_section(elf, i);
        if (gp_section_is(&section, ".nv.compat")) {
            gp_bytes rest;
            info_record record;
            gp_problem problem = gp_section_contents(elf, &section, &rest);
            while (!problem && rest.size && !(problem = next_record(&rest, &record))) {
                if (record.attribute == COMPAT_ARCH_SPECIFIC && record.value == 1) {
                    target->suffix = 'a';
                }
            }
            return problem;
        }
    }
    return NULL;
}

const char gp_cubin_too_new[] = "a cubin has an ELF ABI newer than version 8: update gpuprobe";

gp_problem gp_cubin_target(const gp_elf *elf, gp_target *target) {
    if (elf->machine != GP_ELF_CUDA) {
        return "corrupt: a cubin is not marked as CUDA code";
    }
    if (elf->abi_version > NEW_ABI) {
        return gp_cubin_too_new;
    }
    bool is_new_abi = elf->abi_version == NEW_ABI;
    target->sm = (int)((is_new_abi ? elf->flags >> 8 : elf->flags) & 0xff);
    /* CUDA 12 marks an `a` target in the flags, and CUDA 13 in a section. */
    target->suffix = elf->flags & (is_new_abi ? 0x8 : 0x800) ? 'a' : 0;
    return target->sm < 10 ? "corrupt: a cubin names no architecture"
                           : read_compatibility(elf, target);
}

/* Shortens `text` to end before its terminating NUL. */
static gp_problem cut_at_nul(cubin_reader *reader, gp_bytes *text) {
    size_t searched = text->size > MAX_NAME ? MAX_NAME : text->size;
    const uint8_t *end = searched ? memchr(text->data, 0, searched) : NULL;
    if (!end || end == text->data) {
        return "corrupt: a name in a cubin is empty, has no end, or is over the limit of 1 MiB";
    }
    text->size = (size_t)(end - text->data);
    return charge_budget(reader, text->size);
}

static gp_problem find_symbols(cubin_reader *reader) {
    for (uint32_t i = 0; i < reader->elf.section_count; i++) {
        gp_section table = gp_elf_section(&reader->elf, i);
        if (table.type == SYMBOL_TABLE && gp_section_is(&table, ".symtab")) {
            gp_section strings = gp_elf_section(&reader->elf, table.link);
            gp_problem problem = gp_section_contents(&reader->elf, &table, &reader->symbols);
            return problem ? problem
                           : gp_section_contents(&reader->elf, &strings, &reader->strings);
        }
    }
    return "corrupt: a cubin has no symbol table";
}

static bool is_kernel(gp_bytes symbol) {
    bool defined = gp_number_at(symbol, 6, 2) != 0;
    return defined && (symbol.data[4] & 0xf) == FUNCTION && symbol.data[5] & ENTRY_POINT;
}

static int compare_names(const void *left, const void *right) {
    gp_bytes a = (*(gp_cubin_kernel *const *)left)->name;
    gp_bytes b = (*(gp_cubin_kernel *const *)right)->name;
    return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

static gp_problem list_kernels(cubin_reader *reader) {
    gp_cubin *cubin = reader->cubin;
    size_t symbol_count = reader->symbols.size / SYMBOL_SIZE;
    size_t capacity = 1;
    for (size_t i = 0; i < symbol_count; i++) {
        capacity += is_kernel(gp_skip(reader->symbols, i * SYMBOL_SIZE));
    }
    if (capacity - 1 > MAX_KERNELS) {
        return "over the limit of 100,000 kernels in one cubin";
    }
    cubin->kernels = calloc(capacity, sizeof *cubin->kernels);
    reader->by_name = (gp_cubin_kernel **)calloc(capacity, sizeof(void *));
    reader->by_symbol = (gp_cubin_kernel **)calloc(symbol_count + 1, sizeof(void *));
    if (!cubin->kernels || !reader->by_name || !reader->by_symbol) {
        return gp_out_of_memory;
    }
    gp_problem problem = NULL;
    for (size_t i = 0; !problem && i < symbol_count && cubin->count < capacity; i++) {
        gp_bytes symbol = gp_skip(reader->symbols, i * SYMBOL_SIZE);
        if (is_kernel(symbol)) {
            gp_cubin_kernel *kernel = &cubin->kernels[cubin->count];
            reader->by_symbol[i] = reader->by_name[cubin->count++] = kernel;
            kernel->name = gp_skip(reader->strings, gp_number_at(symbol, 0, 4));
            kernel->registers = kernel->max_block_size = kernel->required_block_size = GP_UNKNOWN;
            kernel->max_cluster_blocks = GP_UNKNOWN;
            problem = cut_at_nul(reader, &kernel->name);
        }
    }
    if (!problem) {
        qsort((void *)reader->by_name, cubin->count, sizeof(void *), compare_names);
    }
    return problem;
}

/* Applies a record of .nv.info. Its payload is a symbol's index, followed by a value for that
 * symbol. */
static void apply_symbol_record(cubin_reader *reader, const info_record *record) {
    uint64_t symbol = gp_number_at(record->payload, 0, 4);
    int64_t value = (int64_t)gp_number_at(record->payload, 4, 4);
    bool is_valid = record->payload.size >= 8 && symbol < reader->symbols.size / SYMBOL_SIZE;
    gp_cubin_kernel *kernel = is_valid ? reader->by_symbol[symbol] : NULL;
    if (!kernel) {
        return;
    }
    if (record->attribute == REGISTER_COUNT) {
        kernel->registers = value;
    } else if (record->attribute == FRAME_SIZE || record->attribute == STACK_SIZE) {
        /* With recursion the total may be 0, while the kernel's own frame is not. */
        kernel->stack = value > kernel->stack ? value : kernel->stack;
    }
}

/* The threads in a block with these three dimensions, or 0 if the product is impossibly large. */
static int64_t threads_in(gp_bytes dimensions) {
    uint64_t threads = 1;
    for (uint64_t axis = 0; axis < 3 && threads <= INT32_MAX; axis++) {
        threads *= gp_number_at(dimensions, 4 * axis, 4);
    }
    return threads <= INT32_MAX ? (int64_t)threads : 0;
}

static void apply_kernel_record(gp_cubin_kernel *kernel, const info_record *record) {
    switch (record->attribute) {
    case MAX_THREADS:
        kernel->max_block_size = threads_in(record->payload);
        break;
    case REQUIRED_THREADS:
        kernel->required_block_size = threads_in(record->payload);
        break;
    case BARRIER_COUNT:
        kernel->barriers = record->value;
        break;
    case CLUSTER_SHAPE:
        for (uint64_t axis = 0; axis < 3; axis++) {
            kernel->cluster[axis] = (int64_t)gp_number_at(record->payload, 4 * axis, 4);
        }
        break;
    case MAX_CLUSTER_BLOCKS:
        kernel->max_cluster_blocks = (int64_t)gp_number_at(record->payload, 0, 4);
        break;
    case NEEDS_CLUSTER:
        kernel->needs_cluster = true;
        break;
    case GRID_COUNTS_CLUSTERS:
        kernel->grid_counts_clusters = true;
        break;
    case TENSOR_MEMORY_OF_BLOCK:
    case TENSOR_MEMORY_OF_PAIR:
        kernel->uses_tensor_memory = true;
        break;
    default:
        break;
    }
}

/* Reads the records of `kernel`, or the records of the whole cubin if `kernel` is NULL. */
static gp_problem read_records(cubin_reader *reader, const gp_section *section,
                               gp_cubin_kernel *kernel) {
    gp_bytes rest;
    info_record record;
    gp_problem problem = gp_section_contents(&reader->elf, section, &rest);
    problem = problem ? problem : charge_budget(reader, rest.size);
    while (!problem && rest.size && !(problem = next_record(&rest, &record))) {
        if (record.attribute == TOOLKIT_VERSION) {
            reader->cubin->toolkit_major = (int)(gp_number_at(record.payload, 0, 4) / 10 % 100);
        } else if (kernel) {
            apply_kernel_record(kernel, &record);
        } else {
            apply_symbol_record(reader, &record);
        }
    }
    return problem;
}

static gp_problem read_shared_size(cubin_reader *reader, const gp_section *section,
                                   gp_cubin_kernel *kernel) {
    if (section->size > INT32_MAX) {
        return "corrupt: a kernel has an impossible amount of shared memory";
    }
    bool has_reserve = !reader->cubin->relocatable && section->size >= GP_RESERVED_SHARED &&
                       reader->cubin->target.sm >= FIRST_SM_TO_STORE_RESERVE;
    kernel->static_shared = (int64_t)section->size - (has_reserve ? GP_RESERVED_SHARED : 0);
    /* The section is empty only if some kernel of the cubin uses dynamic shared memory. */
    kernel->uses_dynamic_shared = kernel->static_shared == 0 && reader->cubin->count == 1;
    return NULL;
}

/* Older cubins keep the barrier and register counts in the header of the kernel's code section.
 * They are used only if no record gives them. */
static gp_problem read_code_header(cubin_reader *reader, const gp_section *section,
                                   gp_cubin_kernel *kernel) {
    if (kernel->barriers == 0 && reader->elf.abi_version < NEW_ABI) {
        kernel->barriers = (int64_t)((section->flags >> 20) & 0x1f);
    }
    if (kernel->registers == GP_UNKNOWN && section->info >> 24) {
        kernel->registers = section->info >> 24;
    }
    return NULL;
}

static gp_problem read_section(cubin_reader *reader, const gp_section *section) {
    static const struct {
        const char *prefix;
        gp_problem (*read)(cubin_reader *, const gp_section *, gp_cubin_kernel *);
    } kinds[] = {{".nv.info.", read_records},
                 {".nv.shared.", read_shared_size},
                 {".text.", read_code_header}};

    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (gp_starts_with(section->name, kinds[i].prefix)) {
            gp_cubin_kernel wanted = {.name = gp_skip(section->name, strlen(kinds[i].prefix))};
            gp_cubin_kernel *key = &wanted;
            gp_problem problem = cut_at_nul(reader, &wanted.name);
            if (problem) {
                return problem;
            }
            gp_cubin_kernel **owner =
                (gp_cubin_kernel **)bsearch((void *)&key, (void *)reader->by_name,
                                            reader->cubin->count, sizeof(void *), compare_names);
            return owner ? kinds[i].read(reader, section, *owner) : NULL;
        }
    }
    return gp_section_is(section, ".nv.info") ? read_records(reader, section, NULL) : NULL;
}

static bool is_valid_cluster_side(int64_t blocks) {
    return blocks >= 1 && blocks <= INT32_MAX;
}

static gp_problem check_kernel(gp_cubin_kernel *kernel) {
    if (kernel->registers == GP_UNKNOWN) {
        return "corrupt: a kernel has no register count";
    }
    if (kernel->registers > GP_MAX_REGISTERS || kernel->barriers > GP_MAX_BARRIERS ||
        kernel->max_block_size == 0 || kernel->required_block_size == 0) {
        return "corrupt: a kernel has an impossible count of registers, barriers or threads";
    }
    const int64_t *cluster = kernel->cluster;
    if ((cluster[0] || cluster[1] || cluster[2]) &&
        !(is_valid_cluster_side(cluster[0]) && is_valid_cluster_side(cluster[1]) &&
          is_valid_cluster_side(cluster[2]))) {
        return "corrupt: a kernel has an impossible cluster";
    }
    if (kernel->stack == UINT32_MAX) { /* marks a recursive kernel, whose stack has no bound */
        kernel->stack = GP_UNKNOWN;
    }
    if (kernel->required_block_size != GP_UNKNOWN) {
        kernel->max_block_size = kernel->required_block_size;
    }
    return NULL;
}

gp_problem gp_read_cubin(gp_file *source, gp_bytes file, gp_cubin *cubin) {
    /* The budget is twice the file's size, since a linker may store a name once for both a symbol
     * and its sections. */
    cubin_reader reader = {.cubin = cubin, .budget = 2 * file.size};
    *cubin = (gp_cubin){0};
    gp_problem problem = gp_elf_open(source, file, &reader.elf);
    cubin->relocatable = reader.elf.type == GP_ELF_RELOCATABLE;
    problem = problem ? problem : gp_cubin_target(&reader.elf, &cubin->target);
    problem = problem ? problem : find_symbols(&reader);
    problem = problem ? problem : list_kernels(&reader);
    for (uint32_t i = 0; !problem && i < reader.elf.section_count; i++) {
        gp_section section = gp_elf_section(&reader.elf, i);
        problem = read_section(&reader, &section);
    }
    for (size_t i = 0; !problem && i < cubin->count; i++) {
        problem = check_kernel(&cubin->kernels[i]);
    }
    free((void *)reader.by_symbol);
    free((void *)reader.by_name);
    return problem;
}
