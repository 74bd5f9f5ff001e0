"""Reads the kernels and targets of cubins, libraries, archives and compiler output.

members.py finds the files. records.py reads the kernels of one, and parts.py its targets.
"""

from gpuprobe._binaries.coverage import Version
from gpuprobe._binaries.images import DECOMPRESSORS
from gpuprobe._binaries.kernel import FIGURE_TITLES, Kernel, Kernels
from gpuprobe._binaries.kernel_reader import Reading, load_kernels, read_groups, read_kernels
from gpuprobe._binaries.members import Trouble
from gpuprobe._binaries.naming import demangle, is_called, short_name
from gpuprobe._binaries.sources import Named, is_source, label_files, label_sources
from gpuprobe._binaries.target_reader import binary_targets, read_libraries
from gpuprobe._binaries.targets import Targets, gpu_and_driver
from gpuprobe._binaries.triton import launch_fields

__all__ = [
    "DECOMPRESSORS",
    "FIGURE_TITLES",
    "Kernel",
    "Kernels",
    "Named",
    "Reading",
    "Targets",
    "Trouble",
    "Version",
    "binary_targets",
    "demangle",
    "gpu_and_driver",
    "is_called",
    "is_source",
    "label_files",
    "label_sources",
    "launch_fields",
    "load_kernels",
    "read_groups",
    "read_kernels",
    "read_libraries",
    "short_name",
]
