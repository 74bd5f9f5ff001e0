"""Finds a built-in GPU or architecture by name. Nothing here calls CUDA."""

from __future__ import annotations

import re
from functools import cache

from gpuprobe import _core
from gpuprobe._errors import InvalidDeviceError
from gpuprobe._properties import DeviceProperties, Devices, from_core

_CAPABILITY = r"(?:sm|compute)_?([0-9]{1,2})([0-9])[af]?|([0-9]{1,2})\.([0-9])"


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


@cache
def _entries() -> list[tuple[str, frozenset[str], DeviceProperties]]:
    """Each GPU with its model, and with every word by which it may be called."""
    return [
        (
            entry["model"],
            frozenset(words(f"nvidia tesla {entry['aliases']} {entry['fields']['name']}")),
            from_core("catalogue", entry["fields"]),
        )
        for entry in _core.catalogue()
    ]


def known_gpus() -> Devices:
    return Devices(gpu for _, _, gpu in _entries())


@cache
def architectures() -> dict[tuple[int, int], DeviceProperties]:
    found = (from_core("architecture", fields) for fields in _core.architectures())
    return {arch.compute_capability: arch for arch in found}


def parse_capability(text: str) -> tuple[int, int] | None:
    """(8, 6) for "8.6", "sm_86" or "compute_86"; None for any other text."""
    match = re.fullmatch(_CAPABILITY, text.strip().lower())
    return (int(match[1] or match[3]), int(match[2] or match[4])) if match else None


def _spelled_from(text: str, names: frozenset[str]) -> bool:
    """Whether `text` is some of `names` run together, in any order."""
    return not text or any(
        text.startswith(word) and _spelled_from(text[len(word) :], names - {word}) for word in names
    )


def look_up(name: str) -> DeviceProperties:
    if capability := parse_capability(name):
        if capability not in architectures():
            known = ", ".join(arch.arch for arch in architectures().values())
            raise InvalidDeviceError(f"device {name!r} is no known architecture. Known: {known}.")
        return architectures()[capability]
    wanted = "".join(words(name))
    fitting = [
        gpu for model, names, gpu in _entries() if model in wanted and _spelled_from(wanted, names)
    ]
    for gpu in fitting:
        if "".join(words(gpu.name)) == wanted:
            return gpu
    if fitting:
        return fitting[0]
    raise InvalidDeviceError(
        f"device {name!r} is not a CUDA index, a UUID, an architecture such as 'sm_86', or a GPU in "
        "the catalogue. `gpuprobe info --list-known` lists those."
    )
