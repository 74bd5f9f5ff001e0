"""Works out how to launch a kernel. The `inspection` subpackage does so for whole files."""

from gpuprobe._launch.config import KernelConfig
from gpuprobe._launch.planning import kernel_config

__all__ = ["KernelConfig", "kernel_config"]
