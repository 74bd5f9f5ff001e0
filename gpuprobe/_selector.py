"""Reads a `device` argument, without calling CUDA."""

from __future__ import annotations

from gpuprobe._errors import InvalidDeviceError
from gpuprobe._properties import DeviceProperties
from gpuprobe._units import plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

Selector = int | str | None
"""A GPU of this machine: its CUDA index, the start of its UUID, or None for the current one."""


def _index(number: int) -> int:
    if not 0 <= number < 2**31:
        shown = number if abs(number) < 2**128 else "that number"
        raise InvalidDeviceError(f"device must be a CUDA index, counted from 0, not {shown}")
    return number


def _parse_text(text: str) -> Selector | DeviceProperties:
    text = text.strip()
    if text.lower() == "cuda":
        return None
    digits = text.lower().removeprefix("cuda:")
    if digits.isascii() and digits.removeprefix("-").isdigit() and len(digits) < 100:
        return _index(int(digits))
    if text.upper().startswith(("GPU-", "MIG-")):
        return text
    from gpuprobe._catalogue import look_up

    return look_up(text)


def parse(device: object) -> Selector | DeviceProperties:
    """A selector, or the properties themselves where they need no GPU."""
    if device is None or isinstance(device, DeviceProperties):
        return device
    if isinstance(device, str):
        return _parse_text(device)
    if hasattr(device, "__index__") and not isinstance(device, bool):
        return _index(device.__index__())
    if isinstance(kind := getattr(device, "type", None), str) and hasattr(device, "index"):
        if kind != "cuda":  # a PyTorch device
            raise InvalidDeviceError(f"device must be a CUDA device, not {kind!r}")
        return parse(device.index)
    for name in ("id", "device_id"):  # CuPy and Numba; cuda.core
        if isinstance(number := getattr(device, name, None), int):
            return _index(number)
    raise TypeError(
        f"device must be an index, text, or a PyTorch or CuPy device, not {type(device).__name__}"
    )


def parse_live(device: object) -> Selector:
    """For work that needs the GPU itself."""
    found = parse(device)
    if not isinstance(found, DeviceProperties):
        return found
    if found.uuid is None:
        raise InvalidDeviceError(
            f"device {found._label()} is only a description, and this needs a GPU of this "
            "machine: give its index or its UUID."
        )
    return found.uuid


def check_index(index: int, count: int) -> int:
    if index >= count:
        raise InvalidDeviceError(
            f"device {index} does not exist: {plural(count, 'GPU')} visible, counted from 0. "
            "`gpuprobe info` lists them."
        )
    return index


def match_uuid(prefix: str, uuids: Sequence[str | None]) -> int:
    found = [i for i, uuid in enumerate(uuids) if (uuid or "").lower().startswith(prefix.lower())]
    if len(prefix) <= len("GPU-") or not found:
        raise InvalidDeviceError(
            f"device {prefix!r} is the UUID of no visible GPU. `gpuprobe info` lists them."
        )
    if len(found) > 1:
        raise InvalidDeviceError(f"device {prefix!r} fits GPUs {found}: give more of the UUID.")
    return found[0]
