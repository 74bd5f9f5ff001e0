"""The table of a survey."""

from __future__ import annotations

from operator import attrgetter

from gpuprobe import _text
from gpuprobe._kernels import naming
from gpuprobe._kernels.kernel import HEADER
from gpuprobe._units import number
from gpuprobe._view import Cell, Styled, Table, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpuprobe._kernels.inspection import Outcome

_LAUNCH_HEADER = ("Block", "Occupancy", "Limited by")
_NARROWEST_NAME = 16
_UNLIMITED = 1 << 30
_figures = attrgetter(
    "arch", "registers", "static_shared_memory", "stack", "spill_stores", "spill_loads"
)


def _labels(rows: list[list[Outcome]], room: int) -> dict[str, str]:
    """Parameters are shown only where they tell overloads apart."""
    groups: dict[str, list[str]] = {}
    for name in {row[0].name for row in rows}:
        groups.setdefault(naming.short(name), []).append(name)
    labels, half = {}, (room - 3) // 2
    for short, names in groups.items():
        for name in names:
            label = printable(short if len(names) == 1 else name)
            labels[name] = label if len(label) <= room else f"{label[:half]}...{label[-half:]}"
    return labels


def _launch_cells(outcome: Outcome) -> list[Cell]:
    if launch := outcome.launch:
        limits = ", ".join(launch.limited_by).replace("_", " ")
        return [str(launch.block_size), f"{launch.occupancy:.1%}", limits]
    reason = "cannot launch" if outcome.refused else "unknown" if outcome.kernel else "no build"
    return [None, None, Styled(reason, "bad" if outcome.refused else "dim")]


def _cells(row: list[Outcome]) -> list[Cell]:
    if len(row) == 1:
        kernel = row[0].kernel
        return [*(kernel._cells() if kernel else [None] * len(HEADER)), *_launch_cells(row[0])]
    cells: list[Cell] = []
    for outcome in row:
        cells += [
            number(outcome.kernel.registers if outcome.kernel else None),
            *_launch_cells(outcome),
        ]
    return cells


def _table(rows: list[list[Outcome]], devices: Sequence[str], names: list[str]) -> Table:
    header = [*HEADER, *_LAUNCH_HEADER]
    if len(devices) > 1:
        header = [title for device in devices for title in (f"{device}: Regs", *_LAUNCH_HEADER)]
    return Table(
        [*header, "Kernel"],
        ([*_cells(row), name] for row, name in zip(rows, names, strict=True)),
        (i for i, title in enumerate(header) if title not in ("Arch", "Limited by")),
    )


def _look(row: list[Outcome]) -> tuple[object, ...]:
    """Equal for rows that differ in nothing but the name."""
    return tuple([(o.kernel and _figures(o.kernel), o.launch, o.refused) for o in row])


def _laid_out(rows: list[list[Outcome]], devices: Sequence[str]) -> tuple[str, list[str]]:
    """The plain header, and each row up to its name.

    The figures of a library's many kernels repeat, so each set of them is laid out only once.
    """
    looks = [_look(row) for row in rows]
    samples = dict(zip(looks, rows, strict=True))
    table = _table(list(samples.values()), devices, ["?"] * len(samples))
    header, *lines = _text.render([table], width=_UNLIMITED).split("\n")
    starts = {look: line.removesuffix("?") for look, line in zip(samples, lines, strict=True)}
    return header, [starts[look] for look in looks]


def as_text(rows: list[list[Outcome]], devices: Sequence[str]) -> str:
    """For a pipe or a file: whole names, and no colour."""
    header, starts = _laid_out(rows, devices)
    labels = _labels(rows, _UNLIMITED)
    return "\n".join(
        [header, *(a + labels[row[0].name] for a, row in zip(starts, rows, strict=True))]
    )


def as_table(rows: list[list[Outcome]], devices: Sequence[str], width: int) -> Table:
    """For a terminal: names are cut to fit it, unless it is so narrow that rows become records."""
    room = width - len(_laid_out(rows, devices)[1][0])
    labels = _labels(rows, room if room >= _NARROWEST_NAME else _UNLIMITED)
    return _table(rows, devices, [labels[row[0].name] for row in rows])
