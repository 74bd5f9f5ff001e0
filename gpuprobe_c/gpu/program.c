#include "gpu/program.h"

bool gp_program_open(gp_program *program, const char *ptx, gp_error *error) {
    cudaStream_t stream = NULL;
    cudaLibrary_t library = NULL;
    *program = (gp_program){0};
    if (!GP_CUDA(error, cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking)) {
        return false;
    }
    program->stream = stream;
    if (!GP_CUDA(error, cudaLibraryLoadData, &library, ptx, NULL, NULL, 0, NULL, NULL, 0)) {
        return false;
    }
    program->library = library;
    return true;
}

void gp_program_close(gp_program *program, gp_error *error) {
    if (program->stream) {
        GP_CUDA(error, cudaStreamSynchronize, program->stream);
        GP_CUDA(error, cudaStreamDestroy, program->stream);
    }
    if (program->library) {
        GP_CUDA(error, cudaLibraryUnload, program->library);
    }
    *program = (gp_program){0};
}

bool gp_program_kernel(const gp_program *program, const char *name, cudaKernel_t *kernel,
                       gp_error *error) {
    return GP_CUDA(error, cudaLibraryGetKernel, kernel, program->library, name);
}

bool gp_program_launch(const gp_program *program, cudaKernel_t kernel, unsigned blocks,
                       unsigned threads, void **arguments, gp_error *error) {
    dim3 grid = {blocks, 1, 1};
    dim3 block = {threads, 1, 1};
    return GP_CUDA(error, cudaLaunchKernel, kernel, grid, block, arguments, 0, program->stream);
}
