"""Reads the cubins and PTX inside a binary, decompressing only a few at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from gpuprobe import _core
from gpuprobe._base.errors import Error, FormatError
from gpuprobe._binaries.builds import kind_of
from gpuprobe._binaries.sources import MAX_GROWTH, OpenFile, max_unpacked_size

_MAX_CUBIN = 1 << 30
_MIN_BYTES_FOR_THREADS = 32 << 20
_MAX_CUBIN_FOR_THREADS = 128 << 20
_MAX_THREADS = 8
_CUBINS_PER_BATCH = 64
DECOMPRESSORS = ("lz4", "zstandard")
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$%]+)")
_TILE_PLACEHOLDER = "__$dummy_kernel"  # nvcc --enable-tile adds it to a file with no tile kernel


def _import_decompressor(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise Error(
            f"reading compressed code needs the package {package} ({error}): pip install {package}"
        ) from None


def _decompress(compression: str, data: bytes, size: int) -> bytes | None:
    """Return the `size` bytes that `data` should hold, or None if it is corrupt."""
    if compression == "lz4":
        lz4 = _import_decompressor("lz4.block")
        with suppress(lz4.LZ4BlockError, ValueError, OverflowError):
            return bytes(lz4.decompress(data, uncompressed_size=size))
    else:
        zstd = _import_decompressor("zstandard")
        with suppress(zstd.ZstdError):
            # zstandard ignores max_output_size if the frame states a size (-1 if it does not).
            if zstd.frame_content_size(data) in (size, -1):
                return bytes(zstd.ZstdDecompressor().decompress(data, max_output_size=size))
    return None


def _unpack_stored(file: OpenFile, image: _core.Image, size: int) -> bytes:
    stored = file.read(image["offset"], image["stored_size"])
    if image["compression"] is None:
        return stored
    data = _decompress(image["compression"], stored, size)
    if data is None or len(data) != size:
        kind = "a cubin" if is_cubin(image) else kind_of(image["target"])
        raise FormatError(f"corrupt: {kind} is not the {image['compression']} data that it claims")
    return data


def _unpack(file: OpenFile, image: _core.Image) -> bytes:
    if image["bundle"] is None:
        return _unpack_stored(file, image, image["size"])
    start, bundle_size = image["bundle"]
    offset, bundle = file.last_bundle
    if offset != image["offset"]:
        bundle = _unpack_stored(file, image, bundle_size)
        file.last_bundle = image["offset"], bundle
    return bundle[start : start + image["size"]]


def is_cubin(image: _core.Image) -> bool:
    return image["target"].startswith("sm_")


def unknown_kind_message(target: str) -> str:
    if not (kind := int(target.partition("_")[2])):
        return "GPU code among its data is damaged or too new, and was not read"
    return f"a fatbin entry is of the unknown kind {kind:#x}, and was not read"


def read_cubin(file: OpenFile, image: _core.Image) -> _core.Cubin:
    if image["compression"] is None and image["bundle"] is None:
        cubin = _core.read_cubin(file.handle, image["offset"], image["size"])
    else:
        data = _unpack(file, image)
        cubin = _core.read_cubin(data, 0, len(data))
    cubin["kernels"] = [k for k in cubin["kernels"] if k["mangled_name"] != _TILE_PLACEHOLDER]
    return cubin


def ptx_kernel_names(ptx: bytes) -> list[str]:
    return [name.decode() for name in _PTX_KERNEL.findall(ptx)]


def kernel_names(file: OpenFile, image: _core.Image) -> Sequence[str | None]:
    """List an image's kernels. Tile IR and LTO IR are not parsed, and count as one with no name."""
    kind = kind_of(image["target"])
    if kind == "cubin":
        return [kernel["mangled_name"] for kernel in read_cubin(file, image)["kernels"]]
    if kind == "PTX":
        return ptx_kernel_names(_unpack(file, image))
    if kind == "Tile IR" and _TILE_PLACEHOLDER.encode() in _unpack(file, image):
        return []
    return [None]


def ptx_header(text: str) -> tuple[str, tuple[int, int]] | None:
    """Return the target and the language version, if `text` is PTX."""
    version = re.search(r"^[ \t]*\.version[ \t]+([0-9]{1,2})\.([0-9]{1,2})\b", text, re.MULTILINE)
    target = version and re.search(r"\.target[ \t]+(?:sm|compute)_([0-9]{2,3}[af]?)\b", text)
    if not version or not target:
        return None
    return f"compute_{target[1]}", (int(version[1]), int(version[2]))


def check_sizes(file: OpenFile, images: list[_core.Image]) -> None:
    """Raise FormatError if the images claim to unpack to more than our limits."""
    sizes = [image["size"] for image in images if not image["bundle"]]
    sizes += {image["offset"]: image["bundle"][1] for image in images if image["bundle"]}.values()
    if max(sizes, default=0) > _MAX_CUBIN:
        raise FormatError(
            f"a cubin claims {max(sizes):,} bytes, over the limit of {_MAX_CUBIN >> 30} GiB"
        )
    if sum(sizes) > max_unpacked_size(file.size):
        raise FormatError(
            f"its cubins claim {sum(sizes):,} bytes, over the limit of {MAX_GROWTH} times its size"
        )


def _read_images(file: OpenFile, cubins: list[_core.Image]) -> Iterator[_core.Cubin]:
    """Read the cubins, on several threads if there is much to decompress, which frees the GIL."""
    sizes = [image["size"] for image in cubins if image["compression"] and not image["bundle"]]
    read = partial(read_cubin, file)
    # Several huge cubins at once would multiply the memory.
    if sum(sizes) < _MIN_BYTES_FOR_THREADS or max(sizes) > _MAX_CUBIN_FOR_THREADS:
        yield from map(read, cubins)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS)) as pool:
        for start in range(0, len(cubins), _CUBINS_PER_BATCH):
            # Finish the batch before yielding: the caller may stop early and close the file.
            yield from list(pool.map(read, cubins[start : start + _CUBINS_PER_BATCH]))


def read_cubins(file: OpenFile, cubins: list[_core.Image]) -> Iterator[dict[str, Any]]:
    """Yield a record for each kernel in `cubins`, which are images of `file`."""
    check_sizes(file, cubins)
    for cubin, image in zip(_read_images(file, cubins), cubins, strict=True):
        kernels = cubin["kernels"]
        actual, listed = kernels[0]["arch"] if kernels else image["target"], image["target"]
        if actual.rstrip("af") != listed.rstrip("af"):
            raise FormatError(f"corrupt: a cubin for {actual} is listed as {listed}")
        arch = max(actual, listed)  # keep the suffix: only the fatbin records the `f` of sm_100f
        for fields in kernels:
            yield {**fields, "arch": arch}
