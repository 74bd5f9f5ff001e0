"""Turns a `devices` argument into GPUs, with the CUDA calls made in a child process."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpuprobe import _child, _core, _selector
from gpuprobe._devices import select
from gpuprobe._properties import DeviceProperties

MOST_DEVICES = 256


def parse(devices: object) -> list[_selector.Selector] | None:
    """None stands for all GPUs."""
    if devices is None:
        return None
    if isinstance(devices, str):
        devices = devices.split(",")
    several = isinstance(devices, Iterable) and not isinstance(devices, bytes)
    selectors = [_selector.parse_live(item) for item in (devices if several else [devices])]  # type: ignore[attr-defined]
    if not 0 < len(selectors) <= MOST_DEVICES:
        raise ValueError(f"devices must name 1 to {MOST_DEVICES} GPUs, not {len(selectors)}")
    # The current device is the caller's, of which a child knows nothing.
    return [_core.context_device() if item is None else item for item in selectors]


def select_all(selectors: list[_selector.Selector] | None) -> list[DeviceProperties]:
    """This starts CUDA, so it is for the child."""
    return [select(item) for item in selectors or range(_core.device_count())]


def _describe(
    emit: _child.Emit, selectors: list[_selector.Selector] | None
) -> list[dict[str, Any]]:
    return [gpu.to_dict() for gpu in select_all(selectors)]


def look_up(selectors: list[_selector.Selector] | None, timeout: float) -> list[DeviceProperties]:
    job = _child.run(_child.Job(_describe, {"selectors": selectors}), timeout)
    return [DeviceProperties._from_dict(fields) for fields in job.value()]


def identify(gpu: DeviceProperties) -> str:
    """Enough to find the card in a rack."""
    return f"GPU {gpu.index} ({gpu.uuid}, PCI {gpu.pci_bus_id})"
