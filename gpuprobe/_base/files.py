"""Writes the files that users ask for, without ever losing what was there."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

STDOUT, STDERR = 1, 2


def standard_stream_at(path: str) -> int | None:
    """Return the descriptor of our stdout or stderr, if `path` is where that stream goes."""
    for descriptor in (STDOUT, STDERR):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _is_stream(path: str) -> bool:
    """Say whether `path` is a pipe, a device, or a file that some process has open (/dev/fd/3)."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return True
    except FileNotFoundError:
        return False
    folder = os.path.realpath(os.path.dirname(path))
    if folder.startswith("/proc/"):
        return True
    return os.path.islink(path) and _is_stream(os.path.join(folder, os.readlink(path)))


@contextmanager
def _draft_beside(path: str) -> Iterator[BinaryIO]:
    """Open a new file in the folder of `path`. It is removed unless it has been renamed."""
    folder = os.path.dirname(os.path.realpath(path))
    name = os.path.join(folder, f".gpuprobe-{os.urandom(8).hex()}.tmp")
    try:
        with open(name, "xb") as draft:
            yield draft
    except OSError as error:  # the draft's name would mean nothing to the user
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(OSError):
            os.unlink(name)


def _replace(path: str, data: bytes) -> None:
    with _draft_beside(path) as draft:
        with suppress(FileNotFoundError):
            os.fchmod(draft.fileno(), stat.S_IMODE(os.stat(path).st_mode))
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
        os.replace(draft.name, os.path.realpath(path))


def write_file(path: str, text: str) -> None:
    """Replace a file whole or not at all. A stream, such as a job's log, is appended to instead."""
    descriptor = standard_stream_at(path)
    if descriptor is None and not _is_stream(path):
        _replace(path, text.encode())
        return
    if descriptor and (printed := sys.stdout if descriptor == STDOUT else sys.stderr):
        printed.flush()
    # Our own descriptor shares its position with the shell's, so later output follows ours.
    with open(os.dup(descriptor), "wb") if descriptor else open(path, "ab") as stream:
        stream.write(text.encode())


def check_writable(path: str) -> None:
    """Raise the OSError that write_file() would, before any long work is done."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if standard_stream_at(path) is None and not _is_stream(path):
        with _draft_beside(path):
            pass
