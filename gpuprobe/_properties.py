"""The fixed facts of a GPU."""

from __future__ import annotations

from gpuprobe._result import Result, Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal

    from gpuprobe._view import Block


class DeviceProperties(Result):
    """A live GPU, a GPU from the catalogue, or an architecture. What is not known is None."""

    source: Literal["cuda", "catalogue", "architecture"]
    index: int | None
    name: str
    uuid: str | None
    pci_bus_id: str | None
    major: int
    minor: int
    compute_capability: tuple[int, int]
    arch: str
    architecture: str | None
    multiprocessor_count: int | None
    cuda_cores: int | None
    total_memory: int | None
    total_constant_memory: int
    l2_cache_size: int | None
    warp_size: int
    max_threads_per_block: int
    max_threads_per_multiprocessor: int
    max_blocks_per_multiprocessor: int
    max_block_dim: tuple[int, int, int]
    max_grid_dim: tuple[int, int, int]
    registers_per_block: int
    registers_per_multiprocessor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    reserved_shared_memory_per_block: int
    clock_rate_khz: int | None
    memory_clock_rate_khz: int | None
    memory_bus_width_bits: int | None
    peak_memory_bytes_per_second: int | None
    peak_fp32_flops: int | None
    integrated: bool | None
    ecc_enabled: bool | None
    attributes: Mapping[str, int]

    _brief = ("index", "name", "arch", "total_memory")

    def _label(self) -> str:
        """A short name that also tells a live GPU from a looked-up one."""
        if self.source == "cuda":
            return f"GPU {self.index}: {self.name}"
        return f"{self.name} ({self.source})"

    def _view(self) -> list[Block]:
        from gpuprobe._properties_view import summary

        return summary(self)


class Devices(Rows):
    """A tuple of DeviceProperties."""

    __slots__ = ()

    def _view(self) -> list[Block]:
        from gpuprobe._properties_view import overview

        return overview(self)


def from_core(source: str, fields: dict[str, Any]) -> DeviceProperties:
    arch = f"sm_{fields['major']}{fields['minor']}"
    return DeviceProperties(
        **{"attributes": {}, **fields, "name": fields["name"] or arch},
        source=source,
        arch=arch,
        compute_capability=(fields["major"], fields["minor"]),
    )
