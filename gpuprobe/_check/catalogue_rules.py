"""Compares a live GPU with what the catalogue says that a card of its name has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.card_kinds import is_geforce
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._render.units import in_words, number, scaled, size

_ID = "check.catalogue"
_ASK = "Ask whoever supplied the card which variant it is, and whether it is shared or limited."

# The field, its name in a message, how to print it, and the share of the entry that passes. Memory
# varies with the driver and with ECC, and clocks vary with the board.
_FIGURES: tuple[tuple[str, str, Callable[[Any], str | None], float], ...] = (
    ("multiprocessor_count", "SMs", number, 1),
    ("total_memory", "memory", size, 0.87),
    ("peak_memory_bytes_per_second", "memory bandwidth", lambda n: scaled(n, 1e9, "GB/s"), 0.9),
    ("clock_rate_khz", "clock", lambda n: scaled(n, 1e3, "MHz"), 0.9),
)


def _shortfalls(gpu: DeviceProperties, entry: DeviceProperties) -> Iterator[tuple[str, str]]:
    """Yield each field in which the GPU has less than its entry, with the difference in words."""
    if gpu.arch != entry.arch:
        yield "arch", f"architecture {gpu.arch}, not {entry.arch}"
    for field, noun, show, share in _FIGURES:
        actual, published = getattr(gpu, field), getattr(entry, field)
        if actual and published and actual < share * published:
            yield field, f"{noun} {show(actual)}, not {show(published)}"


def _is_another_chip(gpu: DeviceProperties, entry: DeviceProperties, fields: set[str]) -> bool:
    """Say whether the differing `fields` prove that the GPU is not the card that its name says.

    They prove nothing for GeForce cards, which have variants of one name, or under MPS or MIG,
    which may withhold some SMs.
    """
    may_vary = is_geforce(gpu.name) or "MIG" in gpu.name or gpu.attributes.get("MpsEnabled")
    is_exact = gpu.name == entry.name and not may_vary
    return is_exact and not fields.isdisjoint(("arch", "multiprocessor_count"))


def catalogue_finding(gpu: DeviceProperties, index: int | None) -> Finding:
    entry, label = _core.catalogue_entry(gpu), f"GPU {index}"
    if entry is None:
        message = f"{label}: the catalogue has no {gpu.name}, so its figures were not compared"
        return finding(_ID, "skip", message, device=index, unchecked=f"{label}'s model")
    if shortfalls := dict(_shortfalls(gpu, entry)):
        return finding(
            _ID,
            "fail" if _is_another_chip(gpu, entry, set(shortfalls)) else "warn",
            f"{label} differs from the catalogue's {entry.name}: {'; '.join(shortfalls.values())}",
            device=index,
            fix=_ASK,
            found={field: getattr(gpu, field) for field in shortfalls},
            wanted={field: getattr(entry, field) for field in shortfalls},
        )
    known = {noun: getattr(gpu, field) and getattr(entry, field) for field, noun, *_ in _FIGURES}
    compared = in_words(["architecture", *(noun for noun in known if known[noun])])
    unknown = in_words([noun for noun in known if not known[noun]])
    message = f"{label} has the {compared} of the catalogue's {entry.name}"
    unchecked = f"{label}'s {unknown} against the catalogue" if unknown else None
    return finding(_ID, "pass", message, device=index, unchecked=unchecked)
