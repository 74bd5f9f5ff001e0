"""Which GPUs of a survey work, and how many other processes compute on each."""

from __future__ import annotations

import os

from gpuprobe import _core
from gpuprobe._diagnosis.survey_facts import Probe, Survey

Working = dict[Probe, int | None]
"""Each working GPU with its count of other processes, which is None where NVML cannot tell."""


def _others(found: Survey, probe: Probe) -> int | None:
    reading = found.reading(probe.uuid)
    if reading is None or reading.processes is None:
        return None
    pids = [process.pid for process in reading._compute_processes()]
    # With a context we are among them, also in a container where NVML gives the host's PIDs.
    is_among_them = os.getpid() in pids or (pids and probe.index in _core.context_indices())
    return len(pids) - bool(is_among_them)


def working_gpus(found: Survey) -> Working:
    return {probe: _others(found, probe) for probe in found.probes if probe.state == "working"}


def unused(working: Working) -> list[int | None]:
    """List the GPUs that can be timed. Beside another job the figures would be low."""
    return [probe.index for probe, others in working.items() if not others]
