"""What the GPUs are doing, from NVML, and where each stands in CUDA."""
