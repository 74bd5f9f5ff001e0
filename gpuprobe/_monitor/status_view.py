"""How live readings are shown: all GPUs in a table, or one in full."""

from __future__ import annotations

from gpuprobe._monitor.nvml_fields import FORBIDDEN
from gpuprobe._units import labelled, listed, number, plural, scaled, size
from gpuprobe._view import Bar, Block, Cell, Fields, Heading, Note, Styled, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._monitor.status import GpuProcess, GpuStatus, Status

_HEADER = ("GPU", "SMI", "Name", "Used", "Free", "Busy", "Temp", "Power")
_PROCESS_HEADER = ("PID", "Process", "Kind", "Memory")


def _words(name: str | None) -> str | None:
    return name and name.replace("_", " ")


def _out_of(now: str | None, most: str | None) -> str | None:
    return f"{now} of {most}" if now and most else now


def _smi_label(gpu: GpuStatus) -> str:
    return f"{gpu.nvml_index}{' MIG' if gpu.is_mig_slice else ''}"


def _cuda_label(gpu: GpuStatus) -> Cell:
    if gpu.index is not None:
        return str(gpu.index)
    if gpu.mig_enabled:
        return None
    return Styled("hidden" if gpu.visible is False else "?", "dim")


def _remarks(gpu: GpuStatus) -> str | None:
    """What is out of the ordinary."""
    slowdowns = [_words(reason) for reason in gpu.slowdown_reasons or () if reason != "idle"]
    narrowed = gpu.pcie_width and gpu.max_pcie_width and gpu.pcie_width < gpu.max_pcie_width
    errors = gpu.uncorrected_ecc_errors
    return listed(
        labelled("cannot be read ({})", _words(gpu.error)),
        None
        if gpu.error
        else labelled("memory unknown ({})", _words(gpu.refused.get("free_memory"))),
        plural(errors, "uncorrected ECC error") if errors else None,
        "row remap failed" if gpu.row_remap_failed else None,
        "row remap pending" if gpu.row_remap_pending else None,
        "page retirement pending" if gpu.page_retirement_pending else None,
        labelled("slowed by {}", " and ".join(filter(None, slowdowns)) or None),
        f"PCIe x{gpu.pcie_width} of x{gpu.max_pcie_width}" if narrowed else None,
        labelled("{} mode", _words(gpu.compute_mode)) if gpu.compute_mode != "default" else None,
    )


def _row(gpu: GpuStatus) -> list[Cell]:
    return [
        _cuda_label(gpu),
        _smi_label(gpu),
        gpu.name,
        size(gpu.used_memory),
        size(gpu.free_memory),
        labelled("{}%", gpu.utilization_percent),
        number(gpu.temperature_celsius, "C"),
        scaled(gpu.power_watts, 1, "W"),
    ]


def _process_row(process: GpuProcess) -> list[Cell]:
    name = Styled("(another PID namespace)", "dim") if process.foreign else process.name
    return [labelled("{}", process.pid), name, process.kind, size(process.used_memory)]


def one_process(process: GpuProcess) -> list[Block]:
    return [Table(_PROCESS_HEADER, [_process_row(process)], (0, 3))]


def overview(status: Status) -> list[Block]:
    if not status.gpus:
        return [Heading("No GPU is available"), Note(status.reason or "NVML lists none.")]
    blocks: list[Block] = [Table(_HEADER, map(_row, status.gpus), range(3, 8))]
    for gpu in status.gpus:
        if remarks := _remarks(gpu):
            text = f"SMI {_smi_label(gpu)}: {remarks}"
            blocks.append(Note(Styled(text, "dim" if gpu.error in FORBIDDEN else "warn")))
    processes = [
        [_cuda_label(gpu), _smi_label(gpu), *_process_row(process)]
        for gpu in status.gpus
        if not gpu.mig_enabled  # its slices list the same processes
        for process in gpu.processes or ()
    ]
    if processes:
        blocks.append(Table(("GPU", "SMI", *_PROCESS_HEADER), processes, (2, 5)))
    legend = listed(labelled("Driver {}", status.driver), "GPU is CUDA's index, SMI nvidia-smi's")
    return [*blocks, Note(Styled(legend or "", "dim"))]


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
        ("ECC", ecc),
    ]


def _rows(gpu: GpuStatus) -> list[tuple[str, Cell]]:
    def megahertz(now: int | None, most: int | None) -> str | None:
        return _out_of(scaled(now, 1e3, "MHz"), scaled(most, 1e3, "MHz"))

    busy = listed(
        labelled("{}% compute", gpu.utilization_percent),
        labelled("{}% memory", gpu.memory_utilization_percent),
    )
    link = listed(
        _out_of(labelled("x{}", gpu.pcie_width), labelled("x{}", gpu.max_pcie_width)),
        _out_of(labelled("generation {}", gpu.pcie_generation), number(gpu.max_pcie_generation)),
    )
    remarks = _remarks(gpu)
    return [
        ("Note", Styled(remarks, "warn") if remarks else None),
        *_memory_rows(gpu),
        ("Busy", busy),
        ("Temperature", number(gpu.temperature_celsius, "C")),
        ("Power", _out_of(scaled(gpu.power_watts, 1, "W"), scaled(gpu.power_limit_watts, 1, "W"))),
        ("SM clock", megahertz(gpu.sm_clock_khz, gpu.max_sm_clock_khz)),
        ("Memory clock", megahertz(gpu.memory_clock_khz, gpu.max_memory_clock_khz)),
        ("PCIe link", link),
        ("Fabric", _words(gpu.fabric_state)),
        ("Compute mode", _words(gpu.compute_mode)),
        ("MIG", "on" if gpu.mig_enabled else labelled("a slice of {}", gpu.parent_uuid)),
        ("PCI address", gpu.pci_bus_id),
        ("UUID", gpu.uuid),
    ]


def one_gpu(gpu: GpuStatus) -> list[Block]:
    title = f"{labelled('GPU {}: ', gpu.index) or ''}{gpu.name or 'Unknown GPU'}"
    hidden = "hidden from CUDA" if gpu.visible is False and not gpu.mig_enabled else None
    remark = listed(f"nvidia-smi's {_smi_label(gpu)}", hidden)
    blocks: list[Block] = [Heading(title, remark or ""), Fields(_rows(gpu))]
    if gpu.processes:
        blocks.append(Table(_PROCESS_HEADER, map(_process_row, gpu.processes), (0, 3)))
    return blocks
