"""Chooses the least used GPUs of a Status."""

from __future__ import annotations

from gpuprobe._errors import Error
from gpuprobe._units import plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._monitor.status import GpuStatus, Status

UNCERTAIN = (
    "Without starting CUDA it is not certain which GPU an index means here. Name GPUs by UUID or, "
    "if they are of different models, set CUDA_DEVICE_ORDER=PCI_BUS_ID."
)


def _obstacle(gpu: GpuStatus) -> str | None:
    exclusive = (gpu.compute_mode or "").startswith("exclusive")
    obstacles = (
        (gpu.error or not gpu.uuid, "unreadable"),
        (gpu.mig_enabled, "split into MIG slices"),
        (gpu.visible is None, "perhaps hidden"),
        (not gpu.visible, "hidden by CUDA_VISIBLE_DEVICES"),
        (gpu.compute_mode == "prohibited", "closed to CUDA by its compute mode"),
        (exclusive and gpu._compute_processes(), "exclusive and taken"),
        (gpu.uncorrected_ecc_errors or gpu.row_remap_failed, "with faulty memory"),
    )
    return next((words for applies, words in obstacles if applies), None)


def _load(gpu: GpuStatus) -> tuple[int, int, int]:
    """Whole percents, so that a few stray MiB do not outweigh a process or a larger card."""
    known = gpu.used_memory is not None and gpu.total_memory
    memory = 100 * (gpu.used_memory or 0) // (gpu.total_memory or 1) if known else 100
    busy = gpu.utilization_percent or 0
    return memory + busy, len(gpu._compute_processes()), -(gpu.free_memory or 0)


def _too_few(status: Status, wanted: int, usable: int) -> Error:
    obstacles = [words for gpu in status.gpus if (words := _obstacle(gpu))]
    counts = ", ".join(f"{obstacles.count(words)} {words}" for words in dict.fromkeys(obstacles))
    step = UNCERTAIN if "perhaps hidden" in obstacles else "`gpuprobe status` lists them."
    return Error(
        f"{plural(wanted, 'GPU')} wanted, and this process may use {usable}"
        f"{f' ({counts})' if counts else ''}. {status.reason or step}"
    )


def freest(status: Status, count: int) -> tuple[str, ...]:
    usable = sorted((gpu for gpu in status.gpus if not _obstacle(gpu)), key=_load)
    if len(usable) < count:
        raise _too_few(status, count, len(usable))
    return tuple(gpu.uuid for gpu in usable[:count] if gpu.uuid)
