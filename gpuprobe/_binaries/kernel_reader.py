"""The kernels in binaries, folders, wheels and compilers' output."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuprobe._base.errors import FormatError
from gpuprobe._binaries import records
from gpuprobe._binaries.kernel import Kernel, Kernels
from gpuprobe._binaries.members import Member, Trouble, Visitor
from gpuprobe._binaries.merging import merge_logs
from gpuprobe._binaries.naming import demangle
from gpuprobe._binaries.sources import UNNAMED, Named, label_sources

if TYPE_CHECKING:
    from gpuprobe._binaries.sources import SourceArgument


class Reading(NamedTuple):
    groups: dict[str, list[Kernel]]
    """The wanted kernels of each library, log, or folder of loose cubins."""
    total: int
    """How many kernels there are, wanted or not."""
    troubles: list[Trouble]
    doubts: list[str]
    """Why a log's figures may be incomplete or wrong."""


class _Collector:
    def __init__(self, likely_arch: Callable[[], str | None], is_alone: bool) -> None:
        self.likely_arch, self.is_alone = likely_arch, is_alone
        self.files: list[tuple[str, list[dict[str, Any]]]] = []  # each with its group
        self.logs: list[list[dict[str, Any]]] = []
        self.built: list[dict[str, Any]] = []
        self.doubts: list[str] = []

    def read(self, member: Member) -> None:
        if not member.file.is_binary:
            found, doubts = records.from_log(member.file.text(), self.likely_arch)
            self.logs.append(found)
            self.doubts += [f"{member.label}: {doubt}" for doubt in doubts]
        elif (built := records.from_binary(member)) is not None:
            found = built
            self.built += built
        elif member.is_named and self.is_alone:
            raise FormatError("it holds no CUDA code")
        else:  # a folder, or a glob such as *.o, also takes in host code
            return
        for record in found:
            record["file"] = None if member.label == UNNAMED else member.label
        self.files.append((member.group, found))

    def name_and_merge(self) -> None:
        everything = [record for _, found in self.files for record in found]
        readable = demangle(record["mangled_name"] or "" for record in everything)
        for record in everything:
            if mangled := record["mangled_name"]:
                record["name"] = readable.get(mangled, mangled)
        if stale := merge_logs(self.built, self.logs):
            self.doubts.append(
                f"the log and the binary disagree about {stale[0][:200]}, so its spills were not "
                "taken from the log. Give those of one build, and after a device link add -Xnvlink -v"
            )


def read_groups(
    sources: list[Named],
    *,
    likely_arch: Callable[[], str | None] = lambda: None,
    wanted: Callable[[str, str | None], bool] = lambda name, mangled_name: True,
) -> Reading:
    """Read all that can be read. `likely_arch` is asked only about a log that names none."""
    collector = _Collector(likely_arch, is_alone=len(sources) == 1)
    visitor = Visitor(collector.read, with_ptx=False)
    for named in sources:
        visitor.visit(named)
    collector.name_and_merge()
    groups: dict[str, list[Kernel]] = {}
    for group, found in collector.files:
        if chosen := [Kernel._from_dict(r) for r in found if wanted(r["name"], r["mangled_name"])]:
            groups.setdefault(group, []).extend(chosen)
    total = sum(len(found) for _, found in collector.files)
    return Reading(groups, total, visitor.troubles, collector.doubts)


def load_kernels(
    sources: list[Named], likely_arch: Callable[[], str | None] = lambda: None
) -> Kernels:
    """Read the kernels for a caller in Python. An unreadable member of a folder or a zip only warns."""
    groups, total, troubles, doubts = read_groups(sources, likely_arch=likely_arch)
    for trouble in troubles:
        if trouble.is_named or not total:
            raise trouble.error
    for message in (*(f"left out {trouble}" for trouble in troubles), *doubts):
        warnings.warn(message, stacklevel=3)
    return Kernels(kernel for kernels in groups.values() for kernel in kernels)


def read_kernels(source: SourceArgument | Sequence[SourceArgument]) -> Sequence[Kernel]:
    """Read what each kernel uses, for each architecture it was built for. Needs no GPU or toolkit.

    `source` is a path or bytes: a cubin, a fatbin, an object file, a library, a program, a wheel, a
    folder such as Triton's cache, or the output of `ptxas -v`, `nvlink -v` or `cuobjdump
    -res-usage`. In a list of them, a log adds its spills to the binary of the same build.

    Raises FormatError if the source is damaged, holds only PTX, reports a failed build, or is
    something else. A damaged file inside a folder or a wheel gives a warning.
    """
    return load_kernels(label_sources(source))
