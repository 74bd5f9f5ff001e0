"""Which GPUs of a survey work, and how many other processes compute on each."""

from __future__ import annotations

import os

from gpuprobe._diagnosis.facts import Probe, Survey

Working = dict[Probe, int | None]
"""The count is None where NVML cannot tell."""


def _others(found: Survey, probe: Probe) -> int | None:
    reading = found.reading(probe.uuid)
    if reading is None or reading.processes is None:
        return None
    return sum(process.pid != os.getpid() for process in reading._compute_processes())


def working_gpus(found: Survey) -> Working:
    return {probe: _others(found, probe) for probe in found.probes if probe.state == "working"}


def unused(working: Working) -> list[int | None]:
    """The indices of those that can be timed: beside another job the figures would be low."""
    return [probe.index for probe, others in working.items() if not others]
