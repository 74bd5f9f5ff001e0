"""Reads CUDA versions, and the header of a PTX file."""

from __future__ import annotations

import re

from gpuprobe._base.errors import ArgumentError


def parse_version(text: object, name: str) -> tuple[int, int]:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be text such as '12.4', not {type(text).__name__}")
    match = re.fullmatch(r"([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", text.strip())
    if not match:
        raise ArgumentError(f"{name} must be a CUDA version such as '12.4', not {text!r}")
    return int(match[1]), int(match[2] or 0)


def ptx_header(text: str) -> tuple[str, tuple[int, int]] | None:
    """Return the target and the language version, if `text` is PTX."""
    version = re.search(r"^[ \t]*\.version[ \t]+([0-9]{1,2})\.([0-9]{1,2})\b", text, re.MULTILINE)
    target = version and re.search(r"\.target[ \t]+(?:sm|compute)_([0-9]{2,3}[af]?)\b", text)
    if not version or not target:
        return None
    return f"compute_{target[1]}", (int(version[1]), int(version[2]))
