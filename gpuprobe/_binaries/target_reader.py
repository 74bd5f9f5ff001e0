"""Reads the targets of a binary, a folder or a wheel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuprobe._binaries.coverage import Part
from gpuprobe._binaries.members import Member, Trouble, Visitor
from gpuprobe._binaries.parts import read_parts
from gpuprobe._binaries.sources import Named, label_sources
from gpuprobe._binaries.targets import Targets

if TYPE_CHECKING:
    from gpuprobe._binaries.sources import SourceArgument


def read_libraries(named: Named) -> tuple[dict[str, list[Part]], list[Trouble]]:
    """Return the parts of each library that has kernels. A single file's label is empty."""
    libraries: dict[str, list[Part]] = {}

    def read(member: Member) -> None:
        if parts := read_parts(member.file):
            libraries.setdefault("" if member.is_named else member.group, []).extend(parts)

    visitor = Visitor(read, with_ptx=True)
    visitor.visit(named)
    return libraries, visitor.troubles


def binary_targets(source: SourceArgument) -> Targets:
    """List the architectures for which a binary, a PTX file, a folder or a wheel has kernels.

    `source` is a path or bytes. CUDA is not started. A host binary without GPU code has no targets.
    Raises FormatError for a damaged file or one of another kind. A damaged file inside a folder or
    a wheel is left out, and the verdict then says so.
    """
    (named,) = label_sources([source])
    libraries, troubles = read_libraries(named)
    for trouble in troubles:
        if trouble.is_named:
            raise trouble.error
    return Targets._of(libraries, [str(trouble) for trouble in troubles])
