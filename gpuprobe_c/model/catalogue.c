#include "model/catalogue.h"

#include <stdio.h>

#define NA GP_UNKNOWN
#define MIB(count) ((int64_t)(count) << 20)

/* From published outputs of deviceQuery, PyTorch and XLA; the H100 SXM and the H200 were read from
 * real cards. Memory varies with the driver and clocks with the board, so both are examples.
 * Where a name fits several rows, the first is meant. */
// clang-format off
const gp_known_gpu gp_catalogue[] = {
 /*                                                                                            memory,       L2 cache,  clock, memory bus,  bytes a */
 /* name                                             model      aliases       major minor SMs  bytes         bytes      MHz    MHz    bits  second          integrated */
    {"Tesla K80",                                    "k80",     "",           3,    7,    13,  11996954624,  1572864,   824,   2505,  384,  NA,             false},
    {"Tesla P100-PCIE-16GB",                         "p100",    "",           6,    0,    56,  17071734784,  4194304,   1329,  715,   4096, NA,             false},
    {"NVIDIA GeForce GTX 1080 Ti",                   "1080ti",  "",           6,    1,    28,  11811028992,  2883584,   1582,  5505,  352,  NA,             false},
    {"Tesla V100-SXM2-32GB",                         "v100",    "sxm",        7,    0,    80,  34089926656,  6291456,   1530,  877,   4096, NA,             false},
    {"Xavier",                                       "xavier",  "jetson nx",  7,    2,    6,   7186464768,   524288,    1109,  NA,    256,  NA,             true},
    {"Tesla T4",                                     "t4",      "",           7,    5,    40,  15642329088,  4194304,   1590,  5001,  256,  NA,             false},
    {"NVIDIA GeForce RTX 2080 Ti",                   "2080ti",  "",           7,    5,    68,  11554717696,  5767168,   1545,  7000,  352,  NA,             false},
    {"NVIDIA A100-SXM4-80GB",                        "a100",    "sxm",        8,    0,    108, 85100068864,  41943040,  1410,  1593,  5120, NA,             false},
    {"NVIDIA A100 80GB PCIe",                        "a100",    "",           8,    0,    108, 84974239744,  41943040,  1410,  1512,  5120, NA,             false},
    {"NVIDIA A100-PCIE-40GB",                        "a100",    "",           8,    0,    108, 42297786368,  41943040,  1410,  1215,  5120, NA,             false},
    {"NVIDIA A100 80GB PCIe MIG 1g.10gb",            "a100",    "",           8,    0,    14,  10200547328,  5242880,   1410,  1512,  640,  NA,             false},
    {"NVIDIA A10",                                   "a10",     "",           8,    6,    72,  23609475072,  6291456,   1695,  6251,  384,  NA,             false},
    {"NVIDIA A10G",                                  "a10g",    "",           8,    6,    80,  MIB(22587),   NA,        NA,    NA,    NA,   NA,             false},
    {"NVIDIA GeForce RTX 3060",                      "3060",    "",           8,    6,    28,  12626493440,  2359296,   1867,  7501,  192,  NA,             false},
    {"NVIDIA GeForce RTX 3090",                      "3090",    "",           8,    6,    82,  25447170048,  6291456,   1725,  9751,  384,  NA,             false},
    {"Orin",                                         "orin",    "jetson agx", 8,    7,    16,  32110190592,  4194304,   1300,  NA,    NA,   NA,             true},
    {"NVIDIA L4",                                    "l4",      "",           8,    9,    58,  23612293120,  50331648,  2040,  6251,  192,  NA,             false},
    {"NVIDIA L40S",                                  "l40s",    "",           8,    9,    142, 47576711168,  100663296, 2520,  9001,  384,  NA,             false},
    {"NVIDIA GeForce RTX 4090",                      "4090",    "",           8,    9,    128, 25250627584,  75497472,  2520,  10501, 384,  NA,             false},
    {"NVIDIA H100 80GB HBM3",                        "h100",    "sxm sxm5",   9,    0,    132, 85017493504,  52428800,  1980,  2619,  5120, NA,             false},
    {"NVIDIA H100 PCIe",                             "h100",    "80gb",       9,    0,    114, 85045477376,  52428800,  1755,  1593,  5120, NA,             false},
    {"NVIDIA H200",                                  "h200",    "sxm",        9,    0,    132, 150109880320, 62914560,  1980,  3201,  6016, NA,             false},
    {"NVIDIA GH200 480GB",                           "gh200",   "",           9,    0,    132, 102005473280, 62914560,  1980,  2619,  6144, NA,             false},
    {"NVIDIA B200",                                  "b200",    "",           10,   0,    148, 191514411008, 132644864, 1965,  3996,  NA,   7672320000000,  false},
    {"NVIDIA B300 SXM6 AC",                          "b300",    "sxm",        10,   3,    148, 287416123392, 132644864, 2032,  3996,  NA,   7672320000000,  false},
    {"NVIDIA VR NVL72",                              "vr",      "rubin",      10,   7,    212, 299103551488, 132120576, 2424,  4752,  NA,   19160064000000, false},
    {"NVIDIA Thor",                                  "thor",    "jetson agx", 11,   0,    20,  131881680896, 33554432,  1049,  NA,    NA,   NA,             true},
    {"NVIDIA GeForce RTX 5090",                      "5090",    "",           12,   0,    170, 33668857856,  100663296, 2407,  14001, 512,  NA,             false},
    {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "pro6000", "",           12,   0,    188, MIB(97250),   134217728, NA,    NA,    NA,   NA,             false},
    {"NVIDIA GB10",                                  "gb10",    "dgx spark",  12,   1,    48,  MIB(122570),  25165824,  2418,  8533,  256,  273056000000,   true},
};
// clang-format on

const size_t gp_catalogue_count = sizeof gp_catalogue / sizeof *gp_catalogue;

static int64_t kilohertz(int megahertz) {
    return megahertz == NA ? NA : (int64_t)megahertz * 1000;
}

void gp_device_from_catalogue(const gp_known_gpu *gpu, gp_device *device) {
    gp_device_from_arch(gp_arch_find(gpu->major, gpu->minor), device);
    (void)snprintf(device->name, sizeof device->name, "%s", gpu->name);
    device->multiprocessor_count = gpu->sm_count;
    device->total_memory = gpu->memory;
    device->l2_cache_size = gpu->l2_cache;
    device->clock_rate_khz = kilohertz(gpu->clock_mhz);
    device->memory_clock_rate_khz = kilohertz(gpu->memory_clock_mhz);
    device->memory_bus_width_bits = gpu->bus_width_bits;
    device->peak_memory_bytes_per_second = gpu->bytes_per_second;
    device->integrated = gpu->integrated;
    gp_device_derive(device);
}
