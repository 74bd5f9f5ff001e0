"""selftest(): checks its arguments, and runs the steps of selftest_steps.py in child processes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from gpuprobe import _core
from gpuprobe._base import progress_bar
from gpuprobe._base.deadline import Deadline, check_timeout
from gpuprobe._base.errors import ArgumentError
from gpuprobe._base.jobs import Job, run_all
from gpuprobe._base.report import Finding, Report, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.health_findings import fault_findings, unread_finding
from gpuprobe._readings.selection import parse_devices
from gpuprobe._readings.status import Status
from gpuprobe._render.units import plural
from gpuprobe._stress import gpu_lookup, step_log
from gpuprobe._stress import selftest_steps as steps
from gpuprobe._stress.burn_report import BurnReport
from gpuprobe._stress.step_log import START_SECONDS, StepLog, latest_card_changes

FAULTS = ("life", "memory", "peer", "compute")


def _plan(
    width: object,
    height: object,
    repetitions: object,
    seed: object,
    memory: object,
    seconds: object,
    fault: object,
) -> dict[str, Any]:
    if fault is not None and fault not in FAULTS:
        raise ArgumentError(f"inject_fault must be one of {', '.join(FAULTS)}, not {fault!r}")
    everything = isinstance(memory, str) and memory.strip().lower() == "all"
    plan: dict[str, Any] = {
        "width": _core.as_integer(width, "width", 1, _core.MAX_BOARD_SIDE),
        "height": _core.as_integer(height, "height", 1, _core.MAX_BOARD_SIDE),
        "generations": _core.as_integer(repetitions, "repetitions", 1, _core.INT_MAX),
        "seed": int.from_bytes(os.urandom(4), "little")
        if seed is None
        else _core.as_integer(seed, "seed", 0, 2**63 - 1),
        "memory": None if everything else _core.as_size(memory, "memory"),
        "seconds": 0 if seconds is None else check_timeout(seconds, "seconds"),
        "fault": fault,
        "stall_seconds": step_log.STALL_SECONDS,
    }
    if fault == "memory" and plan["memory"] == 0:
        raise ArgumentError("inject_fault='memory' needs a memory test, and memory is 0")
    # The host holds three boards. If they did not fit, the kernel would kill some process.
    needed = 3 * _core.life_board_bytes(plan["width"], plan["height"])
    if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise ArgumentError(f"width and height need {needed >> 30} GiB, more than the host has")
    return plan


def _default_timeout(plan: dict[str, Any], gpus: int) -> float:
    """Choose a timeout of over ten times what a slow CPU and slow GPUs would take."""
    per_generation = plan["width"] * plan["height"] / 1e9 + 0.001 * gpus
    life_seconds = plan["generations"] * per_generation * (1 + gpus)
    return min(float(START_SECONDS + 30 * gpus + life_seconds + plan["seconds"]), 1e8)


def _card_findings(gpus: list[DeviceProperties], status: Status) -> Iterator[Finding]:
    """Report what NVML knows to be wrong with the cards, which a passed test would not disprove."""
    healths = {gpu.index: status._health_of(gpu.uuid) for gpu in gpus}
    for gpu in gpus:
        yield from fault_findings(healths[gpu.index], gpu_lookup.identify(gpu), gpu.index, gpu.uuid)
    if gap := unread_finding(healths):
        yield gap


class _Run:
    """One self-test. Its logs hold the findings so far, in case Ctrl-C ends it."""

    def __init__(self, plan: dict[str, Any], status: Status, display: progress_bar.Display) -> None:
        self.plan, self.status, self.display = plan, status, display
        self.logs: list[StepLog] = []

    def _job(self, task: Callable[..., None], used: list[DeviceProperties], **given: object) -> Job:
        self.logs.append(StepLog(task, given, used, self.display))
        return self.logs[-1].job

    def findings(self, gpus: list[DeviceProperties], deadline: Deadline) -> list[Finding]:
        """Test each GPU in its own process, where a fault stops no other test, then all together."""
        distinct = list({gpu.index: gpu for gpu in gpus}.values())
        jobs = []
        for gpu in distinct:  # a fault is injected only on the last GPU
            plan = self.plan if gpu is distinct[-1] else {**self.plan, "fault": None}
            jobs.append(self._job(steps.alone, [gpu], gpu=gpu.to_dict(), plan=plan))
        # A GPU that hangs must leave time for the other GPUs.
        run_all(jobs, deadline.left() / (2 if len(jobs) > 1 else 1))
        findings = [item for log in self.logs for item in log.outcome()]
        lost = {item.device for item in findings if item.id == "selftest.error"}
        if usable := [gpu for gpu in gpus if gpu.index not in lost]:
            failed = any(
                item.verdict == "fail" for item in findings + latest_card_changes(self.logs)
            )
            fields = [gpu.to_dict() for gpu in usable]
            job = self._job(steps.together, usable, gpus=fields, plan=self.plan, failed=failed)
            run_all([job], deadline.left())
            findings += self.logs[-1].outcome()
        return [*_card_findings(distinct, self.status), *findings, *latest_card_changes(self.logs)]


def _report(title: str, findings: list[Finding]) -> Report:
    has_timeline = any(item.id == "selftest.burn" for item in findings)
    return (BurnReport if has_timeline else Report)(title=title, findings=findings)


def _interruption(title: str, logs: list[StepLog]) -> KeyboardInterrupt:
    """Make the exception for Ctrl-C. Its text and its `report` hold the findings so far."""
    unfinished = finding("selftest.interrupted", "fail", "Interrupted before the end")
    so_far = [item for log in logs for item in log.so_far()]
    report = _report(title, [*so_far, *latest_card_changes(logs), unfinished])
    interrupt = KeyboardInterrupt(f"\n{report}")
    vars(interrupt)["report"] = report
    return interrupt


def selftest(
    devices: object = None,
    *,
    gpus: int | None = None,
    startwith: int = 1,
    width: int = 16384,
    height: int = 16384,
    repetitions: int = 100,
    seed: int | None = None,
    memory: int | str = "1GiB",
    seconds: float | None = None,
    inject_fault: str | None = None,
    progress: progress_bar.Progress = None,
    timeout: float | None = None,
) -> Report:
    """Say whether the GPUs compute correctly: their memory, every SM, their links, and a Game of Life.

    Life runs once for each GPU count from `startwith` to `gpus` (None, zero or less: all), and every
    cell is compared with the CPU. `memory` is tested on each GPU, or "all" that can be allocated.
    Beside another process it takes at most 256 MiB, and a quarter of the free memory.
    `seconds` adds a burn-in of that length, at full power. `inject_fault` ("life", "memory", "peer" or
    "compute") corrupts one bit on purpose. All CUDA work happens in child processes. Raises CudaError
    if CUDA cannot start. After Ctrl-C, the KeyboardInterrupt has what was found so far as `report`.
    """
    selectors = parse_devices(devices)
    wanted = 0 if gpus is None else _core.as_integer(gpus, "gpus", -_core.INT_MAX, _core.INT_MAX)
    startwith = _core.as_integer(startwith, "startwith", 1, _core.INT_MAX)
    plan = _plan(width, height, repetitions, seed, memory, seconds, inject_fault)
    deadline = Deadline(START_SECONDS if timeout is None else timeout)
    if timeout is not None and timeout <= plan["seconds"]:
        raise ArgumentError(f"timeout ({timeout:g}) must be longer than seconds ({seconds:g})")
    title = f"Self-test, seed {plan['seed']}"
    with progress_bar.showing(progress, title) as display:
        present, status = gpu_lookup.look_up(selectors, deadline.left())
        if wanted > len(present):
            message = f"needs {plural(wanted, 'GPU')}, found {len(present)}"
            too_few = finding("selftest.gpus", "fail", message, wanted=wanted, found=len(present))
            return Report(title=title, findings=[too_few])
        chosen = present[:wanted] if wanted > 0 else present
        plan["startwith"] = _core.as_integer(startwith, "startwith", 1, len(chosen))
        if plan["height"] < len(chosen):
            raise ArgumentError(f"height must be at least {len(chosen)}, a row for each GPU")
        if timeout is None:
            deadline = Deadline(_default_timeout(plan, len(chosen)))
        plan |= {"status": status.to_dict(), "status_at": time.monotonic()}
        run = _Run(plan, status, display)
        try:
            return _report(title, run.findings(chosen, deadline))
        except KeyboardInterrupt:
            raise _interruption(title, run.logs) from None
