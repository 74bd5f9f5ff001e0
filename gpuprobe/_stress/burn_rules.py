"""Judges what a burn-in has seen so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.card_faults import Health, Machine
from gpuprobe._render.units import labelled, listed, number, plural, scaled, size
from gpuprobe._stress import card_changes, step_findings
from gpuprobe._stress.card_changes import CardFacts
from gpuprobe._stress.gpu_lookup import identify, identity_of
from gpuprobe._stress.memory_findings import bad_memory

_SLOW_SHARE = 0.9  # a GPU is slow below this share of the rate of the other cards of its model
_FIGURES = ("mean_power_watts", "max_temperature_celsius", "mean_sm_clock_khz", "throttled_seconds")
_TOTALS = ("seconds", "rounds", "link_bytes")
_CURVES = ("power_watts", "temperature_celsius", "sm_clock_khz")


class BurnFacts(NamedTuple):
    """One GPU of a burn-in: what NVML says of its card, the GPU that it trades with, and its results."""

    card: CardFacts
    peer: DeviceProperties
    state: _core.BurnState

    def rates(self) -> dict[str, float]:
        """Return the FLOP/s of each type that has had a round, with the main type first."""
        return {
            heat["type"]: heat["operations"] / heat["seconds"]
            for heat in self.state["heat"]
            if heat["seconds"]
        }

    def rate(self) -> float | None:
        return next(iter(self.rates().values()), None)


def _wrong_results(facts: BurnFacts, seed: int) -> Iterator[Finding]:
    card, state = facts.card, facts.state
    if (compute := step_findings.compute_finding(card.gpu, state["units"], seed)).verdict == "fail":
        yield compute
    if state["memory"]["bad_words"]:
        yield bad_memory(card.gpu, state["memory"])
    if words := state["bad_words_by_host"]:
        what = f"{plural(words, 'bad word')} in a copy to the host and back"
        fix = "Reseat the card and check its riser. Test the host's memory too."
        yield card.fault("selftest.host_link", "fail", what, fix, bad_words=words)
    if words := state["bad_words_by_peer"]:
        what = f"{plural(words, 'bad word')} in a copy to {identify(facts.peer)} and back"
        fix, peer = step_findings.BAD_LINK, facts.peer.index
        yield card.fault("selftest.peer", "fail", what, fix, peer=peer, bad_words=words)


def _slowdowns(facts: CardFacts) -> Iterator[Finding]:
    """Judge the card as if every slowdown that the sampler has seen were active now."""
    reasons = facts.sampled.get("slowdown_reasons")
    if reasons and (card := facts.now.card or facts.before.card):
        health = Health(card._replace(slowdown_reasons=reasons), Machine())
        for rule, words in health.faults.items():
            if "slowdown_reasons" in rule.readings:
                words = f"it {words}"
                yield facts.fault(
                    "selftest.slowdown", rule.severity, words, rule.fix, reasons=reasons
                )


def _model(facts: BurnFacts) -> tuple[object, ...]:
    return facts.card.gpu.name, facts.card.gpu.multiprocessor_count


def _behind_siblings(facts: BurnFacts, all_facts: Sequence[BurnFacts]) -> Iterator[Finding]:
    """Compare the GPU's rate with the rates of the other cards of its model."""
    siblings = [f for f in all_facts if f is not facts and _model(f) == _model(facts)]
    rates = [rate for sibling in siblings if (rate := sibling.rate())]
    if rates and (own := facts.rate()) and own < _SLOW_SHARE * (usual := median(rates)):
        words = f"{1 - own / usual:.0%} behind the {scaled(usual, 1e12, 'TFLOP/s')} of its siblings"
        fix = "Compare their power limits, clocks and processes in `gpuprobe status --all`."
        yield facts.card.fault("selftest.slow", "warn", words, fix, found=own, usual=usual)


def judge(facts: BurnFacts, all_facts: Sequence[BurnFacts], seed: int) -> list[Finding]:
    """Return the findings on one GPU's wrong results and slowness."""
    return [
        *_wrong_results(facts, seed),
        *_slowdowns(facts.card),
        *_behind_siblings(facts, all_facts),
    ]


def judge_card(facts: BurnFacts) -> list[Finding]:
    """Return the findings on what NVML has reported of the card, and on what it has not."""
    card = facts.card
    readings = {
        "Xids": card.sampled.get("xids"),
        "ECC errors": card.growth("uncorrected_ecc_errors"),
        "slowdowns": card.sampled.get("slowdown_reasons"),
        "link errors": card.growth("pcie_replays"),
    }
    if card.before.card and card.before.card.active_nvlinks:
        readings["NVLink errors"] = card.growth("nvlink_errors")
    return [*card_changes.judge(card), *card_changes.unwatched(card.gpu, readings)]


def summary(facts: BurnFacts, is_complete: bool) -> Finding:
    """Return the finding with the GPU's figures. It is a skip until the whole burn-in has passed."""
    state, sampled, card = facts.state, facts.card.sampled, facts.card.now.card
    watts, celsius, clock, throttled = map(sampled.get, _FIGURES)
    limit, tested = card.power_limit_watts if card else None, state["memory"]["bytes"]
    rates = facts.rates()
    figures = listed(
        *(scaled(rate, 1e12, f"TFLOP/s of {name.upper()}", 1) for name, rate in rates.items()),
        labelled(f"{{:,.0f}} W{labelled(' of {:,.0f}', limit) or ''}", watts),
        labelled("up to {}", number(celsius, "C")),
        scaled(clock, 1e3, "MHz"),
        labelled("throttled for {:,.0f} s", throttled),
    )
    points = sampled.get("timeline", [])
    curves = {name: [(point["seconds"], point[name]) for point in points] for name in _CURVES}
    sentences = (
        f"Burn-in of GPU {facts.card.gpu.index}, {state['seconds']:,.0f} s"
        f"{'' if is_complete else ' and cut short'}: {figures or 'no round has ended'}",
        f"{size(tested)} of memory in use" if tested else "no memory test",
        "another process had it open" if sampled.get("shared") else None,
    )
    evidence: dict[str, Any] = {name: value for name, value in state.items() if name in _TOTALS}
    evidence |= {name: sampled.get(name) for name in (*_FIGURES, "xids", "shared")}
    return finding(
        "selftest.burn",
        "pass" if is_complete else "skip",
        "; ".join(filter(None, sentences)),
        **identity_of(facts.card.gpu),
        flops=facts.rate(),
        type=state["heat"][0]["type"],
        flops_by_type=rates,
        memory_bytes=tested,
        **evidence,
        power_limit_watts=limit,
        timeline={"flops": state["rates"], **curves},
    )
