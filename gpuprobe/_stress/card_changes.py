"""Judges what NVML has reported of the cards since the self-test began.

A test can pass on a card that is failing: ECC corrects the errors, or the driver retires the memory.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.card_faults import Health
from gpuprobe._readings.health_findings import fault_findings
from gpuprobe._readings.status import Status, try_to_read_nvml
from gpuprobe._render.units import in_words, labelled, listed, plural
from gpuprobe._stress.gpu_lookup import identify, identity_of
from gpuprobe._stress.sensors import Sampler

_BAD_CARD = "Take the GPU out of service. `gpuprobe doctor` says whether it needs a reset."
_WEARING = "No data was lost. Test it again, and replace the card if the count keeps rising."
_COUNTERS = {
    "ECC errors": "uncorrected_ecc_errors",
    "link errors": "pcie_replays",
    "NVLink errors": "nvlink_errors",
}


class CardFacts(NamedTuple):
    """One GPU: what Sampler.read() gave, and its health before the first step and now."""

    gpu: DeviceProperties
    sampled: dict[str, Any]
    before: Health
    now: Health
    seconds: float = 0
    """The time from `before` until now."""

    def growth(self, counter: str) -> int | None:
        first, last = (getattr(health.card, counter, None) for health in (self.before, self.now))
        return None if first is None or last is None else max(last - first, 0)

    def growth_of_known_counters(self) -> dict[str, int | None]:
        """Give each counter that NVML gave before the first step. It is None if NVML now refuses."""
        return {
            words: self.growth(counter)
            for words, counter in _COUNTERS.items()
            if getattr(self.before.card, counter, None) is not None
        }

    def fault(self, id: str, verdict: Any, words: str, fix: str | None, **evidence: Any) -> Finding:
        message, identity = f"{identify(self.gpu)}, under test: {words}", identity_of(self.gpu)
        return finding(id, verdict, message, fix=fix, **identity, **evidence)


class CardWatcher:
    """Samples the GPUs from now on. `before` is NVML's status from before the first step.

    `before_at` is the time.monotonic() of that status.
    """

    def __init__(self, gpus: list[DeviceProperties], before: Status, before_at: float) -> None:
        self._before = self._now = before
        self._before_at = before_at
        self._samplers = [(gpu, Sampler(gpu)) for gpu in gpus]

    def read_counters(self) -> None:
        self._now = try_to_read_nvml()

    def facts(self) -> list[CardFacts]:
        before, now = self._before._health_of, self._now._health_of
        seconds = time.monotonic() - self._before_at
        return [
            CardFacts(gpu, sampler.read(), before(gpu.uuid), now(gpu.uuid), seconds)
            for gpu, sampler in self._samplers
        ]


def _xids(facts: CardFacts) -> Iterator[Finding]:
    for code in facts.sampled.get("xids") or ():
        xid = _core.describe_xid(code)
        if xid["severity"] in ("doubtful", "grave"):
            words = f"Xid {code}{labelled(', {}', xid['meaning']) or ''}"
            if xid["severity"] == "doubtful" and facts.sampled.get("shared"):
                words += "; the other process on this GPU may have caused it"
                yield facts.fault("selftest.xid", "warn", words, None, xid=code)
            else:
                yield facts.fault("selftest.xid", "fail", words, _BAD_CARD, xid=code)


def _memory_errors(facts: CardFacts) -> Iterator[Finding]:
    if errors := facts.growth("uncorrected_ecc_errors"):
        words = plural(errors, "new uncorrected ECC error")
        yield facts.fault("selftest.ecc", "fail", words, _BAD_CARD, new_errors=errors)
    if errors := facts.growth("corrected_ecc_errors"):
        words = plural(errors, "new corrected ECC error")
        yield facts.fault("selftest.corrected_ecc", "warn", words, _WEARING, new_errors=errors)
    if rows := facts.growth("remapped_rows"):
        words = plural(rows, "newly remapped row") + " of memory"
        fix = "Test it again after a reset, and replace the card if the count keeps rising."
        yield facts.fault("selftest.remapped_rows", "warn", words, fix, new_rows=rows)


def _new_faults(facts: CardFacts) -> Iterator[Finding]:
    """Report the faults of the card's table that are new. Only a burn-in judges slowdowns."""
    old_ids = {rule.id for rule in facts.before.faults}
    ecc = "uncorrected_ecc_errors"
    judged_elsewhere = {"slowdown_reasons", ecc} if facts.growth(ecc) else {"slowdown_reasons"}
    for item in fault_findings(facts.now, identify(facts.gpu), facts.gpu.index, facts.gpu.uuid):
        if item.id not in old_ids and judged_elsewhere.isdisjoint(item.evidence):
            yield item


def _link_errors(facts: CardFacts) -> Iterator[Finding]:
    replays, errors = facts.growth("pcie_replays"), facts.growth("nvlink_errors")
    card = facts.now.card
    link = (card.max_pcie_generation or 0, card.max_pcie_width or 0) if card else (0, 0)
    # The PCIe standard allows some replays. Even a short test is allowed a minute's worth.
    allowed = _core.pcie_allowed_replays(*link, max(facts.seconds, 60))
    words = listed(
        plural(replays, "new PCIe replay") if replays and replays > allowed else None,
        plural(errors, "new NVLink error") if errors else None,
    )
    if words:
        counts = {"pcie_replays": replays, "nvlink_errors": errors}
        fix = "Reseat the card, and check its riser, bridge or cables."
        yield facts.fault("selftest.link_errors", "warn", words, fix, **counts)


def judge(facts: CardFacts) -> list[Finding]:
    """Return the findings on what has gone wrong with the card."""
    return [*_xids(facts), *_memory_errors(facts), *_new_faults(facts), *_link_errors(facts)]


def unwatched(gpu: DeviceProperties, readings: dict[str, object]) -> list[Finding]:
    """Return a finding that names the readings which are None, if any is."""
    if not (unseen := [name for name, value in readings.items() if value is None]):
        return []
    message = f"Not watched on GPU {gpu.index}, since NVML gave none: {in_words(unseen)}"
    gap = finding("selftest.sensors", "skip", message, device=gpu.index, unseen=unseen)
    return [gap._replace(unchecked=f"GPU {gpu.index}'s {in_words(unseen)} under load")]
