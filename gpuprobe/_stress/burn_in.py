"""Follows a burn-in from within the child process, and sends the findings so far to the parent."""

from __future__ import annotations

import time
from typing import Any

from gpuprobe import _core
from gpuprobe._base.jobs import Emit
from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.status import Status
from gpuprobe._render.units import labelled, listed, plural, scaled
from gpuprobe._stress import burn_rules
from gpuprobe._stress.burn_rules import BurnFacts
from gpuprobe._stress.card_changes import CardWatcher

STEP = "The burn-in"
SHARE_BEFORE = 0.05  # the share of the progress bar for the tests before a burn-in
_REPORT_SECONDS = 0.5
_COUNTER_SECONDS = 10  # reading every link of eight GPUs is slow


def _live_line(facts: BurnFacts) -> str:
    sampled = facts.card.sampled
    latest = (sampled.get("timeline") or [{}])[-1]
    figures = listed(
        *(scaled(rate, 1e12, "TFLOP/s", 1) for _, rate in facts.state["rates"][-1:]),
        scaled(latest.get("power_watts"), 1, "W"),
        scaled(latest.get("temperature_celsius"), 1, "C"),
        scaled(latest.get("sm_clock_khz"), 1e3, "MHz"),
        labelled("throttled for {:,.0f} s", sampled.get("throttled_seconds")),
    )
    return f"GPU {facts.card.gpu.index}: {figures or 'starting'}"


class BurnWatcher:
    """The burn-in calls `watch` 20 times a second, and stops early unless that returns True."""

    def __init__(
        self, emit: Emit, gpus: list[DeviceProperties], plan: dict[str, Any], before: Status
    ) -> None:
        self.emit, self.gpus, self.plan, self.before = emit, gpus, plan, before
        self.cards: CardWatcher | None = None
        self.reported_at = self.counted_at = 0.0
        self.states: list[_core.BurnState] = []
        self.stalled: list[int | None] = []
        self.failures = 0

    def _soak(self, is_complete: bool, seconds: float) -> Finding:
        rounds = min(state["rounds"] for state in self.states)
        ending = ", ended by a failure" if self.failures else "" if is_complete else " so far"
        message = f"Soak: {plural(rounds, 'round')} in {seconds:.0f} s{ending}"
        verdict: Any = "pass" if is_complete else "skip"
        return finding("selftest.soak", verdict, message, rounds=rounds, seconds=seconds)

    def _report(self, cards: CardWatcher, has_ended: bool) -> None:
        peers = [*self.gpus[1:], self.gpus[0]]
        all_facts = [*map(BurnFacts, cards.facts(), peers, self.states)]
        faults = [i for f in all_facts for i in burn_rules.judge(f, all_facts, self.plan["seed"])]
        changes = [item for facts in all_facts for item in burn_rules.judge_card(facts)]
        failures = sum(item.verdict == "fail" for item in faults + changes)
        failures += sum(state["error"] is not None for state in self.states)
        # While a GPU is stalled, send only new failures, so that the parent times out on the hang.
        if self.stalled and failures <= self.failures:
            return
        self.failures = max(self.failures, failures)
        is_complete = has_ended and not self.failures
        seconds = max(state["seconds"] for state in self.states)
        summaries = [burn_rules.summary(facts, is_complete) for facts in all_facts]
        findings = [i.to_dict() for i in (*summaries, *faults, self._soak(is_complete, seconds))]
        done = SHARE_BEFORE + (1 - SHARE_BEFORE) * min(seconds / self.plan["seconds"], 1)
        self.emit({"card_changes": [item.to_dict() for item in changes], "stage": "burn"})
        self.emit({"burn": findings, "lines": [*map(_live_line, all_facts)], "done": done})

    def _name_stalled_gpus(self) -> None:
        stalled = [
            gpu.index
            for gpu, state in zip(self.gpus, self.states, strict=True)
            if state["silent_seconds"] > self.plan["stall_seconds"]
        ]
        if stalled != self.stalled:
            self.stalled = stalled
            suspects = stalled or [gpu.index for gpu in self.gpus]
            self.emit({"step": STEP, "suspects": suspects, "stalled": bool(stalled)})

    def watch(self, states: list[_core.BurnState]) -> bool:
        self.states, now = states, time.monotonic()
        if not self.cards:  # sampling starts only now, so that the set-up does not lower the means
            self.counted_at = self.reported_at = now
            self.cards = CardWatcher(self.gpus, self.before, self.plan["status_at"])
        has_ended = not any(state["is_running"] for state in states)
        self._name_stalled_gpus()
        if has_ended or now - self.counted_at > _COUNTER_SECONDS:
            self.cards.read_counters()
            self.counted_at = now
        if has_ended or now - self.reported_at > _REPORT_SECONDS:
            self.reported_at = now
            self._report(self.cards, has_ended)
        return not (self.failures or any(state["has_failed"] for state in states))
