"""Reads the kernels and targets of cubins, libraries, archives and compiler output."""

from gpuprobe._binaries.kernel import FIGURE_TITLES, Kernel, Kernels
from gpuprobe._binaries.kernel_reader import load_kernels, read_kernels
from gpuprobe._binaries.naming import is_called, short_name
from gpuprobe._binaries.sources import is_source, label_of, named_sources, read_piped
from gpuprobe._binaries.targets import Targets, binary_targets, gpu_and_driver, read_targets

__all__ = [
    "FIGURE_TITLES",
    "Kernel",
    "Kernels",
    "Targets",
    "binary_targets",
    "gpu_and_driver",
    "is_called",
    "is_source",
    "label_of",
    "load_kernels",
    "named_sources",
    "read_kernels",
    "read_piped",
    "read_targets",
    "short_name",
]
