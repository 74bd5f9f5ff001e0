"""Finds the targets for which one binary has kernels. Of each, it unpacks as little as it can."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import TypeVar

from gpuprobe import _core
from gpuprobe._base.errors import Error, FormatError
from gpuprobe._binaries.coverage import Build, Part
from gpuprobe._binaries.images import check_sizes, is_cubin, ptx_has_kernel, read_cubin
from gpuprobe._binaries.ptx import ptx_header
from gpuprobe._binaries.sources import Source

T = TypeVar("T")
_NO_VERSION = (0, 0)


def _kind(image: _core.Image) -> tuple[str, tuple[int, int], bool]:
    """Return all that an image's header says about where it runs."""
    return image["target"], image["version"], image["compression"] == "zstd"


def _likeliest_first(images: list[_core.Image]) -> Iterator[_core.Image]:
    """Order images for the search for a kernel: small ones are often empty, and large ones slow."""
    by_size = sorted(images, key=lambda image: -image["size"])
    yield by_size.pop(len(by_size) // 4)
    yield from by_size


def _build(file: Source, images: list[_core.Image]) -> Build | None:
    """Describe images that are all of one kind, or return None if none has a kernel."""
    target, version, is_zstd = _kind(images[0])
    if target.startswith("lto"):
        return Build(target, _NO_VERSION, None)
    ptx_version = _NO_VERSION if is_cubin(images[0]) else version
    try:
        for image in _likeliest_first(images):
            cubin = read_cubin(file, image) if is_cubin(image) else None
            if cubin["kernels"] if cubin else ptx_has_kernel(file, image):
                toolkit = cubin["toolkit_major"] if cubin else 0
                return Build(target, _core.oldest_driver(ptx_version, toolkit, is_zstd), None)
    except Error as error:
        return Build(target, _core.oldest_driver(ptx_version, 0, is_zstd), str(error))
    return None


def _grouped(items: Iterable[T], key: Callable[[T], object]) -> Iterable[list[T]]:
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups.values()


def _builds(file: Source, images: Iterable[_core.Image]) -> tuple[Build, ...]:
    return tuple(build for same in _grouped(images, _kind) if (build := _build(file, same)))


def _of_binary(file: Source) -> list[Part]:
    images = file.images()
    check_sizes(file, images)
    sources = _grouped((i for i in images if not i["is_link_input"]), itemgetter("container"))
    parts = [
        Part(builds, len(alike))
        for alike in _grouped(sources, lambda source: frozenset(map(_kind, source)))
        if (builds := _builds(file, chain.from_iterable(alike)))
    ]
    # A device link writes cubins alone. The PTX for the same kernels stays with its inputs.
    if not (ptx := _builds(file, (image for image in images if image["is_link_input"]))):
        return parts
    cubins_alone = [p for p in parts if all(build.target.startswith("sm_") for build in p.builds)]
    linked = [Part((*part.builds, *ptx), part.files) for part in cubins_alone] or [Part(ptx, 1)]
    return [part for part in parts if part not in cubins_alone] + linked


def read_parts(file: Source) -> list[Part]:
    if file.is_binary:
        return _of_binary(file)
    text = file.text()
    if not (header := ptx_header(text)):
        raise FormatError(
            "it is not a cubin, a fatbin, PTX, an object file, a library or a program"
        )
    build = Build(header[0], _core.oldest_driver(header[1], 0, False), None)
    return [Part((build,), 1)] if ".entry" in text else []
