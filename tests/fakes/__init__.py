"""A fake CUDA runtime, driver and NVML, and the build of gpuprobe against them."""
