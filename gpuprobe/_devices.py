"""The GPUs of this machine. The first call here starts CUDA; none makes a context."""

from __future__ import annotations

from gpuprobe import _core, _selector
from gpuprobe._errors import CudaError, InvalidDeviceError, NoDeviceError
from gpuprobe._properties import DeviceProperties, Devices, from_core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_read: dict[int, DeviceProperties] = {}


def _by_index(index: int) -> DeviceProperties:
    found = _read.get(index)
    if found is None:
        _selector.check_index(index, _core.device_count())
        found = _read.setdefault(index, from_core("cuda", _core.read_device(index)))
    return found


def select(selector: _selector.Selector) -> DeviceProperties:
    if selector is None:
        return _by_index(_core.current_device())
    count = _core.device_count()  # also with the answer cached: it notices a fork or a new mask
    if isinstance(selector, str):
        selector = _selector.match_uuid(selector, [_by_index(i).uuid for i in range(count)])
    return _by_index(selector)


def live_device(device: object) -> DeviceProperties:
    if device is None or (type(device) is int and device in _read):
        return select(device)
    return select(_selector.parse_live(device))


def device_properties(device: object = None) -> DeviceProperties:
    """The fixed facts of a GPU.

    `device` is a CUDA index, "cuda:1", a PyTorch or CuPy device, a UUID or the start of one, or
    None for the current device. A name from the catalogue ("A100") or an architecture ("sm_86")
    needs no GPU.
    """
    if device is None or (type(device) is int and device in _read):
        return select(device)
    found = _selector.parse(device)
    return found if isinstance(found, DeviceProperties) else select(found)


def device_count() -> int:
    """How many GPUs CUDA sees: 0 with no driver, no GPU, or all hidden.

    Raises CudaError where CUDA is broken.
    """
    try:
        return _core.device_count()
    except NoDeviceError:
        return 0


def devices() -> Sequence[DeviceProperties]:
    """The properties of every visible GPU, in CUDA's order."""
    return Devices(map(_by_index, range(device_count())))


def get_gpu_info(idx: int = -1) -> str:
    """One line for a log, such as "GPU #0: NVIDIA H200, with 143156MB". -1 is the current device.

    A failure of CUDA is returned as text too.
    """
    if isinstance(idx, bool) or not hasattr(idx, "__index__"):
        raise TypeError(f"idx must be an integer, not {type(idx).__name__}")
    index = idx.__index__()
    if index == -1:
        try:
            index = _core.current_device()
        except CudaError:
            return "Error getting current GPU index"
    try:
        gpu = live_device(index)
    except InvalidDeviceError:
        return f"GPU #{index}: Invalid device (101): invalid device ordinal"
    except CudaError as error:
        return f"GPU #{index}: Invalid device ({error.code}): {error._text}"
    from gpuprobe._view import printable

    return f"GPU #{index}: {printable(gpu.name)}, with {(gpu.total_memory or 0) >> 20}MB"
