"""The conditions that a build can be held to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe._binaries import Kernel
from gpuprobe._launch.inspection.outcomes import Outcome


class Gates(NamedTuple):
    min_occupancy: float | None = None
    no_spills: bool | None = None


def _spill_failure(kernel: Kernel) -> str | None:
    if kernel._spills() is None:
        return (
            "may spill: it has a stack, and only the output of `nvcc -Xptxas -v` says what is on it"
        )
    if kernel.spill_stores or kernel.spill_loads:
        return f"spills: {kernel.spill_stores:,} bytes stored, {kernel.spill_loads:,} loaded"
    return None


def _failures(outcome: Outcome, gates: Gates) -> Iterator[str]:
    """Say how a kernel fails the gates.

    A check that cannot be made fails too: it must not let a build through.
    """
    least = gates.min_occupancy
    if outcome.refused or (outcome.problem and least is not None):
        yield str(outcome.problem)
    elif least is not None and outcome.launch and outcome.launch.occupancy < least:
        yield f"occupancy is {outcome.launch.occupancy:.1%}, below {least:.1%}"
    if gates.no_spills and outcome.kernel and (failure := _spill_failure(outcome.kernel)):
        yield failure


def failures_of(
    label: str, rows: list[list[Outcome]], devices: list[str], gates: Gates
) -> list[str]:
    outcomes = dict.fromkeys(outcome for row in rows for outcome in row)
    return [
        *(outcome.about(failure) for outcome in outcomes for failure in _failures(outcome, gates)),
        *(
            f"{label} has no kernel that device {device} can run"
            for column, device in enumerate(devices)
            if not any(row[column].kernel for row in rows)
        ),
    ]
