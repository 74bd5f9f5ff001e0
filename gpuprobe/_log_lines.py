"""Undoes what terminals, build tools, editors and mail do to the lines of a compiler's output."""

from __future__ import annotations

import re

_ESCAPES = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|␛)\[[0-9;?]*[A-Za-z]|\x1b\(B")
_QUOTES = '"`\u00b4\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb'
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_PLAIN = str.maketrans(_QUOTES, "'" * len(_QUOTES), _INVISIBLE)
# MSBuild's "3>" and BuildKit's "#12" tell apart the jobs of a parallel build.
_JOB = re.compile(r"(?:[^<]{0,40}? )??(?:([0-9]{1,4})>|#([0-9]{1,4}) )")
_THOUSANDS = re.compile(r"(?<=[0-9])[,'](?=[0-9]{3} ?bytes)")


def jobs(text: str) -> list[list[str]]:
    """The lines of each job that wrote to `text`, with plain quotes and single spaces."""
    text = _ESCAPES.sub("", text).translate(_PLAIN)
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
