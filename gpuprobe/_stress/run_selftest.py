"""selftest(): checks its arguments, and runs the steps of selftest_steps.py in child processes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from gpuprobe import _core
from gpuprobe._base.deadline import Deadline, check_timeout
from gpuprobe._base.errors import ArgumentError, CudaError, HelperError
from gpuprobe._base.jobs import Job, run, run_all
from gpuprobe._base.report import Finding, Report, finding
from gpuprobe._machine.properties import DeviceProperties
from gpuprobe._machine.selection import parse_devices
from gpuprobe._render.units import plural
from gpuprobe._stress import progress_bar, roster
from gpuprobe._stress import selftest_steps as steps

FAULTS = ("life", "memory", "peer")
_START_SECONDS = 120  # starting CUDA can take a minute on a large machine
_MEMORY_SHARE = 0.2  # of the progress bar


class _Log:
    """Follows one child: what it has found, and what it was doing when it stopped."""

    def __init__(self, update: progress_bar.Update) -> None:
        self.update = update
        self.findings: dict[str, Finding] = {}
        self.step: dict[str, Any] = {}

    def on_event(self, event: dict[str, Any]) -> None:
        if "done" in event:
            self.update(event["done"])
        elif "step" in event:
            self.step = event
        else:  # in a soak, a later round's finding replaces the earlier one's
            self.findings[event["key"]] = Finding._from_dict(event["finding"])

    def outcome(self, job: Job, gpus: Sequence[DeviceProperties]) -> list[Finding]:
        found = list(self.findings.values())
        if not job.error:
            return found
        if isinstance(job.error, HelperError):  # no GPU is to be blamed for it
            raise job.error
        error = job.error if isinstance(job.error, CudaError) else None
        suspects = self.step.get("suspects", [gpu.index for gpu in gpus])
        if error and error.device is not None:
            suspects = [error.device]
        blamed = list({gpu.index: gpu for gpu in gpus if gpu.index in suspects}.values())
        where = f" on {' or '.join(map(roster.identify, blamed))}" if blamed else ""
        stopped = finding(
            "selftest.error",
            "fail",
            f"{self.step.get('step', 'The self-test')} stopped{where}: {job.error}",
            device=blamed[0].index if len(blamed) == 1 else None,
            suspects=suspects,
            code=error.code if error else None,
            timed_out=job.timed_out,
        )
        return [*found, stopped]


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
    }
    if fault == "memory" and plan["memory"] == 0:
        raise ArgumentError("inject_fault='memory' needs a memory test, and memory is 0")
    # The start, the end and the CPU's spare board. Running out would invite the kernel's OOM killer.
    needed = 3 * _core.life_board_bytes(plan["width"], plan["height"])
    if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise ArgumentError(
            f"width and height need {needed >> 30} GiB of host memory, more than there is"
        )
    return plan


def _generous_seconds(plan: dict[str, Any], gpus: int) -> float:
    """Choose a timeout of over ten times what a slow CPU and slow GPUs would take."""
    per_generation = plan["width"] * plan["height"] / 1e9 + 0.001 * gpus
    return float(
        _START_SECONDS
        + 30 * gpus
        + plan["generations"] * per_generation * (1 + gpus)
        + plan["seconds"]
    )


def _test_alone(
    gpus: Sequence[DeviceProperties], plan: dict[str, Any], deadline: Deadline
) -> list[Finding]:
    """Test each GPU in its own process, so that one that faults or hangs takes no other with it."""
    logs = [_Log(lambda done: None) for _ in gpus]
    jobs = [
        Job(
            steps.alone,
            {"gpu": gpu.to_dict(), "plan": plan, "last": gpu is gpus[-1]},
            on_event=log.on_event,
        )
        for gpu, log in zip(gpus, logs, strict=True)
    ]
    # A GPU that hangs must leave time for the others.
    run_all(jobs, deadline.left() / (2 if len(gpus) > 1 else 1))
    return [
        item
        for gpu, log, job in zip(gpus, logs, jobs, strict=True)
        for item in log.outcome(job, [gpu])
    ]


def _run(
    gpus: list[DeviceProperties],
    startwith: int,
    plan: dict[str, Any],
    deadline: Deadline,
    update: progress_bar.Update,
) -> list[Finding]:
    distinct = list({gpu.index: gpu for gpu in gpus}.values())
    first = _test_alone(distinct, plan, deadline)
    update(_MEMORY_SHARE)
    lost = {item.device for item in first if item.id == "selftest.error"}
    usable = [gpu for gpu in gpus if gpu.index not in lost]
    if not usable:
        return first
    if any(item.verdict == "fail" for item in first):
        plan = {**plan, "seconds": 0}
    log = _Log(progress_bar.part(update, _MEMORY_SHARE, 1))
    arguments = {
        "gpus": [gpu.to_dict() for gpu in usable],
        "plan": plan,
        "startwith": min(startwith, len(usable)),
    }
    job = run(Job(steps.together, arguments, on_event=log.on_event), deadline.left())
    return first + log.outcome(job, usable)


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
    """Say whether the GPUs compute correctly: their memory, the links between them, and a Game of Life.

    Life runs once for each GPU count from `startwith` to `gpus` (None, zero or less: all), and every
    cell is compared with the CPU. `memory` is tested on each GPU, or "all" that can be allocated.
    `seconds` repeats the tests for that long. `inject_fault` ("life", "memory" or "peer") corrupts one
    bit on purpose. All CUDA work happens in child processes. Raises CudaError if CUDA cannot start.
    """
    selectors = parse_devices(devices)
    wanted = 0 if gpus is None else _core.as_integer(gpus, "gpus", -_core.INT_MAX, _core.INT_MAX)
    startwith = _core.as_integer(startwith, "startwith", 1, _core.INT_MAX)
    plan = _plan(width, height, repetitions, seed, memory, seconds, inject_fault)
    deadline = Deadline(_START_SECONDS if timeout is None else timeout)
    title = f"Self-test, seed {plan['seed']}"
    with progress_bar.showing(progress, title) as update:
        found = roster.look_up(selectors, deadline.left())
        if wanted > len(found):
            message = f"needs {plural(wanted, 'GPU')}, found {len(found)}"
            too_few = finding("selftest.gpus", "fail", message, wanted=wanted, found=len(found))
            return Report(title=title, findings=[too_few])
        chosen = found[:wanted] if wanted > 0 else found
        _core.as_integer(startwith, "startwith", 1, len(chosen))
        if plan["height"] < len(chosen):
            raise ArgumentError(f"height must be at least {len(chosen)}, a row for each GPU")
        if timeout is None:
            deadline = Deadline(min(_generous_seconds(plan, len(chosen)), 1e8))
        return Report(title=title, findings=_run(chosen, startwith, plan, deadline, update))
