"""Turns a `devices` argument into GPUs, with the CUDA calls made in a child process."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError
from gpuprobe._base.jobs import Emit, Job, run
from gpuprobe._devices import count_or_explain, device_properties
from gpuprobe._machine.properties import DeviceProperties

Selector = int | str | None
"""A GPU of this machine: its CUDA index, the start of its UUID, or None for the current one."""


def parse(devices: object) -> list[Selector] | None:
    """Turn a `devices` argument into selectors. None stands for all GPUs."""
    if devices is None:
        return None
    if isinstance(devices, str):
        devices = devices.split(",")
    several = isinstance(devices, Iterable) and not isinstance(devices, bytes)
    selectors = [_core.parse_live_device(item) for item in (devices if several else [devices])]  # type: ignore[attr-defined]
    if not 0 < len(selectors) <= _core.MAX_SLABS:
        raise ArgumentError(f"devices must name 1 to {_core.MAX_SLABS} GPUs, not {len(selectors)}")
    # The current device is the caller's, of which a child knows nothing.
    return [_core.context_device() if item is None else item for item in selectors]


def select_all(selectors: list[Selector] | None) -> list[DeviceProperties]:
    """Look up the selected GPUs. This starts CUDA, so only a child process may call it."""
    return [device_properties(item) for item in selectors or range(count_or_explain())]


def _describe(emit: Emit, selectors: list[Selector] | None) -> list[dict[str, Any]]:
    return [gpu.to_dict() for gpu in select_all(selectors)]


def look_up(selectors: list[Selector] | None, timeout: float) -> list[DeviceProperties]:
    job = run(Job(_describe, {"selectors": selectors}), timeout)
    return [DeviceProperties._from_dict(fields) for fields in job.value()]


def identify(gpu: DeviceProperties) -> str:
    """Name a GPU fully enough to find the card in a rack."""
    return f"GPU {gpu.index} ({gpu.uuid}, PCI {gpu.pci_bus_id})"
