"""What one GPU is doing and which processes use it, and how that is shown."""

from __future__ import annotations

from gpuprobe._base.result import Result
from gpuprobe._render.blocks import Bar, Block, Cell, Fields, Heading, Styled, Table
from gpuprobe._render.units import in_words, labelled, listed, number, scaled, size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, Literal

PROCESS_HEADER = ("PID", "Process", "Kind", "Memory")


class GpuProcess(Result):
    """A process that uses a GPU."""

    pid: int | None
    name: str | None
    kind: Literal["compute", "graphics"]
    used_memory: int | None
    foreign: bool | None
    """Whether `pid` is of another PID namespace. A process here with that number is unrelated."""
    owner: Literal["self", "descendant", "other"] | None
    """How this process is related to the caller. None if that cannot be told."""

    def _row(self) -> list[Cell]:
        name = Styled("(another PID namespace)", "dim") if self.foreign else self.name
        return [labelled("{}", self.pid), name, self.kind, size(self.used_memory)]

    def _view(self) -> list[Block]:
        return [Table(PROCESS_HEADER, [self._row()], (0, 3))]


class GpuStatus(Result):
    """The readings of a GPU or a MIG slice. A field that is not known is None."""

    index: int | None
    """The CUDA index, where the GPU is visible and its index is certain."""
    nvml_index: int
    """The index that nvidia-smi shows. A MIG slice has its card's index."""
    visible: bool | None
    """Whether CUDA_VISIBLE_DEVICES and the system let this process use the GPU."""
    name: str | None
    uuid: str | None
    pci_bus_id: str | None
    serial_number: str | None
    vbios: str | None
    numa_node: int | None
    near_cpus: str | None
    """The CPUs of that node, as taskset takes them: "0-47,96-143"."""
    is_mig_slice: bool
    parent_uuid: str | None
    mig_enabled: bool | None
    total_memory: int | None
    """Free, used and reserved memory, as in nvidia-smi. CUDA's total leaves out the reserved."""
    free_memory: int | None
    used_memory: int | None
    reserved_memory: int | None
    utilization_percent: int | None
    memory_utilization_percent: int | None
    temperature_celsius: int | None
    memory_temperature_celsius: int | None
    power_watts: float | None
    power_limit_watts: float | None
    """The limit that is enforced."""
    default_power_limit_watts: float | None
    energy_joules: float | None
    """This and the other counters start when the driver is loaded."""
    sm_clock_khz: int | None
    max_sm_clock_khz: int | None
    memory_clock_khz: int | None
    max_memory_clock_khz: int | None
    slowdown_reasons: tuple[str, ...] | None
    power_throttled_seconds: float | None
    thermal_throttled_seconds: float | None
    ecc_enabled: bool | None
    corrected_ecc_errors: int | None
    uncorrected_ecc_errors: int | None
    remapped_rows: int | None
    uncorrectable_remapped_rows: int | None
    """Those of `remapped_rows` that were replaced after an uncorrectable error."""
    row_remap_pending: bool | None
    row_remap_failed: bool | None
    page_retirement_pending: bool | None
    recovery_action: str | None
    """What the driver says is needed now, such as "none", "reset" or "reboot"."""
    pcie_generation: int | None
    max_pcie_generation: int | None
    pcie_width: int | None
    max_pcie_width: int | None
    pcie_replays: int | None
    nvlinks: int | None
    active_nvlinks: int | None
    nvlink_errors: int | None
    fabric_state: str | None
    fabric_faults: tuple[str, ...] | None
    compute_mode: str | None
    processes: tuple[GpuProcess, ...] | None
    unlisted_memory: int | None
    """The bytes in use that no listed process owns. The driver itself has a few MiB."""
    has_hidden_process: bool | None
    """Whether `unlisted_memory` reveals a process that NVML hides, such as another container's."""
    shared: bool | None
    """Whether any process other than the caller computes on the GPU."""
    error: str | None
    """Why the GPU as a whole cannot be read, such as "gpu_is_lost"."""
    refused: Mapping[str, str]
    """NVML's reason for each field that it withheld. A field that the GPU lacks is not here."""

    _brief = ("index", "name", "free_memory", "utilization_percent")

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> GpuStatus:
        entries = values.get("processes")
        processes = None if entries is None else tuple(map(GpuProcess._from_dict, entries))
        refused = values.get("refused") or {}
        return super()._from_dict({**values, "processes": processes, "refused": refused})

    def _compute_processes(self) -> list[GpuProcess]:
        return [process for process in self.processes or () if process.kind == "compute"]

    def _is_forbidden(self) -> bool:
        """Say whether the system denies this process access to the GPU, which is no fault."""
        return self.error in ("no_permission", "operating_system")

    def _is_dead(self) -> bool:
        return self.error is not None and not self._is_forbidden()

    def _is_lost(self) -> bool:
        """Say whether the GPU does not answer, and its driver does not expect a reset to help."""
        return self._is_dead() and self.error != "reset_required"

    def _needs_recovery(self) -> bool:
        return self.recovery_action not in (None, "none") or self.error == "reset_required"

    def _smi_label(self) -> str:
        return f"{self.nvml_index}{' MIG' if self.is_mig_slice else ''}"

    def _view(self, remarks: Sequence[str] = ()) -> list[Block]:
        """`remarks` come from the Status, since a card's health depends on the other cards."""
        title = f"{labelled('GPU {}: ', self.index) or ''}{self.name or 'Unknown GPU'}"
        hidden = "hidden from CUDA" if self.visible is False and not self.mig_enabled else None
        remark = listed(f"nvidia-smi's {self._smi_label()}", hidden)
        notes = (("Note", Styled(f"It {words}.", "warn")) for words in remarks)
        blocks: list[Block] = [Heading(title, remark or ""), Fields([*notes, *_rows(self)])]
        if self.processes:
            blocks.append(Table(PROCESS_HEADER, map(GpuProcess._row, self.processes), (0, 3)))
        return blocks


def _with_spaces(name: str | None) -> str | None:
    return name and name.replace("_", " ")


def _out_of(now: str | None, highest: str | None) -> str | None:
    return f"{now} of {highest}" if now and highest else now


def _memory_rows(gpu: GpuStatus) -> list[tuple[str, Cell]]:
    parts = {"free": gpu.free_memory, "used": gpu.used_memory, "reserved": gpu.reserved_memory}
    used, total = gpu.used_memory, gpu.total_memory
    ecc = listed(
        None if gpu.ecc_enabled is None else "on" if gpu.ecc_enabled else "off",
        number(gpu.corrected_ecc_errors, "corrected"),
        number(gpu.uncorrected_ecc_errors, "uncorrected"),
        number(gpu.remapped_rows, "rows remapped"),
    )
    return [
        ("Memory", listed(*(labelled("{} " + word, size(count)) for word, count in parts.items()))),
        ("In use", Bar(used / total) if used is not None and total else None),
        ("Unlisted", size(gpu.unlisted_memory or None)),
        ("ECC", ecc),
    ]


def _rows(gpu: GpuStatus) -> list[tuple[str, Cell]]:
    def megahertz(now: int | None, highest: int | None) -> str | None:
        return _out_of(scaled(now, 1e3, "MHz"), scaled(highest, 1e3, "MHz"))

    busy = listed(
        labelled("{}% compute", gpu.utilization_percent),
        labelled("{}% memory", gpu.memory_utilization_percent),
    )
    link = listed(
        _out_of(labelled("x{}", gpu.pcie_width), labelled("x{}", gpu.max_pcie_width)),
        _out_of(labelled("generation {}", gpu.pcie_generation), number(gpu.max_pcie_generation)),
        number(gpu.pcie_replays, "replays"),
    )
    nvlinks = listed(
        labelled("{} up", _out_of(number(gpu.active_nvlinks), number(gpu.nvlinks))),
        number(gpu.nvlink_errors, "errors"),
    )
    heat = listed(
        number(gpu.temperature_celsius, "C"),
        labelled("memory {} C", gpu.memory_temperature_celsius),
    )
    throttled = listed(
        scaled(gpu.power_throttled_seconds, 1, "s by power"),
        scaled(gpu.thermal_throttled_seconds, 1, "s by heat"),
    )
    return [
        *_memory_rows(gpu),
        ("Busy", busy),
        ("Temperature", heat),
        ("Power", _out_of(scaled(gpu.power_watts, 1, "W"), scaled(gpu.power_limit_watts, 1, "W"))),
        ("Energy", scaled(gpu.energy_joules, 3.6e6, "kWh", 2)),
        ("Throttled", throttled),
        ("Clock held by", in_words(gpu.slowdown_reasons or ())),
        ("SM clock", megahertz(gpu.sm_clock_khz, gpu.max_sm_clock_khz)),
        ("Memory clock", megahertz(gpu.memory_clock_khz, gpu.max_memory_clock_khz)),
        ("PCIe link", link),
        ("NVLinks", nvlinks),
        (
            "Near",
            listed(labelled("NUMA node {}", gpu.numa_node), labelled("CPUs {}", gpu.near_cpus)),
        ),
        ("Fabric", _with_spaces(gpu.fabric_state)),
        ("Compute mode", _with_spaces(gpu.compute_mode)),
        ("MIG", "on" if gpu.mig_enabled else labelled("a slice of {}", gpu.parent_uuid)),
        ("PCI address", gpu.pci_bus_id),
        ("UUID", gpu.uuid),
        ("Serial number", gpu.serial_number),
        ("VBIOS", gpu.vbios),
    ]
