"""The figures of a launch, which its advice and its picture are made from."""

from __future__ import annotations

from gpuprobe._base.result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from gpuprobe import _core
    from gpuprobe._machine.properties import DeviceProperties


class LaunchPlan(Result):
    """The fields of KernelConfig."""

    device: DeviceProperties
    name: str | None
    registers: int
    static_shared_memory: int
    shared_memory_per_thread: int
    barriers: int
    max_block_size: int | None
    elements: int | None
    assumed: tuple[str, ...]
    block_size: int
    dynamic_shared_memory: int
    blocks_per_sm: int
    occupancy: float
    limited_by: tuple[str, ...]
    limits: Mapping[str, int | None]
    max_launchable_block_size: int
    max_dynamic_shared_memory: int
    needs_opt_in: bool
    min_grid_size: int | None
    grid_size: int | None

    def _inputs(self) -> _core.LaunchInputs:
        """Return the inputs with which the core plans this launch again."""
        per_block = self.dynamic_shared_memory - self.shared_memory_per_thread * self.block_size
        return {
            "registers": self.registers,
            "static_shared_memory": self.static_shared_memory,
            "dynamic_shared_memory": per_block,
            "shared_memory_per_thread": self.shared_memory_per_thread,
            "barriers": self.barriers,
            "block_size": self.block_size,
            "max_block_size": self.max_block_size,
            "elements": self.elements,
        }
