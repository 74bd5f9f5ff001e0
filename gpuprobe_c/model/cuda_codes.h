/* The CUDA errors that gpuprobe treats specially. A code is the same in the runtime and the driver.
 *
 * The names are those of cuda.h without "CUDA_ERROR_", and the runtime's for code 35. They are
 * numbers here because older toolkits lack some of them. After a sticky error, CUDA stays unusable
 * until the process ends. */
#pragma once

// clang-format off
#define GP_CUDA_CODES(X) \
    /* name                         code  sticky */ \
    X(INVALID_VALUE,                  1,  false) \
    X(OUT_OF_MEMORY,                  2,  false) \
    X(NOT_INITIALIZED,                3,  false) \
    X(STUB_LIBRARY,                  34,  false) \
    X(INSUFFICIENT_DRIVER,           35,  false) \
    X(DEVICE_UNAVAILABLE,            46,  false) \
    X(NO_DEVICE,                    100,  false) \
    X(INVALID_DEVICE,               101,  false) \
    X(INVALID_CONTEXT,              201,  false) \
    X(NO_BINARY_FOR_GPU,            209,  false) \
    X(ECC_UNCORRECTABLE,            214,  true) \
    X(UNSUPPORTED_PTX_VERSION,      222,  false) \
    X(CONTAINED,                    226,  true) \
    X(OPERATING_SYSTEM,             304,  false) \
    X(NOT_FOUND,                    500,  false) \
    X(ILLEGAL_ADDRESS,              700,  true) \
    X(LAUNCH_TIMEOUT,               702,  true) \
    X(PEER_ACCESS_ALREADY_ENABLED,  704,  false) \
    X(CONTEXT_IS_DESTROYED,         709,  false) \
    X(ASSERT,                       710,  true) \
    X(TOO_MANY_PEERS,               711,  false) \
    X(HARDWARE_STACK_ERROR,         714,  true) \
    X(ILLEGAL_INSTRUCTION,          715,  true) \
    X(MISALIGNED_ADDRESS,           716,  true) \
    X(INVALID_ADDRESS_SPACE,        717,  true) \
    X(INVALID_PC,                   718,  true) \
    X(LAUNCH_FAILED,                719,  true) \
    X(TENSOR_MEMORY_LEAK,           721,  true) \
    X(NOT_SUPPORTED,                801,  false) \
    X(SYSTEM_NOT_READY,             802,  false) \
    X(SYSTEM_DRIVER_MISMATCH,       803,  false) \
    X(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804, false) \
    X(MPS_CONNECTION_FAILED,        805,  false) \
    X(MPS_RPC_FAILURE,              806,  false) \
    X(MPS_SERVER_NOT_READY,         807,  false) \
    X(MPS_MAX_CLIENTS_REACHED,      808,  false) \
    X(MPS_MAX_CONNECTIONS_REACHED,  809,  false) \
    X(MPS_CLIENT_TERMINATED,        810,  true) \
    X(TIMEOUT,                      909,  false) \
    X(EXTERNAL_DEVICE,              911,  true) \
    X(INVALID_CLUSTER_SIZE,         912,  false) \
    X(UNKNOWN,                      999,  false)
// clang-format on

enum {
#define X(name, code, sticky) GP_CUDA_##name = (code),
    GP_CUDA_CODES(X)
#undef X
};
