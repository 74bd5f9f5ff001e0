"""Undoes what terminals, build tools, editors and mail do to the lines of a compiler's output."""

from __future__ import annotations

import re

from gpuprobe._base.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

NUMBER = r"(?<![0-9])[0-9]{1,10}"
ARCH = r"(sm_[1-9][0-9]{1,2}[af]?)\b"

_LONGEST_LINE = 1 << 16
_ESCAPES = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|␛)\[[0-9;?]*[A-Za-z]|\x1b\(B")
_QUOTES = '"`\u00b4\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb'
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_PLAIN = str.maketrans(_QUOTES, "'" * len(_QUOTES), _INVISIBLE)
# MSBuild's "3>" and BuildKit's "#12" tell apart the jobs of a parallel build.
_JOB = re.compile(r"(?:[^<]{0,40}? )??(?:([0-9]{1,4})>|#([0-9]{1,4}) )")
_THOUSANDS = re.compile(r"(?<=[0-9])[,'](?=[0-9]{3} ?bytes)")


def plain_text(text: str) -> str:
    """Remove colour codes and invisible characters, and make all quotes plain."""
    return _ESCAPES.sub("", text).translate(_PLAIN)


def jobs(text: str) -> list[list[str]]:
    """Return the lines of each job that wrote to `text`, with plain quotes and single spaces."""
    text = plain_text(text)
    lines = [_THOUSANDS.sub("", " ".join(line.split())) for line in text.splitlines()]
    if not any(_JOB.match(line) for line in lines if "registers" in line or "REG" in line):
        return [[line for line in lines if line]]
    found: dict[str, list[str]] = {}
    job = ""
    for line in filter(None, lines):
        # A line without a mark may be the rest of a wrapped one.
        if mark := _JOB.match(line):
            job = mark[1] or mark[2]
        found.setdefault(job, []).append(line)
    return list(found.values())


def pattern(text: str) -> re.Pattern[str]:
    """Compile a pattern in which any space may be missing, as where a wrapped line was joined."""
    return re.compile(text.replace(" ", " ?"), re.IGNORECASE | re.ASCII)


_STARTS_A_MESSAGE = pattern(
    r"\b(?:ptxas|nvlink)(?:\.exe)? (?::|info|warning|error|fatal)|Function\x20"
)


class Reader:
    """Goes through the lines of one job. A subclass reads those of one tool."""

    relevant: re.Pattern[str]

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.position = lines, 0
        self.kernels: list[dict[str, Any]] = []
        self.open: dict[str, Any] | None = None  # named, and waiting for its figures
        self.strays = 0  # figures without a kernel's name, and names without figures
        while self.position < len(lines):
            line = lines[self.position]
            self.position += 1
            if len(line) <= _LONGEST_LINE and self.relevant.search(line):
                self.read_line(line)
        self.strays += self.open is not None

    def read_line(self, line: str) -> None:
        raise NotImplementedError

    def at_end(self) -> bool:
        return self.position == len(self.lines)

    def mixed(self, kernel: dict[str, Any]) -> FormatError:
        return FormatError(
            "the lines of several compilations are mixed, or some are missing, so the figures of "
            f"{kernel['name'][:200]} cannot be told from another kernel's: build with one job, with "
            "`make -O` or with Ninja"
        )

    def joined(self, start: str, most: int) -> Iterator[str]:
        """Give `start` with none, one, two... of the next lines, which a console may have wrapped."""
        yield start
        for line in self.lines[self.position : self.position + most]:
            start += line
            if _STARTS_A_MESSAGE.search(line) or len(start) > _LONGEST_LINE:
                return
            yield start

    def unwrap(self, start: str, whole: re.Pattern[str], most: int = 64) -> re.Match[str] | None:
        """Match `whole`, taking as few further lines as it needs."""
        for count, text in enumerate(self.joined(start, most)):
            if match := whole.search(text):
                self.position += count
                return match
        return None
