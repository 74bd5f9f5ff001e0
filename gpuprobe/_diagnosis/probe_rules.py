"""Rules for what came of trying each GPU."""

from __future__ import annotations

from gpuprobe._diagnosis import facts
from gpuprobe._diagnosis.facts import Failure, Probe, Survey
from gpuprobe._diagnosis.hardware_rules import KERNEL_LOG
from gpuprobe._explain import OUR_BUILD
from gpuprobe._monitor.nvml_fields import COMPUTE_MODES
from gpuprobe._report import Finding, finding
from gpuprobe._units import labelled, listed, size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._monitor.status import GpuStatus
    from gpuprobe._properties import DeviceProperties

_NEARLY_FULL = 0.02  # of the total; servers that take "all" memory leave 5 to 10%
_ROOM_FOR_A_CONTEXT = 4 << 30
_ANOTHER = "Wait, stop what holds it, or take another GPU: `gpuprobe status` shows both."


def label(probe: Probe) -> str:
    name = labelled(" ({})", probe.properties and probe.properties.name) or ""
    return f"{probe.uuid if probe.index is None else f'GPU {probe.index}'}{name}"


def _compute_mode(properties: DeviceProperties | None) -> str | None:
    return COMPUTE_MODES.get(properties.attributes.get("ComputeMode", -1)) if properties else None


def busy_cause(
    failure: Failure, properties: DeviceProperties | None, reading: GpuStatus | None, limited: bool
) -> str | None:
    """Whether other processes are why the probe failed. `limited` is about the address space."""
    if properties is None:  # it failed before it asked for a context
        return None
    if failure.code == facts.OUT_OF_MEMORY:
        has_room = reading and (reading.free_memory or 0) > _ROOM_FOR_A_CONTEXT
        return None if limited and has_room else "full"
    exclusive = (_compute_mode(properties) or "").startswith("exclusive")
    return "taken" if failure.code == facts.UNAVAILABLE and exclusive else None


def _holders(reading: GpuStatus | None) -> str:
    processes = sorted((reading and reading.processes) or (), key=lambda p: -(p.used_memory or 0))
    details = (
        (p.pid, listed("of another namespace" if p.foreign else p.name, size(p.used_memory)))
        for p in processes[:3]
    )
    named = [f"PID {pid or '?'}{labelled(' ({})', detail) or ''}" for pid, detail in details]
    more = f" and {len(processes) - 3} more" if len(processes) > 3 else ""
    return f" It is held by {', '.join(named)}{more}." if named else ""


def _failed(survey: Survey, probe: Probe, failure: Failure) -> tuple[str, str, str]:
    """The id, the rest of the message, and the fix."""
    if failure.kind == "hung":
        return "gpu.hung", f"does not answer: {failure.message}", f"Reset or reboot. {KERNEL_LOG}"
    if failure.kind == "wrong_result":
        fix = "Do not use it. `gpuprobe selftest` tests it more thoroughly."
        return "gpu.wrong_result", f"is faulty: {failure.message}", fix
    if failure.code in (facts.NO_KERNEL_IMAGE, facts.PTX_TOO_NEW):
        return "gpu.our_build", f"could not be tested: {failure.message}", OUR_BUILD
    # NVIDIA documents "unknown error" for this mode, and its runtime "unavailable".
    refused = failure.code in (facts.UNAVAILABLE, facts.UNKNOWN)
    if refused and _compute_mode(probe.properties) == "prohibited":
        fix = f"Run `sudo nvidia-smi -i {probe.uuid or 'GPU'} -c DEFAULT`."
        return "gpu.prohibited", "admits no process: its compute mode is 'prohibited'", fix
    fix = KERNEL_LOG
    if failure.code == facts.OUT_OF_MEMORY and survey.host.address_space_limit:
        fix = "The GPU has room, but this process has not: run `ulimit -v unlimited`."
    return "gpu.error", f"cannot run a kernel: {failure.message}", fix


def _working(probe: Probe, reading: GpuStatus | None) -> Finding:
    free = probe.free_memory or 0
    total = probe.properties.total_memory if probe.properties else None
    room = f"a new process gets {size(free)} of its {size(total)}"
    if total and free < total * _NEARLY_FULL:
        message = f"{label(probe)} works, but is nearly full: {room}.{_holders(reading)}"
        return finding("gpu.nearly_full", "warn", message, fix=_ANOTHER)
    return finding("gpu", "pass", f"{label(probe)} ran a kernel correctly, and {room}.")


def _judge(survey: Survey, probe: Probe) -> Finding:
    reading = survey.reading(probe.uuid)
    if probe.failure is None:
        return _working(probe, reading)
    if probe.state == "broken":
        id, rest, fix = _failed(survey, probe, probe.failure)
        return finding(id, "fail", f"{label(probe)} {rest.rstrip('.')}.", fix=fix)
    if probe.failure.code == facts.UNAVAILABLE:
        message = f"{label(probe)} is in exclusive mode, and taken.{_holders(reading)}"
        return finding("gpu.taken", "warn", message, fix=_ANOTHER)
    free = labelled(" ({} free)", size(reading.free_memory if reading else None)) or ""
    message = f"{label(probe)} is full{free}: a new process gets no memory.{_holders(reading)}"
    return finding("gpu.full", "warn", message, fix=_ANOTHER)


def probe_finding(survey: Survey, probe: Probe) -> Finding:
    gpu = probe.properties
    evidence = {
        "uuid": probe.uuid,
        "name": gpu and gpu.name,
        "arch": gpu and gpu.arch,
        "free_memory": probe.free_memory,
        "total_memory": gpu and gpu.total_memory,
        "compute_mode": _compute_mode(gpu),
        "code": probe.failure and probe.failure.code,
    }
    return _judge(survey, probe)._replace(device=probe.index, evidence=evidence)
