"""Finds the GPU that a `--device` flag means among recorded ones, without starting CUDA."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import InvalidDeviceError
from gpuprobe._machine.freest import UNCERTAIN
from gpuprobe._render.units import plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeVar

    from gpuprobe._machine.gpu_status import GpuStatus
    from gpuprobe._machine.properties import DeviceProperties

    _Gpu = TypeVar("_Gpu", GpuStatus, DeviceProperties)


def pick(gpus: Sequence[_Gpu], device: str, *, indices_known: bool = True) -> _Gpu:
    """Return the one of `gpus` that has this CUDA index, or whose UUID starts so."""
    selector = _core.parse_live_device(device)
    if isinstance(selector, str):
        return _core.match_uuid(gpus, selector)
    index = selector or 0
    indexed = {gpu.index: gpu for gpu in gpus if gpu.index is not None}
    if index in indexed:
        return indexed[index]
    if not indices_known:
        raise InvalidDeviceError(f"device {index}: {UNCERTAIN}")
    raise InvalidDeviceError(
        f"device {index} does not exist: {plural(len(indexed), 'GPU')} visible, counted from 0."
    )
