"""Reads the cubins and PTX of a binary. Only a few at a time are mapped or decompressed."""

from __future__ import annotations

import os
from functools import partial
from importlib import import_module

from gpuprobe import _core
from gpuprobe._base.errors import Error, FormatError
from gpuprobe._binaries.sources import MAX_GROWTH, most_unpacked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from gpuprobe._binaries.sources import Source

MAX_CUBIN = 1 << 30
_WORTH_THREADS = 32 << 20
_LARGEST_ON_THREADS = 128 << 20
_MOST_THREADS = 8
_BATCH = 64
DECOMPRESSORS = ("lz4", "zstandard")


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise Error(
            f"reading compressed code needs the package {package} ({error}): pip install {package}"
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


def _unpack(file: Source, image: _core.Image) -> bytes:
    stored = file.read(image["offset"], image["stored_size"])
    if image["compression"] is None:
        return stored
    data = (_from_lz4 if image["compression"] == "lz4" else _from_zstd)(stored, image["size"])
    if data is None or len(data) != image["size"]:
        kind = "a cubin" if is_cubin(image) else "PTX"
        raise FormatError(f"corrupt: {kind} is not the {image['compression']} data that it claims")
    return data


def is_cubin(image: _core.Image) -> bool:
    return image["target"].startswith("sm_")


def read_cubin(file: Source, image: _core.Image) -> _core.Cubin:
    if image["compression"] is None:
        return _core.read_cubin(file.handle, image["offset"], image["size"])
    return _core.read_cubin(_unpack(file, image), 0, image["size"])


def ptx_has_kernel(file: Source, image: _core.Image) -> bool:
    return b".entry" in _unpack(file, image)


def check_sizes(file: Source, images: list[_core.Image]) -> None:
    """Refuse images that claim to unpack to more than the stated limits."""
    sizes = [image["size"] for image in images]
    if max(sizes, default=0) > MAX_CUBIN:
        raise FormatError(
            f"a cubin claims {max(sizes):,} bytes, over the limit of {MAX_CUBIN >> 30} GiB"
        )
    if sum(sizes) > most_unpacked(file.size):
        raise FormatError(
            f"its cubins claim {sum(sizes):,} bytes, over the limit of {MAX_GROWTH} times its size"
        )


def _read_images(file: Source, cubins: list[_core.Image]) -> Iterator[_core.Cubin]:
    """Read the cubins, on several threads if that pays. Decompressing releases the GIL."""
    sizes = [image["size"] for image in cubins if image["compression"]]
    # Several huge cubins at once would multiply the memory.
    if sum(sizes) < _WORTH_THREADS or max(sizes) > _LARGEST_ON_THREADS:
        yield from (read_cubin(file, image) for image in cubins)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
        for start in range(0, len(cubins), _BATCH):
            # A whole batch before any of it is used, so that no thread outlives the open file.
            yield from list(pool.map(partial(read_cubin, file), cubins[start : start + _BATCH]))


def read_cubins(file: Source, cubins: list[_core.Image]) -> Iterator[dict[str, Any]]:
    """Return the fields of each kernel in `cubins`, which are images of `file`."""
    check_sizes(file, cubins)
    for cubin, image in zip(_read_images(file, cubins), cubins, strict=True):
        kernels = cubin["kernels"]
        own, listed = kernels[0]["arch"] if kernels else image["target"], image["target"]
        if own.rstrip("af") != listed.rstrip("af"):
            raise FormatError(f"corrupt: a cubin for {own} is listed as {listed}")
        arch = max(own, listed)  # only the fatbin records an `f`
        for fields in kernels:
            yield {**fields, "arch": arch}
