"""The launch of every kernel of a file, on its own architecture or on chosen GPUs."""

from __future__ import annotations

from gpuprobe import _names
from gpuprobe._devices import device_properties
from gpuprobe._errors import Error, InvalidDeviceError, LaunchError
from gpuprobe._kernel import HEADER, Kernel
from gpuprobe._kernel_launch import builds_for, no_build, plan
from gpuprobe._units import number
from gpuprobe._view import Cell, Styled, Table, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from gpuprobe._properties import DeviceProperties

_LAUNCH_FIELDS = ("block_size", "blocks_per_sm", "occupancy", "limited_by")
_NARROWEST_NAME = 24


class Outcome:
    """One kernel on one GPU: the figures of its launch, or the problem that leaves it none."""

    __slots__ = ("gpu", "kernel", "launch", "name", "problem", "refused")

    def __init__(self, name: str, kernel: Kernel | None, gpu: DeviceProperties | None) -> None:
        self.name, self.kernel, self.gpu = name, kernel, gpu
        self.launch: dict[str, Any] = {}
        self.problem: str | None = None
        self.refused = False

    def to_dict(self) -> dict[str, Any]:
        return {
            **(self.kernel._values() if self.kernel else dict.fromkeys(Kernel._fields)),
            "name": self.name,
            "device": self.gpu and self.gpu.name,
            **{field: self.launch.get(field) for field in _LAUNCH_FIELDS},
            "problem": self.problem,
        }

    def cells(self) -> list[Cell]:
        """Block size, occupancy and limit."""
        if not self.launch:
            reason = "cannot launch" if self.refused else "unknown" if self.kernel else "no build"
            return [None, None, Styled(reason, "bad" if self.refused else "dim")]
        limits = ", ".join(self.launch["limited_by"]).replace("_", " ")
        return [str(self.launch["block_size"]), f"{self.launch['occupancy']:.1%}", limits]


def _outcome(kernel: Kernel, gpu: DeviceProperties | None, keywords: dict[str, Any]) -> Outcome:
    outcome = Outcome(kernel.name, kernel, gpu)
    if gpu is None:
        outcome.problem = f"gpuprobe does not know the limits of {kernel.arch}"
        if kernel.arch is None:
            outcome.problem = "the output names no architecture: give one with --device"
        return outcome
    try:
        config = plan(kernel, gpu, **keywords)
        outcome.launch = {field: getattr(config, field) for field in _LAUNCH_FIELDS}
    except Error as error:
        outcome.problem, outcome.refused = str(error), isinstance(error, LaunchError)
    return outcome


def _architecture(arch: str | None) -> DeviceProperties | None:
    try:
        return device_properties(arch) if arch else None
    except InvalidDeviceError:
        return None


def _side_by_side(
    builds: list[Kernel], gpus: Sequence[DeviceProperties], keywords: dict[str, Any]
) -> Iterator[list[Outcome]]:
    columns = []
    for gpu in gpus:
        column = [_outcome(build, gpu, keywords) for build in builds_for(builds, gpu)]
        if not column:
            column = [Outcome(builds[0].name, None, gpu)]
            column[0].problem = no_build(builds, gpu)
        columns.append(column)
    for index in range(max(map(len, columns))):
        yield [column[min(index, len(column) - 1)] for column in columns]


def survey(
    kernels: Sequence[Kernel], gpus: Sequence[DeviceProperties], **keywords: Any
) -> list[list[Outcome]]:
    """A row for each kernel, with an outcome for each GPU; with no GPU, a row for each build."""
    if not gpus:
        own = {arch: _architecture(arch) for arch in {kernel.arch for kernel in kernels}}
        return [[_outcome(kernel, own[kernel.arch], keywords)] for kernel in kernels]
    by_name: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        by_name.setdefault(kernel.name, []).append(kernel)
    return [row for builds in by_name.values() for row in _side_by_side(builds, gpus, keywords)]


def _labels(names: set[str], room: int) -> dict[str, str]:
    """Parameters are shown only where they tell overloads apart."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_names.short(name), []).append(name)
    labels = {
        name: short if len(same) == 1 else name for short, same in groups.items() for name in same
    }
    labels = {name: printable(label) for name, label in labels.items()}
    half = (room - 3) // 2
    return {
        name: label if len(label) <= room else f"{label[:half]}...{label[-half:]}"
        for name, label in labels.items()
    }


def _columns(row: list[Outcome]) -> list[Cell]:
    if len(row) == 1:
        kernel = row[0].kernel
        return [*(kernel._cells() if kernel else [None] * len(HEADER)), *row[0].cells()]
    return [
        cell
        for outcome in row
        for cell in (number(outcome.kernel.registers if outcome.kernel else None), *outcome.cells())
    ]


def _length(cell: Cell) -> int:
    return len(cell.text if isinstance(cell, Styled) else cell if isinstance(cell, str) else "-")


def table(rows: list[list[Outcome]], device_labels: Sequence[str], width: int) -> Table:
    """Names are cut to fit `width`."""
    launch = ("Block", "Occupancy", "Limited by")
    header = [*HEADER, *launch]
    if len(device_labels) > 1:
        header = [name for label in device_labels for name in (f"{label}: Regs", *launch)]
    cells = [_columns(row) for row in rows]
    taken = sum(2 + max(map(_length, column)) for column in zip(header, *cells, strict=True))
    labels = _labels({row[0].name for row in rows}, max(width - taken - 2, _NARROWEST_NAME))
    return Table(
        [*header, "Kernel"],
        ([*columns, labels[row[0].name]] for columns, row in zip(cells, rows, strict=True)),
        (i for i, name in enumerate(header) if name not in ("Arch", "Limited by")),
    )
