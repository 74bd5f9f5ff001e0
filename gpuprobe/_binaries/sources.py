"""Opens a `source` argument, tells a binary from text, and names the file in its errors."""

from __future__ import annotations

import codecs
import os
import stat
from contextlib import contextmanager

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError, Error, FormatError
from gpuprobe._base.streams import read_stdin, read_stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TypeAlias

    SourceArgument: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

MAX_FILE = 64 << 30
MAX_UNMAPPED = 512 << 20  # text, and whatever comes through a pipe, is held in memory

_BINARY_MAGIC = (b"\x7fELF", b"\x50\xed\x55\xba", b"!<arch>\n")
_UNREADABLE_MAGIC = {
    b"PK\x03\x04": "a zip file or a wheel: unpack it first",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"\xfd7zXZ": "compressed with xz: unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
    b"MZ\x90\x00": "a Windows binary: give the output of `cuobjdump -res-usage` for it instead",
    b"!<thin>\n": "a thin archive: give the object files that it lists",
    b"version https://git-lfs": "a Git LFS pointer: fetch the file with `git lfs pull`",
}


class Source:
    """`handle` is the bytes themselves or a file descriptor."""

    def __init__(self, handle: bytes | int, size: int) -> None:
        self.handle, self.size = handle, size
        if size > MAX_FILE:
            raise FormatError(f"over the limit of {MAX_FILE >> 30} GiB for one file")
        if not size:
            raise FormatError("it is empty")
        self.head = self.read(0, 4096)
        self.is_binary = self.head.startswith(_BINARY_MAGIC)

    def read(self, offset: int, size: int) -> bytes:
        if isinstance(self.handle, bytes):
            return self.handle[offset : offset + size]
        return os.pread(self.handle, size, offset)

    def images(self) -> list[_core.Image]:
        return _core.find_images(self.handle, 0, self.size)

    def text(self) -> str:
        for magic, kind in _UNREADABLE_MAGIC.items():
            if self.head.startswith(magic):
                raise FormatError(f"it is {kind}")
        if self.size > MAX_UNMAPPED:
            raise FormatError(
                f"it is no CUDA binary, and over the limit of {MAX_UNMAPPED >> 20} MiB for text"
            )
        return _decode(self.read(0, self.size))


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    for zeros, encoding in ((data[1:256:2], "utf-16-le"), (data[:256:2], "utf-16-be")):
        if zeros.count(0) > 0.9 * len(zeros):
            return data.decode(encoding, "replace")
    # What is left of UTF-16 that was appended to a plain log is ASCII between zeros.
    data = data.replace(b"\0", b"")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def read_piped() -> bytes:
    """Read what `-` stands for."""
    if data := read_stdin(MAX_UNMAPPED):
        return data
    raise FormatError("stdin is empty: the compiler prints to stderr, so put 2>&1 before the |")


def is_source(value: object) -> bool:
    return isinstance(value, (str, os.PathLike, bytes, bytearray, memoryview))


def label_of(source: SourceArgument) -> str:
    return os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else "the data"


@contextmanager
def _named(label: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        error.args = (f"{label}: {error}",)
        raise
    except MemoryError:
        raise Error(
            f"{label}: this process ran out of memory while reading it. A file is mapped whole, "
            "so `ulimit -v` must be well above its size"
        ) from None


@contextmanager
def opened(source: SourceArgument, label: str | None = None) -> Iterator[Source]:
    """Open a source. A FormatError raised inside gets the file's name."""
    if not is_source(source):
        raise TypeError(f"source must be a path or bytes, not {type(source).__name__}")
    label = label or label_of(source)
    if not isinstance(source, (str, os.PathLike)):
        data = bytes(source)
        with _named(label):
            yield Source(data, len(data))
        return
    if "\n" in label and not os.path.exists(source):
        raise ArgumentError(
            "a str is taken as a path: give the text itself as bytes, with .encode()"
        )
    with open(source, "rb") as file:
        facts = os.fstat(file.fileno())
        piped = None if stat.S_ISREG(facts.st_mode) else read_stream(file, label, MAX_UNMAPPED)
        with _named(label):
            yield (
                Source(file.fileno(), facts.st_size) if piped is None else Source(piped, len(piped))
            )


def named_sources(files: list[str]) -> Iterator[tuple[str, str | bytes]]:
    """Give the label and the source of each file of a command line."""
    for file in dict.fromkeys(files):
        yield ("stdin", read_piped()) if file == "-" else (file, file)
