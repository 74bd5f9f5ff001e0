"""Rules for the faults in a kernel log.

A fault stays in the log after a reset, so it does not prove that the GPU is still faulty.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from gpuprobe._base.report import Finding, finding
from gpuprobe._doctor.kernel_log import Entry, KernelLog
from gpuprobe._doctor.log_causes import with_causes
from gpuprobe._doctor.log_topics import CHECK_CABLES, REBOOT, RESET, TOPICS
from gpuprobe._doctor.survey_facts import Survey
from gpuprobe._readings.card_faults import reset_fix
from gpuprobe._readings.gpu_status import GpuStatus
from gpuprobe._readings.placement import VARIABLE
from gpuprobe._render.units import duration, labelled, plural

if TYPE_CHECKING:
    from gpuprobe._base.report import Verdict

_ACTIONS = {
    "none": None,
    "restart_program": "Restart the program that was running. If it recurs, run `gpuprobe selftest`.",
    "reset": RESET,
    "reboot": REBOOT,
    "check_cables": CHECK_CABLES,
    "ask_support": "If it goes on, ask the card's vendor.",
    "look_up": "Look it up at https://docs.nvidia.com/deploy/xid-errors/.",
}
_READ_FIX = "Run `sudo dmesg | gpuprobe doctor --kernel-log -`, or give it a saved log of the host."
_UNREAD_FIX = "Look those lines up, or send them to the card's vendor with `nvidia-bug-report.sh`."
_EVIDENCE = (
    *("topic", "host", "pci_bus_id", "xid", "severity", "action", "meaning", "versions"),
    *("last_line", "age_seconds", "age_from"),
)
_SHOWN_LINES, _SHOWN_CHARACTERS = 3, 200
_WHY_HARMLESS = {
    "program": "That is a program's own fault, unless it recurs with different programs.",
    "harmless": "That needs no action.",
}


class _Judgement(NamedTuple):
    verdict: Verdict
    reason: str = ""
    needs_action: bool = True
    unchecked: str | None = None


def _cards(survey: Survey) -> list[GpuStatus]:
    return [gpu for gpu in survey.status.gpus if not gpu.is_mig_slice]


def _find_card(survey: Survey, log: KernelLog, entry: Entry) -> GpuStatus | None:
    """Find the entry's GPU on this machine.

    A saved log is matched by UUID, because it may come from another machine with the same PCI
    addresses.
    """
    key = "uuid" if log.file else "pci_bus_id"
    wanted = getattr(entry, key) if entry.topic != "sxid" else None
    return next((card for card in _cards(survey) if wanted and getattr(card, key) == wanted), None)


def _is_of_a_port(entry: Entry) -> bool:
    """Say whether the entry's address is that of a PCIe port, and not of the device below it."""
    return f"pcieport {entry.pci_bus_id}:".lower() in entry.last_line


def _is_about_a_gpu(survey: Survey, log: KernelLog, entry: Entry) -> bool:
    """Linux reports the PCIe errors of every device, such as a disk or a network card."""
    if not entry.topic.startswith("pcie_") or entry.is_known_gpu:
        return True
    if log.file and _is_of_a_port(entry):  # a GPU below it cannot be ruled out
        return entry.severity != "harmless"
    on_bus = {address.upper() for address in survey.host.pci_gpus or ()}
    return not log.file and bool(entry.pci_bus_id in on_bus or _find_card(survey, log, entry))


def _judge_setup(survey: Survey, entry: Entry, card: GpuStatus | None) -> _Judgement:
    """Judge a complaint about starting the driver on this machine, by what has started since."""
    if card:
        return _Judgement("pass", "The driver has that GPU now.", needs_action=False)
    if survey.probes and not entry.pci_bus_id:
        return _Judgement("pass", "CUDA starts here now.", needs_action=False)
    has_any_gpu = survey.probes or survey.status.gpus
    return _Judgement("fail" if entry.severity == "grave" and not has_any_gpu else "warn")


def _judge_grave(survey: Survey, entry: Entry, card: GpuStatus | None) -> _Judgement:
    """Judge a fault that calls for a reset or a repair, by the state of this machine now."""
    recovery = f"the recovery of {entry.pci_bus_id or 'a GPU'}"
    if entry.topic == "sxid" or not entry.pci_bus_id:
        if not survey.probes or any(probe.state == "broken" for probe in survey.probes):
            return _Judgement("fail")
        if entry.topic != "sxid" and {gpu.recovery_action for gpu in _cards(survey)} == {"none"}:
            reason = "The driver says that no GPU needs a recovery now."
            return _Judgement("warn", reason, needs_action=False)
        return _Judgement("warn", "Could not tell whether it has recovered.", unchecked=recovery)
    if card is None or card.visible is False:
        may_be_hidden = card or survey.host.container or VARIABLE in survey.host.environment
        if may_be_hidden or not survey.status.driver:
            return _Judgement("warn", "That GPU could not be tried from here.", unchecked=recovery)
        return _Judgement("fail", "The driver no longer has that GPU.")
    probes = [p for p in survey.probes or survey.alone if survey.status._card_of(p.uuid) is card]
    # Ask only whether the GPU has recovered. Its other faults have findings of their own.
    if card._needs_recovery() or card._is_dead() or any(p.state == "broken" for p in probes):
        return _Judgement("fail")
    if card.recovery_action == "none":
        reason = "The driver says that it needs no recovery now."
        return _Judgement("warn", reason, needs_action=False)
    return _Judgement("warn", "Could not tell whether it has been reset since.", unchecked=recovery)


def _judge(survey: Survey, log: KernelLog, entry: Entry, card: GpuStatus | None) -> _Judgement:
    if entry.severity in _WHY_HARMLESS:
        return _Judgement("pass", _WHY_HARMLESS[entry.severity], needs_action=False)
    if _is_of_a_port(entry):
        port = (entry.pci_bus_id or "").lower()
        reason = f"Could not tell whether a GPU is below it: see `ls /sys/bus/pci/devices/{port}/`."
        return _Judgement("warn", reason, unchecked=f"the device below the PCIe port {port}")
    if entry.later_version in entry.versions[:1]:
        reason = f"The kernel module {entry.later_version} was loaded afterwards."
        return _Judgement("pass", reason, needs_action=False)
    is_of_this_machine = card or not log.file
    if is_of_this_machine and entry.topic in TOPICS and TOPICS[entry.topic].is_of_setup:
        return _judge_setup(survey, entry, card)
    if entry.severity != "grave":
        return _Judgement("warn", unchecked=None if entry.meaning else f"Xid {entry.xid}")
    if is_of_this_machine:
        return _judge_grave(survey, entry, card)
    return _Judgement("fail", "The log does not show whether that has been mended since.")


def _code(entry: Entry) -> str | None:
    return labelled("SXid {}" if entry.topic == "sxid" else "Xid {}", entry.xid)


def _describe(entry: Entry, index: int | None) -> str:
    device = "NVSwitch" if entry.topic == "sxid" else "PCIe port" if _is_of_a_port(entry) else "GPU"
    where = f"The {device} at {entry.pci_bus_id}"
    where = where if index is None else f"GPU {index} ({entry.pci_bus_id})"
    where = (where if entry.pci_bus_id else "The driver") + (labelled(" on {}", entry.host) or "")
    when = "at an unknown time"
    if (age := entry.age_seconds) is not None:
        when = f"{duration(age)} {'ago' if entry.age_from == 'now' else 'before the log ends'}"
    how_often = (
        " once," if entry.message_count == 1 else f", {entry.message_count:,} times, the last"
    )
    meaning = entry.meaning or "a code unknown to gpuprobe"
    if len(entry.versions) == 2:
        meaning += " (libraries {}, module {})".format(*entry.versions)
    what = _code(entry) or ("a notice" if entry.severity in _WHY_HARMLESS else "a fault")
    return f"{where} logged {what}{how_often} {when}: {meaning}."


def _fault_finding(survey: Survey, log: KernelLog, entry: Entry, cause: Entry | None) -> Finding:
    card = _find_card(survey, log, entry)
    index = card.index if card else None
    verdict, reason, needs_action, unchecked = _judge(survey, log, entry, card)
    fix = _ACTIONS[entry.action] if entry.action else TOPICS[entry.topic].fix
    if card and fix == RESET:
        fix = reset_fix(card)
    if cause:
        fix, what = None, _code(cause) or cause.meaning
        if entry.severity == "program":
            verdict, reason = "warn", f"It came with {what}, so it is hardly the program's fault."
        else:
            reason = f"The cause is logged with it: {what}."
    is_pcie = entry.topic.startswith("pcie_")
    return finding(
        "gpu.xid" if entry.xid is not None else "log.pcie" if is_pcie else "log.driver",
        verdict,
        f"{_describe(entry, index)} {reason}".rstrip(),
        device=index,
        fix=fix if needs_action else None,
        unchecked=unchecked,
        uuid=card.uuid if card else entry.uuid,
        count=entry.message_count,
        is_switch=entry.topic == "sxid",
        follows=cause and (_code(cause) or cause.topic),
        **{name: getattr(entry, name) for name in _EVIDENCE},
    )


def _log_finding(log: KernelLog) -> Finding:
    """Say whether the log was understood. A log that the user named must be, for an OK report."""
    unchecked = "the kernel's log"
    if log.error:
        message = f"Xids were not looked for: the kernel's log cannot be read ({log.error})."
        skip = finding("log", "skip", message, fix=_READ_FIX, file=None, error=log.error)
        return skip._replace(unchecked=unchecked)
    name, is_named = log.file or "The kernel's log", log.file is not None
    evidence: dict[str, Any] = {"file": log.file, "reach_seconds": log.reach_seconds}
    fix = None
    if log.unread_lines:
        lines = plural(log.unread_lines, "line")
        shown = "; ".join(f'"{s[:_SHOWN_CHARACTERS]}"' for s in log.unread_samples[:_SHOWN_LINES])
        message = (
            f"{name} has {lines} from the driver that gpuprobe does not understand, "
            f"so faults may be missing: {shown}"
        )
        unchecked, fix = f"{lines} of {unchecked}", _UNREAD_FIX
        evidence |= {"unread_lines": log.unread_lines, "unread_samples": log.unread_samples}
    elif is_named and not log.driver_lines:
        message = f"Could not tell: {name} has no line from NVIDIA's driver. Is it a kernel log?"
    else:
        count = sum(entry.message_count for entry in log.entries if entry.xid is not None)
        message = f"{name} has {plural(count, 'Xid') if count else 'no Xid'}"
        if log.reach_seconds is not None:
            message += f", and goes back {duration(log.reach_seconds)}"
        return finding("log", "pass", f"{message}.", **evidence)
    return finding(
        "log", "skip", message, fix=fix, unchecked=unchecked, required=is_named, **evidence
    )


def kernel_log_findings(survey: Survey, log: KernelLog) -> list[Finding]:
    entries = [entry for entry in log.entries if _is_about_a_gpu(survey, log, entry)]
    faults = (_fault_finding(survey, log, *pair) for pair in with_causes(entries))
    return [_log_finding(log), *faults]
