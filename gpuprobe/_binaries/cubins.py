"""The kernels of every cubin in a binary. Only a few cubins at a time are mapped or decompressed."""

from __future__ import annotations

import os
from functools import partial
from importlib import import_module

from gpuprobe import _core
from gpuprobe._base.errors import Error, FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from gpuprobe._binaries.sources import Source

MAX_CUBIN = 1 << 30
MAX_GROWTH = 100  # of a whole file; NVIDIA's libraries grow up to 10 times
ALWAYS_ALLOWED = 256 << 20  # since one small cubin of zeros can grow far more
_WORTH_THREADS = 32 << 20
_MOST_THREADS = 4
_BATCH = 32


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise Error(
            f"reading compressed cubins needs the package {name.partition('.')[0]}: "
            "pip install 'gpuprobe[binaries]'"
        ) from None


def _from_lz4(data: bytes, size: int) -> bytes | None:
    lz4 = _library("lz4.block")
    try:
        return bytes(lz4.decompress(data, uncompressed_size=size))
    except (lz4.LZ4BlockError, ValueError, OverflowError):
        return None


def _from_zstd(data: bytes, size: int) -> bytes | None:
    zstd = _library("zstandard")
    try:
        # The library would believe the frame's own size over ours.
        if zstd.frame_content_size(data) not in (size, -1):
            return None
        return bytes(zstd.ZstdDecompressor().decompress(data, max_output_size=size))
    except zstd.ZstdError:
        return None


def _read_image(file: Source, image: _core.Image) -> list[_core.CubinKernel]:
    if image["compression"] is None:
        return _core.read_cubin(file.handle, image["offset"], image["size"])
    decompress = _from_lz4 if image["compression"] == "lz4" else _from_zstd
    cubin = decompress(file.read(image["offset"], image["stored_size"]), image["size"])
    if cubin is None or len(cubin) != image["size"]:
        raise FormatError(f"corrupt: a cubin is not the {image['compression']} data that it claims")
    return _core.read_cubin(cubin, 0, len(cubin))


def _check_sizes(file: Source, cubins: list[_core.Image]) -> None:
    sizes = [image["size"] for image in cubins]
    if max(sizes) > MAX_CUBIN:
        raise FormatError(
            f"a cubin claims {max(sizes):,} bytes, over the limit of {MAX_CUBIN >> 30} GiB"
        )
    if sum(sizes) > max(MAX_GROWTH * file.size, ALWAYS_ALLOWED):
        raise FormatError(
            f"its cubins claim {sum(sizes):,} bytes, over the limit of {MAX_GROWTH} times its size"
        )


def _read_images(file: Source, cubins: list[_core.Image]) -> Iterator[list[_core.CubinKernel]]:
    """Read the cubins, on several threads if that pays. Decompressing releases the GIL."""
    sizes = [image["size"] for image in cubins if image["compression"]]
    # Several huge cubins at once would multiply the memory.
    if sum(sizes) < _WORTH_THREADS or max(sizes) > _WORTH_THREADS:
        yield from (_read_image(file, image) for image in cubins)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
        for start in range(0, len(cubins), _BATCH):
            # A whole batch before any of it is used, so that no thread outlives the open file.
            yield from list(pool.map(partial(_read_image, file), cubins[start : start + _BATCH]))


def read_cubins(file: Source, cubins: list[_core.Image]) -> Iterator[dict[str, Any]]:
    """Return the fields of each kernel in `cubins`, which are images of `file`."""
    _check_sizes(file, cubins)
    for kernels, image in zip(_read_images(file, cubins), cubins, strict=True):
        own, listed = kernels[0]["arch"] if kernels else image["target"], image["target"]
        if own.rstrip("af") != listed.rstrip("af"):
            raise FormatError(f"corrupt: a cubin for {own} is listed as {listed}")
        arch = max(own, listed)  # only the fatbin records an `f`
        for fields in kernels:
            yield {**fields, "arch": arch}
