"""How to launch a kernel."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._devices import device_properties
from gpuprobe._result import FrozenDict, Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from gpuprobe._properties import DeviceProperties
    from gpuprobe._view import Block


class KernelConfig(Result):
    """A launch that runs, and how well it fills the GPU."""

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

    _brief = ("block_size", "dynamic_shared_memory", "blocks_per_sm", "occupancy", "limited_by")
    _derived = ("advice",)

    @property
    def advice(self) -> tuple[str, ...]:
        """What the launch needs, and the nearest changes that would move its occupancy."""
        from gpuprobe._kernels.advice import advise

        return advise(self)

    def _inputs(self) -> tuple[Any, ...]:
        """The arguments with which the core plans this launch again."""
        return (
            self.device,
            self.registers,
            self.static_shared_memory,
            self.dynamic_shared_memory - self.shared_memory_per_thread * self.block_size,
            self.shared_memory_per_thread,
            self.barriers,
            self.block_size,
            self.max_block_size,
            self.elements,
        )

    def _view(self) -> list[Block]:
        from gpuprobe._kernels.launch_view import view

        return view(self)


def kernel_config(
    kernel: object = None,
    *,
    device: object = None,
    registers: int | None = None,
    static_shared_memory: int | str | None = None,
    dynamic_shared_memory: int | str | None = None,
    shared_memory_per_thread: int | str = 0,
    barriers: int | None = None,
    block_size: int | Sequence[int] | None = None,
    max_block_size: int | None = None,
    elements: int | None = None,
    name: str | None = None,
) -> KernelConfig:
    """The block size, shared memory, grid and occupancy of a launch.

    `kernel` is a CuPy, Triton, Numba or cuda.core kernel, a Kernel, or a binary or a compiler log,
    of which `name` picks one kernel. The keywords override what it says.

    With no `block_size` it picks the one with the most resident threads, as CUDA does. With no
    register count it assumes 32. `device` may be a catalogue GPU or an architecture, which need no
    GPU. Raises LaunchError if the launch cannot run.
    """
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be text, not {type(name).__name__}")
    if kernel is not None:
        from gpuprobe._kernels.configure import configure

        return configure(
            kernel,
            device,
            name,
            registers=registers,
            static_shared_memory=static_shared_memory,
            dynamic_shared_memory=dynamic_shared_memory,
            shared_memory_per_thread=shared_memory_per_thread,
            barriers=barriers,
            block_size=block_size,
            max_block_size=max_block_size,
            elements=elements,
        )
    return _core.plan_launch(
        device_properties(device),
        registers,
        static_shared_memory,
        dynamic_shared_memory,
        shared_memory_per_thread,
        barriers,
        block_size,
        max_block_size,
        elements,
        name,
        KernelConfig,
        FrozenDict,
    )
