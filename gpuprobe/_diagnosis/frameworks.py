"""Finds the installed PyTorch, CuPy and JAX from their files. Importing one would take seconds."""

from __future__ import annotations

import os
import re
from glob import escape, glob
from importlib.util import find_spec

from gpuprobe._base.errors import FormatError
from gpuprobe._base.result import Result
from gpuprobe._binaries import binary_targets
from gpuprobe._machine.system_files import Files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._base.jobs import Emit


class Framework(Result):
    name: str
    version: str | None
    folder: str
    has_cuda: bool
    cuda: str | None
    """The CUDA version that it was built with: "12.8", or "12" where it takes any minor one."""
    binary: str | None
    """The library that holds its kernels."""
    compiles: bool
    """Whether it compiles most kernels on first use, so that the binary holds only some."""


def _folders(package: str) -> list[str]:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # ValueError: a stand-in in sys.modules
        return []
    return list((spec and spec.submodule_search_locations) or ())


def _installed(package: str, version_file: str) -> str | None:
    """Return the package's folder. The version file tells it from a stray folder of that name."""
    return next((f for f in _folders(package) if os.path.isfile(f"{f}/{version_file}")), None)


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else None


def _assigned(name: str, source: str) -> str | None:
    return _first(rf"""^{name}\b[^=\n]*=\s*['"]([^'"\n]+)['"]""", source)


def _matching(folder: str, pattern: str) -> list[str]:
    return sorted(glob(f"{escape(folder)}/{pattern}"))


def _torch() -> list[Framework]:
    if not (folder := _installed("torch", "version.py")):
        return []
    source = Files(folder).text("/version.py")
    cuda = _first(r"^(\d{1,3}(?:\.\d{1,3})?)", _assigned("cuda", source) or "")
    return [
        Framework(
            name="PyTorch",
            version=_assigned("__version__", source),
            folder=folder,
            has_cuda=cuda is not None,
            cuda=cuda,
            binary=next(iter(_matching(folder, "lib/libtorch_cuda.so")), None),
            compiles=False,
        )
    ]


def _cupy() -> list[Framework]:
    if not (folder := _installed("cupy", "_version.py")):
        return []
    files = Files(folder)
    neighbours = "\n".join(Files(os.path.dirname(folder)).names("/"))
    cuda = _first(r'"cuda":\s*"(\d{1,3})\b', files.text("/.data/_wheel.json"))
    return [
        Framework(
            name="CuPy",
            version=_assigned("__version__", files.text("/_version.py")),
            folder=folder,
            has_cuda="cupy_rocm" not in neighbours,
            cuda=cuda or _first(r"^cupy_cuda(\d\d)", neighbours),
            binary=next(iter(_matching(folder, "cuda/cub.*so")), None),
            compiles=True,
        )
    ]


def _jax() -> list[Framework]:
    """Describe each of JAX's CUDA plugins. Older releases have CUDA inside jaxlib itself."""
    if not (folder := _installed("jaxlib", "version.py")):
        return []
    plugins = [
        plugin
        for home in _folders("jax_plugins")
        for plugin in _matching(home, "xla_cuda*/xla_cuda_plugin.so")
    ]
    return [
        Framework(
            name="JAX",
            version=_assigned("_version", Files(folder).text("/version.py")),
            folder=folder,
            has_cuda=bool(plugin or _matching(folder, "cuda/*.so")),
            cuda=_first(r"xla_cuda(\d{1,3})/[^/]*$", plugin),
            binary=plugin or None,
            compiles=True,
        )
        for plugin in plugins or [""]
    ]


def installed() -> list[Framework]:
    return [*_torch(), *_cupy(), *_jax()]


def read_binary(emit: Emit, path: str) -> object:
    """Read a library's targets in a child process, since it may be on a slow network disk."""
    try:
        return binary_targets(path)._libraries
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}") from None
