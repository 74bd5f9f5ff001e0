"""Visits each binary of a file, a folder, a wheel or a zip. One that cannot be read hides no other."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from gpuprobe._base.errors import Error, FormatError
from gpuprobe._binaries.sources import (
    BINARY_MAGIC,
    ZIP_MAGIC,
    Named,
    Source,
    opened,
    unreadable_kind,
)

_HEAD = 64
_LARGEST_SIBLING = 1 << 20
_ELF_32 = b"\x7fELF\x01"  # CUDA has no 32-bit hosts
_DEVICE_CODE = (".cubin", ".fatbin", ".ptx")
_HOST_CODE = re.compile(r"\.(so(\.[0-9.]+)?|o|a|dll|pyd)$")


class Member(NamedTuple):
    label: str
    group: str
    """What it is judged with. Loose cubins and PTX go with their folder, and a library stands alone."""
    file: Source
    is_named: bool
    """Whether the user named this very file."""
    sibling: Callable[[str], bytes | None]
    """Reads the file that has the same name with another suffix, if there is one."""


class Trouble(NamedTuple):
    """A file that could not be read. The error's message names it."""

    error: Exception
    is_named: bool

    def __str__(self) -> str:
        error = self.error
        return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)


def _sibling_on_disk(path: str, suffix: str) -> bytes | None:
    name = os.path.splitext(path)[0] + suffix
    if not os.path.isfile(name):
        return None
    with open(name, "rb") as file:
        return file.read(_LARGEST_SIBLING)


class Visitor:
    """Calls `read` for each member, and keeps what goes wrong in `troubles`."""

    def __init__(self, read: Callable[[Member], None], *, with_ptx: bool) -> None:
        self.read, self.with_ptx = read, with_ptx
        self.troubles: list[Trouble] = []
        self.seen: set[tuple[int, int]] = set()

    @contextmanager
    def noting_trouble(self, label: str, is_named: bool = False) -> Iterator[None]:
        try:
            yield
        except Error as error:
            error.args = (f"{label}: {error}",)
            self.troubles.append(Trouble(error, is_named))
        except OSError as error:
            error.filename = error.filename or label
            self.troubles.append(Trouble(error, is_named))
        except MemoryError:
            cause = "this process ran out of memory while reading it"
            fix = "A file is mapped whole, so `ulimit -v` must be well above its size"
            self.troubles.append(Trouble(Error(f"{label}: {cause}. {fix}"), is_named))

    def visit(self, named: Named) -> None:
        label, source = named
        path = os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else None
        with self.noting_trouble(label, is_named=True):
            if path is not None and os.path.isdir(path):
                self.seen.clear()
                self.visit_folder(path, label)
                return
            with opened(source) as file:
                if file.head.startswith(ZIP_MAGIC):
                    self.visit_zip(file, label)
                else:
                    sibling = partial(_sibling_on_disk, path) if path else lambda suffix: None
                    self.read(Member(label, label, file, True, sibling))

    def is_wanted(self, name: str, head: bytes) -> bool:
        """Say whether a member may hold GPU code. One that only its name marks so is an error."""
        if head.startswith(BINARY_MAGIC):
            return not head.startswith(_ELF_32)
        if name.endswith(".ptx"):
            return self.with_ptx
        kind = unreadable_kind(head)
        if name.endswith(_DEVICE_CODE) or (kind and _HOST_CODE.search(name)):
            raise FormatError(f"it is {kind or 'damaged, or not what its name says'}")
        return False

    def is_new(self, path: str) -> bool:
        """Say whether no other link has led to this file or folder yet."""
        facts = os.stat(path)
        count = len(self.seen)
        self.seen.add((facts.st_dev, facts.st_ino))
        return len(self.seen) > count

    def visit_folder(self, top: str, group: str) -> None:
        def note(error: OSError) -> None:
            self.troubles.append(Trouble(error, is_named=error.filename == top))

        for folder, folders, names in os.walk(top, onerror=note, followlinks=True):
            folders[:] = sorted(folders) if (is_new := self.is_new(folder)) else []
            paths = (os.path.join(folder, name) for name in names if is_new)
            for path in sorted(paths, key=lambda path: (os.path.islink(path), path)):
                with self.noting_trouble(path):
                    self.visit_file(path, group)

    def visit_file(self, path: str, group: str) -> None:
        if not os.path.isfile(path) or not self.is_new(path):  # opening a pipe would wait for ever
            return
        with open(path, "rb") as stream:
            head = stream.read(_HEAD)
        if path.endswith((".whl", ".zip")) and head.startswith(ZIP_MAGIC):
            with opened(path) as file:
                self.visit_zip(file, path)
        elif self.is_wanted(path, head):
            with opened(path) as file:
                self.read_member(path, group, file, partial(_sibling_on_disk, path))

    def visit_zip(self, file: Source, label: str) -> None:
        from gpuprobe._binaries.zips import open_zip

        with open_zip(file) as archive:
            for entry in archive.entries:
                path = f"{label}/{entry.filename}"
                with self.noting_trouble(path):
                    if self.is_wanted(path, archive.head(entry, _HEAD)):
                        with archive.opened(entry) as member:
                            sibling = partial(archive.sibling, entry, _LARGEST_SIBLING)
                            self.read_member(path, label, member, sibling)

    def read_member(
        self, path: str, group: str, file: Source, sibling: Callable[[str], bytes | None]
    ) -> None:
        self.read(
            Member(path, group if path.endswith(_DEVICE_CODE) else path, file, False, sibling)
        )
