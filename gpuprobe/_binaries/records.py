"""Reads the kernels of one binary or one log, each as a dict of the fields of Kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from gpuprobe import _core
from gpuprobe._base.errors import FormatError, NoRegistersError
from gpuprobe._binaries.images import check_sizes, is_cubin, ptx_has_kernel, read_cubins
from gpuprobe._binaries.members import Member
from gpuprobe._binaries.ptx import ptx_header
from gpuprobe._binaries.sources import Source
from gpuprobe._binaries.triton import launch_fields, read_metadata

MAX_KERNELS = 2_000_000


def _no_registers(kind: str, target: str) -> str:
    arch = "sm_" + target.partition("_")[2]
    return (
        f"it holds only {kind}, which has no register count until it is compiled for a GPU: build "
        f"with `nvcc -arch={arch}`"
        + (f", or run `ptxas -v -arch={arch} FILE.ptx`" if kind == "PTX" else " and link it")
    )


def _distinct(records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop repeated records: a template's kernel comes once for each source file that uses it."""
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    names: dict[str | None, str | None] = {}  # one copy of each serves every architecture
    for count, record in enumerate(records):
        if count == MAX_KERNELS:
            raise FormatError(f"over the limit of {MAX_KERNELS:,} kernels")
        record["mangled_name"] = names.setdefault(record["mangled_name"], record["mangled_name"])
        found.setdefault(tuple(record.values()), record)
    return list(found.values())


def _linked_first(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the inputs of a device link where an archive also holds its result."""
    if not any(record.get("relocatable") for record in records):
        return records
    linked = {(r["mangled_name"], r["arch"]) for r in records if not r["relocatable"]}
    return [
        r for r in records if not r["relocatable"] or (r["mangled_name"], r["arch"]) not in linked
    ]


def _add_triton_metadata(member: Member, records: list[dict[str, Any]]) -> None:
    data = member.sibling(".json") if member.label.endswith(".cubin") else None
    metadata = None if data is None else read_metadata(data)
    for record in records:
        # Triton 2 appends the numbers of the specialized arguments to the name.
        if metadata and record["mangled_name"].startswith(str(metadata.get("name", ""))):
            record.update(launch_fields(metadata, record))


def _uncompiled_target(file: Source, images: list[_core.Image]) -> str | None:
    """Return the target of any PTX that has a kernel, or of any LTO IR."""
    others = [image for image in images if not is_cubin(image)]
    check_sizes(file, others)
    for image in others:
        if image["target"].startswith("lto") or ptx_has_kernel(file, image):
            return image["target"]
    return None


def from_binary(member: Member) -> list[dict[str, Any]] | None:
    """Return None for a host binary that has no GPU code."""
    images = member.file.images()
    if not images:
        return None
    cubins = [image for image in images if is_cubin(image)]
    records = _linked_first(_distinct(read_cubins(member.file, cubins)))
    if not records and (target := _uncompiled_target(member.file, images)):
        raise NoRegistersError(
            _no_registers("LTO IR" if target.startswith("lto") else "PTX", target)
        )
    _add_triton_metadata(member, records)
    return records


def from_log(
    text: str, likely_arch: Callable[[], str | None]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the records, and what the log leaves in doubt."""
    from gpuprobe._binaries.build_errors import refuse_failed_build
    from gpuprobe._binaries.log import read_log

    refuse_failed_build(text)
    records, doubts = read_log(text, likely_arch)
    if records:
        return _distinct(records), doubts
    if header := ptx_header(text):
        raise NoRegistersError(_no_registers("PTX", header[0]))
    raise FormatError(
        "it is not a CUDA binary, and has no kernel's figures from ptxas, nvlink or cuobjdump. "
        "Compile it with `nvcc -Xptxas -v`, which prints them to stderr"
    )
