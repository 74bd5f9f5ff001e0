"""Reads sizes such as 256 and 16x16 from flags."""

from __future__ import annotations

import argparse


def sides(text: str) -> tuple[int, ...]:
    """Read "4096x4096". A comma separates nothing here, since "1,000" would be misread."""
    try:
        return tuple(int(part) for part in text.lower().split("x"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 256 or 16x16") from None


def small_sides(text: str) -> tuple[int, ...]:
    """Read the shape of a block or a cluster, which may also be written "16,16"."""
    return sides(text.replace(",", "x"))
