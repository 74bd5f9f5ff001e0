"""Why does a GPU refuse a new context? Every command takes its answer from here."""

from __future__ import annotations

from gpuprobe import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from gpuprobe._host.host import Host
    from gpuprobe._properties.properties import DeviceProperties
    from gpuprobe._readings.gpu_status import GpuStatus

    Refusal = Literal["full", "taken", "prohibited", "broken"]

BUSY = {"full": "too little of its memory is free", "taken": "it admits no further process"}
"""The refusals that a healthy GPU can give, each with its cause in words."""
BUSY_IDS = tuple(f"gpu.{refusal}" for refusal in BUSY)
"""The ids of the findings for a GPU that is healthy, but has no room for one more process."""
_ROOM_FOR_A_CONTEXT = 4 << 30
_MPS_SERVER = "nvidia-cuda-mps"  # the kernel keeps 15 characters of a name


def why_refused(
    code: int | None,
    gpu: DeviceProperties,
    reading: GpuStatus | None,
    card: GpuStatus | None,
    host: Host,
) -> Refusal:
    """Classify CUDA's error `code`. It is "broken" unless a process or the mode can explain it.

    `reading` is NVML's view of the GPU, and `card` is the same unless the GPU is a MIG slice.
    """
    mode, is_unshared = gpu._compute_mode() or "default", reading and reading.shared is False
    if card and card._needs_recovery():
        return "broken"
    if code == _core.CUDA_OUT_OF_MEMORY:
        # A neighbour's memory comes and goes. Under `ulimit -v` it is the process that has no room.
        has_room = reading and (reading.free_memory or 0) > _ROOM_FOR_A_CONTEXT
        return "broken" if has_room and (is_unshared or host.address_space_limit) else "full"
    # For this mode the driver documents "unknown error", and the runtime "unavailable".
    if mode == "prohibited" and code in (_core.CUDA_DEVICE_UNAVAILABLE, _core.CUDA_UNKNOWN):
        return "prohibited"
    if mode.startswith("exclusive") and code == _core.CUDA_DEVICE_UNAVAILABLE:
        return "broken" if reading and is_unshared and not reading._compute_processes() else "taken"
    return "taken" if code == _core.CUDA_MPS_MAX_CLIENTS_REACHED else "broken"


def admits_a_process(compute_mode: str | None, reading: GpuStatus | None) -> bool | None:
    """Predict whether the compute mode lets one more process in. None means that it is not known."""
    if not (compute_mode or "").startswith("exclusive"):
        return compute_mode != "prohibited"
    if reading is None:
        return None
    if processes := reading._compute_processes():
        return any(process.name == _MPS_SERVER for process in processes)
    return None if reading.shared is None else not reading.shared
