"""The result of read_kernels(): the resources that each compiled kernel uses."""

from __future__ import annotations

from collections.abc import Callable

from gpuprobe._base.result import Result, Rows
from gpuprobe._render.blocks import Block, Cell, Fields, Heading, Styled, Table
from gpuprobe._render.units import number, shape


class Kernel(Result):
    """A kernel as built for one architecture. A field that the file does not record is None."""

    name: str
    mangled_name: str | None
    arch: str | None
    registers: int
    static_shared_memory: int
    barriers: int | None
    max_block_size: int | None
    required_block_size: int | None
    stack: int | None
    spill_stores: int | None
    spill_loads: int | None
    relocatable: bool | None
    """True for code that has not been device-linked yet. Linking can raise every figure."""
    file: str | None
    """Where it was read from, such as "pkg.whl/pkg/lib.so". Equality ignores this field."""
    cluster_size: tuple[int, int, int] | None
    """The blocks of a cluster in x, y and z, if the kernel was compiled for a fixed shape."""
    dynamic_shared_memory: int | None
    """The bytes that it is launched with, if the file records them, as Triton's cache does."""
    _max_cluster_blocks: int | None
    _needs_cluster: bool | None
    _grid_counts_clusters: bool | None
    _uses_tensor_memory: bool | None
    _uses_dynamic_shared: bool | None
    """True if it is known to use dynamic shared memory. Most files do not show that."""
    _ptx_fallbacks: tuple[str, ...] | None
    """For a specialised build, the targets of the PTX that the driver may compile in its place."""
    _is_from_log: bool | None
    """True if it was read from compiler output alone, which leaves out launch bounds."""
    _variant: str | None
    """What tells it from other builds of a Triton kernel, such as "tile 64x64x32, 4 warps"."""

    _not_compared = ("file",)

    _brief = ("name", "arch", "registers", "static_shared_memory")

    def _spilled_bytes(self) -> int | None:
        """Return the bytes of spill stores, or None if the kernel has a stack and may spill to it."""
        return 0 if self.spill_stores is None and self.stack == 0 else self.spill_stores

    def _view(self) -> list[Block]:
        rows = [
            ("Variant", self._variant),
            ("Registers", number(self.registers)),
            ("Static shared", number(self.static_shared_memory, "bytes")),
            ("Dynamic shared", number(self.dynamic_shared_memory, "bytes")),
            ("Cluster", shape(self.cluster_size)),
            ("Barriers", number(self.barriers)),
            ("Launch bounds", number(self.max_block_size, "threads")),
            ("Required block", number(self.required_block_size, "threads")),
            ("Stack", number(self.stack, "bytes")),
            ("Spill stores", number(self.spill_stores, "bytes")),
            ("Spill loads", number(self.spill_loads, "bytes")),
            ("Relocatable", "the device link can raise these" if self.relocatable else None),
            ("File", self.file),
        ]
        return [Heading(self.name, self.arch or ""), Fields(rows)]


def spills_cell(kernel: Kernel) -> Cell:
    """Format the spills as stores/loads, or return None if they are unknown.

    Spills go to the stack, so a kernel with no stack has none, even if the file does not record them.
    """
    stores, loads = kernel.spill_stores, kernel.spill_loads
    if stores is None or loads is None:
        return "0" if kernel.stack == 0 else None
    return Styled(f"{stores:,}/{loads:,}", "warn") if stores or loads else "0"


Columns = dict[str, Callable[[Kernel], Cell]]
"""The title of each column of a table, with the function that gives a kernel's cell."""
COLUMNS: Columns = {
    "Arch": lambda kernel: kernel.arch,
    "Regs": lambda kernel: number(kernel.registers),
    "Shared": lambda kernel: number(kernel.static_shared_memory),
    "Stack": lambda kernel: number(kernel.stack),
    "Spills": spills_cell,
}


class Kernels(Rows):
    """A tuple of Kernel."""

    __slots__ = ()

    def _view(self) -> list[Block]:
        rows = ([*(cell(kernel) for cell in COLUMNS.values()), kernel.name] for kernel in self)
        return [Table([*COLUMNS, "Kernel"], rows, range(1, len(COLUMNS)))]
