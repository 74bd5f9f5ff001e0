"""What the GPUs are doing, from NVML alone."""

from __future__ import annotations

import os

from gpuprobe import _core
from gpuprobe._errors import CudaError, Error
from gpuprobe._monitor import nvml_fields
from gpuprobe._monitor.placement import place
from gpuprobe._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal

    from gpuprobe._view import Block


class GpuProcess(Result):
    """A process that uses a GPU."""

    pid: int | None
    name: str | None
    kind: Literal["compute", "graphics"]
    used_memory: int | None
    foreign: bool | None
    """Whether `pid` is of another PID namespace. A process here with that number is unrelated."""

    def _view(self) -> list[Block]:
        from gpuprobe._monitor.status_view import one_process

        return one_process(self)


class GpuStatus(Result):
    """A GPU or a MIG slice just now. What is not known is None."""

    index: int | None
    """The CUDA index, where the GPU is visible and its index is certain."""
    nvml_index: int
    """The index that nvidia-smi shows. A slice has that of its card."""
    visible: bool | None
    """Whether CUDA_VISIBLE_DEVICES and the system let this process use it."""
    name: str | None
    uuid: str | None
    pci_bus_id: str | None
    is_mig_slice: bool
    parent_uuid: str | None
    mig_enabled: bool | None
    total_memory: int | None
    """Free, used and reserved together, as nvidia-smi has it. CUDA's leaves out the reserved."""
    free_memory: int | None
    used_memory: int | None
    reserved_memory: int | None
    utilization_percent: int | None
    memory_utilization_percent: int | None
    temperature_celsius: int | None
    power_watts: float | None
    power_limit_watts: float | None
    sm_clock_khz: int | None
    max_sm_clock_khz: int | None
    memory_clock_khz: int | None
    max_memory_clock_khz: int | None
    slowdown_reasons: tuple[str, ...] | None
    ecc_enabled: bool | None
    corrected_ecc_errors: int | None
    """Since the driver was loaded, as are the uncorrected."""
    uncorrected_ecc_errors: int | None
    remapped_rows: int | None
    row_remap_pending: bool | None
    row_remap_failed: bool | None
    page_retirement_pending: bool | None
    pcie_generation: int | None
    max_pcie_generation: int | None
    pcie_width: int | None
    max_pcie_width: int | None
    fabric_state: str | None
    compute_mode: str | None
    processes: tuple[GpuProcess, ...] | None
    error: str | None
    """Why the GPU as a whole cannot be read, such as "gpu_is_lost"."""
    refused: Mapping[str, str]
    """Why a field is None, for those that the GPU does not simply lack."""

    _brief = ("index", "name", "free_memory", "utilization_percent")

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> GpuStatus:
        listed = values.get("processes")
        processes = None if listed is None else tuple(map(GpuProcess._from_dict, listed))
        refused = values.get("refused") or {}
        return super()._from_dict({**values, "processes": processes, "refused": refused})

    def _compute_processes(self) -> list[GpuProcess]:
        return [process for process in self.processes or () if process.kind == "compute"]

    def _view(self) -> list[Block]:
        from gpuprobe._monitor.status_view import one_gpu

        return one_gpu(self)


class Status(Result):
    """Every GPU in nvidia-smi's order, each followed by its MIG slices."""

    gpus: tuple[GpuStatus, ...]
    driver: str | None
    """The driver's release, such as "580.82.07"."""
    reason: str | None
    """Why there are no GPUs."""

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> Status:
        gpus = tuple(map(GpuStatus._from_dict, values["gpus"]))
        return super()._from_dict({**values, "gpus": gpus})

    def freest(self, n: int = 1) -> tuple[str, ...]:
        """The UUIDs of the `n` least used GPUs that this process may use, the freest first.

        Joined with commas, they are a value for CUDA_VISIBLE_DEVICES. Raises Error if there are
        too few.
        """
        from gpuprobe._monitor.freest import freest

        return freest(self, _core.as_integer(n, "n", 1, 2**31 - 1))

    def __repr__(self) -> str:
        from gpuprobe._units import plural

        return f"Status({plural(len(self.gpus), 'GPU')}, driver={self.driver!r})"

    def _view(self) -> list[Block]:
        from gpuprobe._monitor.status_view import overview

        return overview(self)


def from_core(raw: Mapping[str, Any]) -> Status:
    """A Status whose GPUs are not placed in CUDA yet."""
    gpus = nvml_fields.gpu_fields(raw["gpus"])
    for process in (process for gpu in gpus for process in gpu["processes"] or ()):
        from gpuprobe._monitor.processes import identify

        process.update(identify(process["pid"]))
    return Status._from_dict({"gpus": gpus, "driver": raw["driver"]})


def _without_gpus(raw: Mapping[str, Any]) -> Status:
    from gpuprobe._diagnosis.here import why_no_status

    reason, is_an_answer = why_no_status(raw["code"])
    if not is_an_answer:
        raise Error(reason)
    return Status(gpus=(), driver=raw["driver"], reason=reason)


def status() -> Status:
    """Memory, load, health and processes of every GPU and MIG slice.

    It starts no CUDA, so it is safe before a fork. A machine with no NVIDIA GPU gives no `gpus`
    and a `reason`. Raises Error where there are GPUs and NVML cannot read them.
    """
    raw = _core.read_status()
    if raw["code"] or not raw["gpus"]:
        return _without_gpus(raw)
    found = from_core(raw)
    try:
        seen = _core.started_uuids()
    except CudaError:  # one dead GPU must not hide the others
        seen = None
    return found._replace(gpus=place(found.gpus, os.environ, seen))
