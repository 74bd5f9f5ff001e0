"""What all GPUs are doing, as NVML tells it."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import NvmlError
from gpuprobe._base.result import Result
from gpuprobe._host.locality import read_locality
from gpuprobe._readings.card_faults import Health, Machine
from gpuprobe._readings.gpu_status import GpuProcess, GpuStatus
from gpuprobe._render.units import plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from gpuprobe._host.host import Host
    from gpuprobe._properties.properties import DeviceProperties
    from gpuprobe._readings.refusal import Refusal
    from gpuprobe._render.blocks import Block


class Status(Result):
    """Every GPU in nvidia-smi's order, each followed by its MIG slices."""

    gpus: tuple[GpuStatus, ...]
    driver: str | None
    """The driver's release, such as "580.82.07"."""
    reason: str | None
    """Why there are no GPUs."""
    _remark: str | None
    _unfiltered_gpus: tuple[GpuStatus, ...] | None
    """Every GPU of the machine, where `gpus` holds only the GPUs that the user named."""
    _has_nvswitch: bool | None

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> Status:
        gpus = tuple(map(GpuStatus._from_dict, values["gpus"]))
        return super()._from_dict({**values, "gpus": gpus})

    def freest(
        self, n: int = 1, *, min_free_memory: int | str | None = None, idle: bool = False
    ) -> tuple[str, ...]:
        """Return the UUIDs of the `n` least used GPUs that this process may use, the freest first.

        Joined with commas, they are a value for CUDA_VISIBLE_DEVICES. With `idle`, a GPU counts only
        if surely no other process computes on it. Raises Error if there are too few, and warns if
        NVML withheld a chosen GPU's health readings.
        """
        from gpuprobe._readings.freest import freest

        count = _core.as_integer(n, "n", 1, _core.INT_MAX)
        wanted = 0 if min_free_memory is None else _core.as_size(min_free_memory, "min_free_memory")
        return freest(self._healths(), count, wanted, idle, self.reason)

    def _knows_indices(self) -> bool:
        return all(gpu.index is not None or gpu.visible is False for gpu in self.gpus)

    def _all(self) -> tuple[GpuStatus, ...]:
        return self._unfiltered_gpus or self.gpus

    def _gpu_with(self, uuid: str | None) -> GpuStatus | None:
        return next((gpu for gpu in self._all() if uuid and gpu.uuid == uuid), None)

    def _card_of(self, uuid: str | None) -> GpuStatus | None:
        """Return the GPU with this UUID. A MIG slice gives its card, which has the health readings."""
        gpu = self._gpu_with(uuid)
        return self._gpu_with(gpu.parent_uuid) if gpu and gpu.is_mig_slice else gpu

    def _health_of(self, gpu: GpuStatus | str | None) -> Health:
        """Judge a GPU, or the GPU with this UUID. A MIG slice has the health of its card."""
        if isinstance(gpu, GpuStatus):
            card = self._gpu_with(gpu.parent_uuid) if gpu.is_mig_slice else gpu
        else:
            card = self._card_of(gpu)
        return Health(card, Machine(self._all(), self._has_nvswitch))

    def _is_shared(self, uuid: str | None, is_plainly_empty: bool) -> bool | None:
        """Give NVML's answer. Where it has read nothing, CUDA's free figure may show an empty GPU."""
        gpu = self._gpu_with(uuid)
        if gpu and (gpu.shared, gpu.used_memory) != (None, None):
            return gpu.shared
        return False if is_plainly_empty else None

    def _why_refused(self, code: int | None, gpu: DeviceProperties, host: Host) -> Refusal:
        from gpuprobe._readings.refusal import why_refused

        return why_refused(code, gpu, self._gpu_with(gpu.uuid), self._card_of(gpu.uuid), host)

    def _healths(self) -> dict[GpuStatus, Health]:
        return {gpu: self._health_of(gpu) for gpu in self.gpus}

    def _empty_mig_cards(self) -> list[GpuStatus]:
        """Return the cards that have MIG on and no slices, which CUDA cannot use."""
        sliced = {gpu.nvml_index for gpu in self.gpus if gpu.is_mig_slice}
        listed = (gpu for gpu in self.gpus if gpu.mig_enabled and "mig_slices" not in gpu.refused)
        return [gpu for gpu in listed if gpu.nvml_index not in sliced]

    def __repr__(self) -> str:
        return f"Status({plural(len(self.gpus), 'GPU')}, driver={self.driver!r})"

    def _view(self) -> list[Block]:
        from gpuprobe._readings.status_view import overview

        return overview(self._healths(), self.driver, self.reason or self._remark)


NO_STATUS = Status(gpus=(), driver=None, reason="NVML was not asked.")


def _gpu(readings: _core.GpuReadings) -> GpuStatus:
    listed = readings["processes"]
    processes = None if listed is None else [GpuProcess(**process) for process in listed]
    node, cpus = read_locality(readings["pci_bus_id"])
    fields = {**readings, "processes": processes, "numa_node": node, "near_cpus": cpus}
    return GpuStatus(**fields, index=None, visible=None)


def from_readings(readings: _core.Readings) -> Status:
    """Build a Status whose GPUs have no CUDA index yet. placement.py adds the indices."""
    gpus = tuple(map(_gpu, readings["gpus"]))
    nvswitch = None
    if any(gpu.active_nvlinks == 0 for gpu in gpus):  # only then is it worth reading the PCI bus
        from gpuprobe._host.host import has_nvswitch

        nvswitch = has_nvswitch()
    return Status(gpus=gpus, driver=readings["driver"], reason=None, _has_nvswitch=nvswitch)


def read_nvml(
    allocated: Mapping[str | None, int] | None = None, skipped: Sequence[str] = ()
) -> Status:
    """Read NVML in this process, and leave the `skipped` fields None. Raises NvmlError.

    `allocated` has the bytes that this process is known to hold on each GPU, by UUID. Where NVML
    gives the host's PIDs, these sizes help to tell which listed process is this process.
    """
    caller = _core.describe_caller()
    for uuid, context in caller["contexts"].items():
        context["allocated_bytes"] = (allocated or {}).get(uuid, 0)
    return from_readings(_core.read_status(caller["pid"], caller["contexts"], skipped))


def try_to_read_nvml(allocated: Mapping[str | None, int] | None = None) -> Status:
    """Like read_nvml(), but return a Status with no GPUs if NVML fails."""
    try:
        return read_nvml(allocated)
    except NvmlError:
        return NO_STATUS
