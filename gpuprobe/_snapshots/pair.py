"""Finds what changed from one snapshot to another, and the faults that both have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.card_faults import RULES
from gpuprobe._render.units import in_words
from gpuprobe._snapshots import host_changes, rules
from gpuprobe._snapshots.node import Gpu, Node
from gpuprobe._snapshots.rules import ECC_VERDICTS, UNREAD, WEAR_COUNTERS, RateKey
from gpuprobe._snapshots.snapshot import UNMEASURED

if TYPE_CHECKING:
    from gpuprobe._base.report import Verdict

# Properties that say only where a card sits, or that follow from the other properties.
_NOT_COMPARED = {
    *("index", "uuid", "pci_bus_id", "attributes", "major", "minor", "compute_capability"),
    *("architecture", "cuda_cores", "peak_fp32_flops", "peak_memory_bytes_per_second"),
    *("peak_flops", "features"),
}
_GPUPROBE_VERSIONS = ("gpuprobe", "cuda_runtime")  # these describe gpuprobe, not the machine
_LOAD_DEPENDENT_FAULTS = {rule.id for rule in RULES if rule.subject == "slowdowns"}

Indices = dict[int | None, int | None]
"""The CUDA index of each GPU in the old snapshot, mapped to its index in the new snapshot."""


def _change(
    id: str, verdict: Verdict, field: str, old: object, new: object, device: int | None = None
) -> Finding:
    where = "" if device is None else f"GPU {device}: "
    shown = rules.show_setting(field, old), rules.show_setting(field, new)
    before, after = (old, new) if shown[0] == shown[1] else shown  # rounding may hide the change
    message = f"{where}{field.replace('_', ' ')} was {before}, is {after}"
    return finding(id, verdict, message, device=device, field=field, old=old, new=new)


def _match_gpus(old: list[Gpu], new: list[Gpu]) -> Iterator[tuple[Gpu | None, Gpu | None]]:
    """Pair the GPUs by UUID, since a lost GPU renumbers the rest. Other GPUs are paired in order."""
    by_uuid = {gpu.uuid: gpu for gpu in new}
    old_uuids = {gpu.uuid for gpu in old}
    unmatched = iter([gpu for gpu in new if gpu.uuid not in old_uuids])
    yield from ((gpu, by_uuid.get(gpu.uuid) or next(unmatched, None)) for gpu in old)
    yield from ((None, gpu) for gpu in unmatched)


def _version_changes(old: Node, new: Node) -> Iterator[Finding]:
    for name, before in old.versions.items():
        after = new.versions.get(name)
        id = "compare.driver" if "driver" in name else "compare.version"
        if before is None or after is None:
            what = f"the {name.replace('_', ' ')} version"
            message = f"a snapshot lacks {what}, so that was not compared"
            yield finding(id, "warn", message, unchecked=what, field=name, old=before, new=after)
        elif before != after:
            yield _change(id, "warn" if name in _GPUPROBE_VERSIONS else "fail", name, before, after)


def _host_changes(old: Node, new: Node) -> Iterator[Finding]:
    was, now = old.host_settings, new.host_settings
    for name, before, after in host_changes.differences(was, now):
        message = f"{host_changes.TITLES[name]} was {before}, is {after}"
        yield finding("compare.host", "warn", message, field=name, old=was[name], new=now[name])
    if lacking := in_words(host_changes.lacking(was, now) + host_changes.lacking(now, was)):
        message = f"only one snapshot has {lacking}, so that was not compared"
        yield finding("compare.host", "skip", message, unchecked=host_changes.UNREAD_HOST)


def _gpu_changes(old: Gpu, new: Gpu, properties: dict[Gpu, DeviceProperties]) -> Iterator[Finding]:
    if old.name != new.name:  # a different model explains every other difference
        yield _change("compare.property", "fail", "name", old.name, new.name, new.index)
        return
    was, now = (properties[gpu]._values() | gpu.settings for gpu in (old, new))
    for name, value in was.items():
        if name not in _NOT_COMPARED and value != now[name] and None not in (value, now[name]):
            yield _change(*rules.judge_setting(name), name, value, now[name], new.index)
    for name, (id, normal_growth) in WEAR_COUNTERS.items():
        before, after = old.counters[name], new.counters[name]
        if old.uuid == new.uuid and None not in (before, after) and after - before > normal_growth:
            yield _change(id, "warn", name, round(before), round(after), new.index)
    for name, verdict in ECC_VERDICTS.items():
        before, after = old.counters[name], new.counters[name]
        change = new.with_ecc_fix(_change("compare.ecc", verdict, name, before, after, new.index))
        if after and after == before:
            message = f"In both: GPU {new.index} has {rules.describe_ecc(name, after)}"
            yield change._replace(message=message, evidence={**change.evidence, "in_both": True})
        elif after or (before and after == 0):
            yield change if after else change._replace(verdict="warn")


def _gaps(old: Gpu, new: Gpu) -> Iterator[Finding]:
    """Say what could not be compared, because a snapshot lacks it."""
    index = new.index
    unread = old.describe_unread(new.settings), new.describe_unread(old.settings)
    for words in dict.fromkeys(filter(None, unread)):
        message = f"GPU {index}: {words}"
        yield finding("compare.unread", "warn", message, device=index, unchecked=UNREAD)
    if lacking := rules.describe_workloads(old.workloads ^ new.workloads):
        what = f"a rate for {lacking}" if old.workloads and new.workloads else "a benchmark"
        message = f"GPU {index}: only one snapshot has {what}, so that was not compared"
        gap = finding("compare.unmeasured", "warn", message, device=index, devices=[index])
        yield gap._replace(unchecked=UNMEASURED)


def _rate_changes(old: Node, new: Node, renumbered: Indices, tolerance: float) -> Iterator[Finding]:
    for key, before in old.rates.items():
        device = renumbered.get(key.device)
        peer = None if key.peer is None else renumbered.get(key.peer, -1)
        if device is None or (after := new.rates.get(RateKey(key.name, device, peer))) is None:
            continue
        verdict = rules.judge_rate(after, before, tolerance)
        message = f"GPU {device}: {key.title()} was {key.show(before)}, is {key.show(after)}"
        if rules.judge_rate(before, after, tolerance) == "fail":
            # The second snapshot is much faster. If it is another machine, the first machine is suspect.
            verdict = "warn" if old.identity.isdisjoint(new.identity) else "pass"
            message += ", which is faster"
        elif verdict == "pass":
            continue
        change = _change("compare.bandwidth", verdict, key.name, before, after, device)
        yield change._replace(message=message)


def _faults_by_key(node: Node, renumbered: Indices) -> dict[object, Finding]:
    """Key each fault so that the same fault has the same key in another snapshot."""
    faults: dict[object, Finding] = {}
    for item in node.faults:
        logged = item.evidence.get("xid") or item.evidence.get("topic")
        kind = item.id, renumbered.get(item.device, item.device), logged
        faults[next((kind, n) for n in count() if (kind, n) not in faults)] = item
    return faults


def _health(old: Node, new: Node, renumbered: Indices, changes: list[Finding]) -> Iterator[Finding]:
    """Report each of doctor's warnings and failures as new, gone, or in both snapshots."""
    before, after = _faults_by_key(old, renumbered), _faults_by_key(new, {})
    reported_links = {item.device for item in changes if item.id == "compare.link"}
    for key, fault in (before | after).items():
        in_both = key in before and key in after
        # Skip a new PCIe warning if compare.link already reports that change. Also skip a warning
        # that has gone: an idle GeForce's link is not judged, so the link may still be narrow.
        if (
            fault.id == "gpu.pcie"
            and not in_both
            and (key in before or fault.device in reported_links)
        ):
            continue
        setting = host_changes.SETTING_OF_WARNING.get(fault.id)
        if setting and None in (old.host_settings[setting], new.host_settings[setting]):
            continue  # one snapshot did not look, so the warning is neither new nor gone
        yield finding(
            "compare.health",
            fault.verdict if in_both or setting or fault.id in _LOAD_DEPENDENT_FAULTS else "fail",
            f"{'In both' if in_both else 'New' if key in after else 'Gone'}: {fault.message}",
            device=fault.device,
            fix=fault.fix if key in after else None,
            cause=fault.id,
            in_both=in_both,
        )


def pair_findings(
    old: Node, new: Node, devices: Sequence[DeviceProperties], tolerance: float
) -> list[Finding]:
    """Compare two nodes. `devices` has the properties of the old GPUs, and then of the new."""
    properties = dict(zip(old.gpus + new.gpus, devices, strict=True))
    findings, renumbered = [*_version_changes(old, new), *_host_changes(old, new)], {}
    for was, now in _match_gpus(old.gpus, new.gpus):
        if was and now:
            renumbered[was.index] = now.index
            if was.uuid != now.uuid and old.host == new.host:
                findings += [_change("compare.gpus", "fail", "uuid", was.uuid, now.uuid, now.index)]
            findings += [*_gpu_changes(was, now, properties), *_gaps(was, now)]
        elif gpu := was or now:
            message = f"GPU {gpu.index} ({gpu.name}, {gpu.uuid}) is {'gone' if was else 'new'}"
            findings += [finding("compare.gpus", "fail", message, device=gpu.index, uuid=gpu.uuid)]
    findings += _rate_changes(old, new, renumbered, tolerance)
    findings += list(_health(old, new, renumbered, findings))
    judged = [item for item in findings if not item.unchecked]
    if any(item.verdict == "fail" or not item.evidence.get("in_both") for item in judged):
        return findings
    has_gaps = len(judged) < len(findings) or old.gaps or new.gaps
    same = "Nothing that was compared has changed" if has_gaps else "Nothing has changed"
    return [finding("compare.same", "pass", same), *findings]
