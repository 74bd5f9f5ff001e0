"""Finds the part of a run in which the GPU worked, and works out that part's figures.

Imports, loading and saving say nothing about what limits the work, so they are left out. A pause
between steps says a lot, so it is kept.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe._track.timeline import Sample

if TYPE_CHECKING:
    from gpuprobe._core import Activity

# This share of all kernel time may lie outside at each end, as when a model is copied to the GPU.
_STRAY_SHARE = 0.1
# NVML's utilization is a mean over the recent past, so it rises and falls up to this much too late.
_LAG_SECONDS = 0.5
_MIB = 1 << 20
_GROWTH_STAGES, _SHORTEST_GROWTH_SECONDS, _SMALLEST_GROWTH = 6, 5, 32 * _MIB


class _Step(NamedTuple):
    """The time between two samples."""

    start: float
    end: float
    kernel_share: float

    @property
    def kernel_seconds(self) -> float:
        return (self.end - self.start) * self.kernel_share


class BusyPart(NamedTuple):
    start: float
    end: float
    seconds: float
    """For how long the work lasted. NVML's lag makes `end - start` a little longer."""
    kernel_seconds: float


def _overcount(edge: Iterable[_Step], usual_share: float) -> float:
    """Return the idle time in the partly busy steps at one end. `edge` runs from that end inwards."""
    ramp = takewhile(lambda step: step.kernel_share < usual_share, edge)
    return sum(step.end - step.start - step.kernel_seconds / usual_share for step in ramp)


def _earlier_work_ends(samples: Sequence[Sample]) -> float:
    """Return until when the utilization is only NVML's lag behind work from before the run."""
    if not samples or not samples[0].utilization_percent:
        return 0
    idle = (s.seconds for s in samples if not s.utilization_percent and s.seconds <= _LAG_SECONDS)
    return next(idle, 0)


def find_busy_part(samples: Sequence[Sample]) -> BusyPart | None:
    """Return None if no sample saw a kernel."""
    starts = [0.0, *(sample.seconds for sample in samples[1:])]
    own_start = _earlier_work_ends(samples)
    steps = [  # the first sample is about the time before the run
        _Step(start, sample.seconds, sample.utilization_percent / 100)
        for start, sample in zip(starts, samples[1:], strict=False)
        if sample.utilization_percent and sample.seconds > start >= own_start
    ]
    if not steps:
        return None
    # Take the stretch that has most of the kernel time.
    totals = list(accumulate(step.kernel_seconds for step in steps))
    first, last = (
        next(index for index, total in enumerate(totals) if total >= share * totals[-1])
        for share in (_STRAY_SHARE, 1 - _STRAY_SHARE)
    )
    middle = steps[first : last + 1]
    usual_share = sum(s.kernel_seconds for s in middle) / (middle[-1].end - middle[0].start)
    # Widen it for as long as the pauses are like those within it.
    pauses = [later.start - earlier.end for earlier, later in pairwise(steps)]
    longest_pause = 2 * max(pauses[first:last], default=0)
    while first > 0 and pauses[first - 1] <= longest_pause:
        first -= 1
    while last < len(pauses) and pauses[last] <= longest_pause:
        last += 1
    steps = steps[first : last + 1]
    start, end = steps[0].start, steps[-1].end
    head = (step for step in steps if step.end <= start + _LAG_SECONDS)
    tail = (step for step in reversed(steps) if step.start >= end - _LAG_SECONDS)
    seconds = end - start - _overcount(head, usual_share) - _overcount(tail, usual_share)
    kernel_seconds = sum(step.kernel_seconds for step in steps)
    return BusyPart(start, end, max(seconds, kernel_seconds), kernel_seconds)


def _sum_readings(
    activity: Sequence[Activity], name: str, start: float, end: float
) -> tuple[float, float]:
    """Add up the readings that overlap a span: their means times their seconds, and their seconds."""
    readings = [
        reading
        for reading in activity
        if reading["name"] == name and start < reading["end"] < end + reading["seconds"]
    ]
    return sum(r["mean"] * r["seconds"] for r in readings), sum(r["seconds"] for r in readings)


def _in_bytes(mebibytes: float | None) -> float | None:
    return None if mebibytes is None else mebibytes * _MIB


def busy_figures(
    samples: Sequence[Sample], activity: Sequence[Activity], busy: BusyPart | None
) -> dict[str, float | None]:
    """Return the fields of GpuUsage that are about the busy part, or without one the whole run."""
    whole_run = samples[-1].seconds
    start, end, seconds, kernel_seconds = busy or BusyPart(0, whole_run, whole_run, 0)
    knows_utilization = any(sample.utilization_percent is not None for sample in samples)
    # Work that lasts to the last sample is cut short by the lag, and the counters have all of it.
    for name in ("kernel", "sm"):
        seconds = max(seconds, _sum_readings(activity, name, start - _LAG_SECONDS, end)[0] / 100)

    def of_gpu(name: str) -> float | None:
        """A reading covers a second, but an idle GPU adds nothing to it: all is the busy part's."""
        total, covered = _sum_readings(activity, name, start - _LAG_SECONDS, end)
        return total / min(covered, seconds) if covered else None

    def of_cpu(name: str) -> float | None:
        total, covered = _sum_readings(activity, name, start, end)
        return total / covered if covered else None

    kernel, sm = of_gpu("kernel"), of_gpu("sm")
    if kernel is None and knows_utilization and seconds:
        kernel = 100 * kernel_seconds / seconds
    return {
        "busy_seconds": seconds if busy else 0.0 if knows_utilization else None,
        # An SM works only while a kernel runs.
        "mean_utilization_percent": None if kernel is None else max(kernel, sm or 0),
        "sm_activity_percent": sm,
        "tensor_activity_percent": of_gpu("tensor"),
        "fp32_activity_percent": of_gpu("fp32"),
        "memory_activity_percent": of_gpu("memory"),
        "to_gpu_bytes_per_second": _in_bytes(of_gpu("to_gpu")),
        "from_gpu_bytes_per_second": _in_bytes(of_gpu("from_gpu")),
        "main_cpu_percent": of_cpu("main_cpu"),
        "workers_cpu_percent": of_cpu("workers_cpu"),
    }


def memory_growth(samples: Sequence[Sample], busy: BusyPart | None) -> float | None:
    """Return the bytes a second by which the run's memory grew steadily, or 0 if it did not.

    The busy part is cut into stages. The first is the warm-up, and each later stage must raise the
    peak by a like amount. The result is None for a run that is too short, or whose memory is unknown.
    """
    if not busy or busy.seconds < _SHORTEST_GROWTH_SECONDS:
        return None
    length = (busy.end - busy.start) / _GROWTH_STAGES
    peaks = []
    for stage in range(1, _GROWTH_STAGES):
        start = busy.start + stage * length
        held = [s.process_memory or 0 for s in samples if start < s.seconds <= start + length]
        peaks.append(max(held, default=0))
    if not all(peaks):
        return None
    rises = [later - earlier for earlier, later in pairwise(peaks)]
    mean_rise = sum(rises) / len(rises)
    is_steady = sum(rises) >= _SMALLEST_GROWTH and min(rises) >= mean_rise / 3
    return mean_rise / length if is_steady else 0.0
