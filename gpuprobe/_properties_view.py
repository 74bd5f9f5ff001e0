"""How device properties are shown: as a summary, in full, and several to a table."""

from __future__ import annotations

from gpuprobe._monitor.nvml_fields import COMPUTE_MODES
from gpuprobe._units import exact_size, labelled, listed, number, scaled, size
from gpuprobe._view import Block, Fields, Heading, Note, Styled, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpuprobe._properties import DeviceProperties

_REMARKS = {
    "catalogue": "published figures, not a GPU of this machine",
    "architecture": "the limits that all such GPUs share",
}


def _heading(gpu: DeviceProperties) -> Heading:
    return Heading(gpu._label(), _REMARKS.get(gpu.source, ""))


def _switch(name: str, state: bool | None) -> str | None:
    return None if state is None else f"{name} {'on' if state else 'off'}"


def _rows(gpu: DeviceProperties) -> list[tuple[str, str | None]]:
    compute = listed(
        number(gpu.multiprocessor_count, "SMs"),
        number(gpu.cuda_cores, "cores"),
        scaled(gpu.clock_rate_khz, 1e3, "MHz"),
        scaled(gpu.peak_fp32_flops, 1e12, "TFLOP/s FP32 peak", 1),
    )
    memory = listed(
        size(gpu.total_memory),
        "shared with the host" if gpu.integrated else None,
        scaled(gpu.peak_memory_bytes_per_second, 1e9, "GB/s peak"),
        labelled("{} L2", size(gpu.l2_cache_size)),
        _switch("ECC", gpu.ecc_enabled),
    )
    per_sm = listed(
        number(gpu.max_threads_per_multiprocessor, "threads"),
        number(gpu.max_blocks_per_multiprocessor, "blocks"),
        number(gpu.registers_per_multiprocessor, "registers"),
        labelled("{} shared", size(gpu.shared_memory_per_multiprocessor)),
    )
    can_opt_in = gpu.shared_memory_per_block_optin != gpu.shared_memory_per_block
    per_block = listed(
        number(gpu.max_threads_per_block, "threads"),
        labelled("{} shared", size(gpu.shared_memory_per_block)),
        f"{size(gpu.shared_memory_per_block_optin)} with opt-in" if can_opt_in else None,
    )
    capability = f"compute capability {gpu.major}.{gpu.minor} ({gpu.arch})"
    return [
        ("Architecture", listed(gpu.architecture, capability)),
        ("Compute", compute),
        ("Memory", memory),
        ("Per SM", per_sm),
        ("Per block", per_block),
        ("PCI address", gpu.pci_bus_id),
        ("UUID", gpu.uuid),
    ]


def summary(gpu: DeviceProperties) -> list[Block]:
    return [_heading(gpu), Fields(_rows(gpu))]


def in_full(gpu: DeviceProperties) -> list[Block]:
    exact = [
        ("Total memory", exact_size(gpu.total_memory)),
        ("Memory clock", scaled(gpu.memory_clock_rate_khz, 1e3, "MHz")),
        ("Memory bus", number(gpu.memory_bus_width_bits, "bits")),
        ("L2 cache", exact_size(gpu.l2_cache_size)),
        ("Constant memory", exact_size(gpu.total_constant_memory)),
        ("Warp size", number(gpu.warp_size)),
        ("Block registers", number(gpu.registers_per_block)),
        ("Largest block", " x ".join(map(str, gpu.max_block_dim))),
        ("Largest grid", " x ".join(map(str, gpu.max_grid_dim))),
        ("Compute mode", COMPUTE_MODES.get(gpu.attributes.get("ComputeMode", -1))),
    ]
    if gpu.cuda_cores and gpu.multiprocessor_count:
        exact.append(("Cores per SM", number(gpu.cuda_cores // gpu.multiprocessor_count)))
    blocks: list[Block] = [_heading(gpu), Fields(_rows(gpu) + exact)]
    if gpu.attributes:
        attributes = ((name, str(value)) for name, value in sorted(gpu.attributes.items()))
        blocks += [Heading("Attributes", "cudaDeviceAttr"), Fields(attributes)]
    return blocks


def overview(gpus: Sequence[DeviceProperties]) -> list[Block]:
    if not gpus:
        return [Note(Styled("No GPU is visible. gpuprobe.doctor() says why.", "dim"))]
    rows = [
        [
            number(gpu.index),
            gpu.name,
            gpu.arch,
            number(gpu.multiprocessor_count),
            size(gpu.total_memory),
            scaled(gpu.peak_memory_bytes_per_second, 1e9, ""),
            scaled(gpu.peak_fp32_flops, 1e12, "", 1),
        ]
        for gpu in gpus
    ]
    header = ["GPU", "Name", "Arch", "SMs", "Memory", "GB/s", "TFLOP/s"]
    skip = 0 if gpus[0].source == "cuda" else 1  # the catalogue has no indices
    return [Table(header[skip:], (row[skip:] for row in rows), range(3 - skip, 7 - skip))]
