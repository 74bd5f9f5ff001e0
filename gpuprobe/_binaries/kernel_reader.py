"""The kernels in a binary or in a compiler's output."""

from __future__ import annotations

import warnings

from gpuprobe._base.errors import FormatError
from gpuprobe._binaries import naming, sources
from gpuprobe._binaries.kernel import Kernel, Kernels
from gpuprobe._binaries.ptx import ptx_header

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from gpuprobe._binaries.log import ArchHint

MAX_KERNELS = 2_000_000


def _no_registers(kind: str, target: str) -> str:
    arch = "sm_" + target.partition("_")[2]
    return (
        f"it holds only {kind}, which has no register count until it is compiled for a GPU: build "
        f"with `nvcc -arch={arch}`"
        + (f", or run `ptxas -v -arch={arch} FILE.ptx`" if kind == "PTX" else " and link it")
    )


def _from_binary(file: sources.Source, allow_none: bool) -> Iterable[dict[str, Any]]:
    from gpuprobe._binaries.cubins import read_cubins

    images = file.images()
    if cubins := [image for image in images if image["target"].startswith("sm_")]:
        return read_cubins(file, cubins)
    if images:
        target = images[0]["target"]
        raise FormatError(_no_registers("LTO IR" if target.startswith("lto") else "PTX", target))
    if allow_none:
        return ()
    raise FormatError("it holds no CUDA code")


def _from_text(text: str, label: str, likely_arch: ArchHint) -> Iterable[dict[str, Any]]:
    from gpuprobe._binaries.log import read_log

    kernels, doubts = read_log(text, likely_arch)
    for doubt in doubts:
        warnings.warn(f"{label}: {doubt}", stacklevel=4)
    if kernels:
        return kernels
    if header := ptx_header(text):
        raise FormatError(_no_registers("PTX", header[0]))
    raise FormatError(
        "it is not a CUDA binary, and has no kernel's figures from ptxas, nvlink or cuobjdump. "
        "Compile it with `nvcc -Xptxas -v`, which prints them to stderr"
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


def load_kernels(
    source: sources.SourceArgument,
    label: str | None = None,
    *,
    likely_arch: ArchHint = lambda: None,
    allow_none: bool = False,
) -> Kernels:
    """Read a source's kernels. `allow_none` accepts a host binary that has no GPU code."""
    label = label or sources.label_of(source)
    with sources.opened(source, label) as file:
        records = _distinct(
            _from_binary(file, allow_none)
            if file.is_binary
            else _from_text(file.text(), label, likely_arch)
        )
    readable = naming.demangle(record["mangled_name"] or "" for record in records)
    for record in records:
        if mangled := record["mangled_name"]:
            record["name"] = readable.get(mangled, mangled)
    return Kernels(map(Kernel._from_dict, _linked_first(records)))


def read_kernels(source: sources.SourceArgument) -> Sequence[Kernel]:
    """Say what each kernel uses, for each architecture it was built for. Needs no GPU and no toolkit.

    `source` is a path or bytes: a cubin, a fatbin, an object file, a library, a program, or the
    output of `ptxas -v`, `nvlink -v` or `cuobjdump -res-usage`. Raises FormatError if it is
    damaged, holds only PTX, or is something else.
    """
    return load_kernels(source)
