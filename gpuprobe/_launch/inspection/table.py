"""The table of a survey."""

from __future__ import annotations

from operator import attrgetter

from gpuprobe._binaries import FIGURE_TITLES, short_name
from gpuprobe._launch.from_kernel import UNLINKED
from gpuprobe._render.blocks import Block, Cell, Note, Styled, Table, printable
from gpuprobe._render.text import render
from gpuprobe._render.units import number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpuprobe._launch.inspection.outcomes import Outcome

_LAUNCH_HEADER = ("Block", "Occupancy", "Limited by")
_NARROWEST_NAME = 16
_PROBLEMS_SHOWN = 5
_UNLIMITED = 1 << 30
_figures = attrgetter(
    "arch", "registers", "static_shared_memory", "stack", "spill_stores", "spill_loads"
)


def _labels(rows: list[list[Outcome]], room: int) -> dict[str, str]:
    """Label each kernel. Parameters are shown only where they tell overloads apart."""
    groups: dict[str, list[str]] = {}
    for name in {row[0].name for row in rows}:
        groups.setdefault(short_name(name), []).append(name)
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
        return [
            *(kernel._cells() if kernel else [None] * len(FIGURE_TITLES)),
            *_launch_cells(row[0]),
        ]
    cells: list[Cell] = []
    for outcome in row:
        cells += [
            number(outcome.kernel.registers if outcome.kernel else None),
            *_launch_cells(outcome),
        ]
    return cells


def _table(rows: list[list[Outcome]], devices: Sequence[str], names: list[str]) -> Table:
    header = [*FIGURE_TITLES, *_LAUNCH_HEADER]
    if len(devices) > 1:
        header = [title for device in devices for title in (f"{device}: Regs", *_LAUNCH_HEADER)]
    return Table(
        [*header, "Kernel"],
        ([*_cells(row), name] for row, name in zip(rows, names, strict=True)),
        (i for i, title in enumerate(header) if title not in ("Arch", "Limited by")),
    )


def _look(row: list[Outcome]) -> tuple[object, ...]:
    """Return a key that is equal for rows that differ in nothing but the name."""
    return tuple([(o.kernel and _figures(o.kernel), o.launch, o.refused) for o in row])


def _laid_out(rows: list[list[Outcome]], devices: Sequence[str]) -> tuple[str, list[str]]:
    """Return the plain header, and each row up to its name.

    The figures of a library's many kernels repeat, so each set of them is laid out only once.
    """
    looks = [_look(row) for row in rows]
    samples = dict(zip(looks, rows, strict=True))
    table = _table(list(samples.values()), devices, ["?"] * len(samples))
    header, *lines = render([table], width=_UNLIMITED).split("\n")
    starts = {look: line.removesuffix("?") for look, line in zip(samples, lines, strict=True)}
    return header, [starts[look] for look in looks]


def as_text(rows: list[list[Outcome]], devices: Sequence[str]) -> str:
    """Print the table for a pipe or a file, with whole names and no colour."""
    header, starts = _laid_out(rows, devices)
    labels = _labels(rows, _UNLIMITED)
    return "\n".join(
        [header, *(a + labels[row[0].name] for a, row in zip(starts, rows, strict=True))]
    )


def as_table(rows: list[list[Outcome]], devices: Sequence[str], width: int) -> Table:
    """Build the table for a terminal.

    Names are cut to fit, unless it is so narrow that rows become records.
    """
    room = width - len(_laid_out(rows, devices)[1][0])
    labels = _labels(rows, room if room >= _NARROWEST_NAME else _UNLIMITED)
    return _table(rows, devices, [labels[row[0].name] for row in rows])


def notes_on(outcomes: list[Outcome]) -> list[Block]:
    problems: dict[str, str] = {}
    for outcome in outcomes:
        if outcome.problem and not outcome.refused:
            problems.setdefault(outcome.problem, outcome.about(outcome.problem))
    notes = list(problems.values())[:_PROBLEMS_SHOWN]
    if any(outcome.kernel and outcome.kernel.relocatable for outcome in outcomes):
        notes.append(f"This is {UNLINKED}.")
    if any(outcome.kernel and outcome.kernel.relocatable is None for outcome in outcomes):
        notes.append("Compiler output leaves out launch bounds, which may need a smaller block.")
    return [Note(Styled(note, "dim")) for note in notes]
