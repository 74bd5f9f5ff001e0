"""What is known of an extension from its files, and the names of the libraries that it may need."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gpuprobe._base.grouping import grouped
from gpuprobe._base.result import FrozenDict

# The name of a copy inside a wheel has a hash after a dash or a dot: libcudart-d0da41ae.so.12.
CUDA_LIBRARY = re.compile(
    r"lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse(?!Lt)|nvrtc|nvJitLink|nvjpeg(?!2k)|npp"
    r"|nvToolsExt)\w*[-.]"
)
"""The libraries without which a package cannot use a GPU at all."""
NVIDIA_ADD_ON = re.compile(
    r"lib(cufile|cupti|cusparseLt|cutensor|nccl|nvblas|nvshmem|nvinfer|nvonnxparser|nvjpeg2k)\w*[-.]"
)
"""NVIDIA's libraries that only some features of a package need."""
FRAMEWORK_LIBRARIES = {
    "PyTorch": re.compile(r"lib(torch(_cpu|_cuda\w*|_python)?|c10(_cuda)?)\.so"),
    "TensorFlow": re.compile(r"libtensorflow_framework\.so"),
}
# FlashAttention 2 and 3, as in `_vllm_fa2_C`, are different libraries and not versions of one.
_VERSION = re.compile(r"(?<!_fa)(?<!attn)(?<!attention)\d+")
_NAMES_CUDA_MAJOR = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc)(?:[-.]\w+)?\.so\.(\d{1,3})\b")


def import_name(package_name: str) -> str:
    """Guess the name under which a package is imported."""
    return re.sub(r"[-.]", "_", package_name).lower()


def is_nvidias(name: str) -> bool:
    return bool(CUDA_LIBRARY.match(name) or NVIDIA_ADD_ON.match(name))


def cuda_major(library_names: Iterable[str]) -> str | None:
    """Return the major CUDA version of the first library whose name shows it."""
    matches = filter(None, map(_NAMES_CUDA_MAJOR.match, library_names))
    return next((match[1] for match in matches), None)


class Library(NamedTuple):
    path: str
    needed: list[str]
    has_gpu_code: bool
    packages: list[str]
    """The Python packages to import before the library may load, outermost first."""

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def framework(self) -> str | None:
        """Return the framework to which the library links."""
        linked = (f for f, own in FRAMEWORK_LIBRARIES.items() if any(map(own.match, self.needed)))
        return next(linked, None)

    @property
    def is_python_module(self) -> bool:
        return bool(re.fullmatch(r"\w+\.(abi3|cpython-[\w-]+)\.so|(?!lib)_\w+\.so", self.name))


def file_names(libraries: Iterable[Library]) -> str:
    """Name some libraries in a message: "a.so, b.so and 3 more"."""
    names = [library.name for library in libraries]
    *first, last = [*names[:2], f"{len(names) - 2} more"] if names[3:] else names
    return f"{', '.join(first)} and {last}" if first else last


def alternatives(libraries: Iterable[Library]) -> list[list[Library]]:
    """Group the libraries whose paths differ only in versions, such as cu12/core.so and cu13/core.so.

    A package picks one of such a group, so one that works is enough.
    """
    return list(grouped(libraries, lambda library: _VERSION.sub("#", library.path)).values())


class Extension(NamedTuple):
    name: str
    version: str
    libraries: list[Library]
    """The libraries that hold GPU code, or need CUDA or a framework, directly or through another."""
    framework: str | None = None
    """The framework that is imported before the libraries are loaded."""
    requires_framework: bool = False
    """Whether the package's metadata lists that framework."""
    built_for_torch: str | None = None
    """The release of PyTorch that the package names as its own."""
    is_from_index: bool = True
    """False if it was installed from a folder or a URL, so that an index may not have it."""
    has_cpu_libraries: bool = False
    own_dependencies: Mapping[str, str] = FrozenDict()
    """The path of each of its libraries that another of them needs, by name."""
    opened_later: tuple[str, ...] = ()
    """The names of CUDA libraries that the package opens only when it first uses a GPU."""
    absent_choice: str | None = None
    """The name of the library that the package will choose, if it has no such file."""
    is_cpu_build: bool = False
    """Whether this is a build without CUDA of a package that can be built with it."""

    def title(self) -> str:
        return f"{self.name} {self.version}".rstrip()

    def entry_libraries(self) -> list[Library]:
        """Return the libraries that no other needs. Loading these loads the rest."""
        needed = {name for library in self.libraries for name in library.needed}
        return [library for library in self.libraries if library.name not in needed]

    def top_packages(self) -> list[str]:
        """Return the Python packages that a user imports to get at the libraries."""
        tops = [name for library in self.entry_libraries() for name in library.packages[:1]]
        main = import_name(self.name)
        return [main] if main in tops else list(dict.fromkeys(tops))

    def cuda_major(self) -> str | None:
        needed = (name for library in self.libraries for name in library.needed)
        return cuda_major((*needed, *self.opened_later))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Extension:
        return cls(**{**fields, "libraries": [Library(*row) for row in fields["libraries"]]})
