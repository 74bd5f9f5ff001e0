"""Groups like nodes, and names those that differ from most of their group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import TYPE_CHECKING, Any

from gpuprobe._base.report import Finding, finding
from gpuprobe._render.units import labelled, listed, plural, release_numbers
from gpuprobe._snapshots.node import (
    MINOR_SETTINGS,
    Gpu,
    Node,
    RateKey,
    describe_rate,
    describe_unread,
    describe_workloads,
    judge_rate,
    setting_id,
    show,
    show_rate,
)

if TYPE_CHECKING:
    from gpuprobe._base.report import Verdict

_FEW_REMAPPED_ROWS = 8  # the spare rows of one bank
_MEMORY_TOLERANCE = 0.02  # the total differs a little between drivers


def _usual(values: Iterable[Any], rank: Callable[[Any], Any] = lambda value: value) -> Any:
    """Return the commonest known value, and the highest among equals."""
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=lambda value: (counts[value], rank(value)), default=None)


def _odd(
    id: str,
    node: Node,
    message: str,
    device: int | None = None,
    verdict: Verdict = "fail",
    **evidence: Any,
) -> Finding:
    where = node.host if device is None else f"{node.host}, GPU {device}"
    return finding(
        id,
        verdict,
        f"{where}: {message}",
        device=device,
        host=node.host,
        file=node.file,
        **evidence,
    )


def _rate_class(key: RateKey) -> object:
    """Say which rates are comparable. A link is held only to the same link of other nodes."""
    return key[0] if key[2] is None else key


class _Group:
    """The nodes with one model of GPU, and what is usual among them."""

    def __init__(self, model: str, nodes: list[Node], tolerance: float) -> None:
        self.model, self.nodes, self.tolerance = model, nodes, tolerance
        gpus = [gpu for node in nodes for gpu in node.gpus if gpu.name == model]
        self.count = _usual(len(node.gpus) for node in nodes)
        self.driver = _usual((node.versions.get("driver") for node in nodes), release_numbers)
        self.settings = {
            name: _usual(gpu.settings[name] for gpu in gpus) for name in gpus[0].settings
        }
        rates = defaultdict(list)
        for node in nodes:
            for key, rate in self._comparable_rates(node):
                rates[_rate_class(key)].append(rate)
        self.rates = {key: median(values) for key, values in rates.items()}

    def _comparable_rates(self, node: Node) -> Iterator[tuple[RateKey, float]]:
        own = {gpu.index for gpu in node.gpus if gpu.name == self.model}
        whole = len(node.gpus) == self.count  # otherwise its links are numbered differently
        return (
            (key, rate)
            for key, rate in node.rates.items()
            if key[1] in own and (whole or key[2] is None)
        )

    def _settings(self, node: Node, gpu: Gpu) -> Iterator[Finding]:
        if gpu.name != self.model:
            message = f"is a {gpu.name}, among {self.model}"
            yield _odd(
                "compare.property",
                node,
                message,
                gpu.index,
                field="name",
                found=gpu.name,
                usual=self.model,
            )
            return
        for name, value in gpu.settings.items():
            usual = self.settings[name]
            if (
                value is None
                or value == usual
                or (name == "active_nvlinks" and value > usual)
                or (name == "total_memory" and abs(value - usual) <= usual * _MEMORY_TOLERANCE)
            ):
                continue
            message = f"{name.replace('_', ' ')} is {show(name, value)}, where most have {show(name, usual)}"
            verdict: Verdict = "warn" if name in MINOR_SETTINGS else "fail"
            evidence = {"field": name, "found": value, "usual": usual}
            yield _odd(setting_id(name), node, message, gpu.index, verdict, **evidence)

    def differences(self, node: Node) -> Iterator[Finding]:
        if len(node.gpus) != self.count:
            message = f"has {plural(len(node.gpus), 'GPU')}, where most have {self.count}"
            yield _odd("compare.gpus", node, message, found=len(node.gpus), usual=self.count)
        if (driver := node.versions.get("driver")) and driver != self.driver:
            yield _odd(
                "compare.driver",
                node,
                f"driver is {driver}, where most have {self.driver}",
                found=driver,
                usual=self.driver,
            )
        for gpu in node.gpus:
            yield from self._settings(node, gpu)
        yield from self._unmeasured(node)
        yield from self._rates(node)

    def _unmeasured(self, node: Node) -> Iterator[Finding]:
        measured = node.workloads()
        if self.rates and (indices := [index for index in measured if not measured[index]]):
            which = (
                "it" if len(indices) == len(node.gpus) else f"GPU {', '.join(map(str, indices))}"
            )
            message = f"{which} was not benchmarked, so its speed was not compared"
            yield _odd("compare.unmeasured", node, message, None, "warn", devices=indices)
        usual = {name for name in self.rates if isinstance(name, str)}  # links have other keys
        for gpu in node.gpus:
            own = measured[gpu.index]
            if own and gpu.name == self.model and (lacking := describe_workloads(usual - own)):
                message = f"has no rate for {lacking}, so that was not compared"
                yield _odd(
                    "compare.unmeasured", node, message, gpu.index, "warn", devices=[gpu.index]
                )

    def _rates(self, node: Node) -> Iterator[Finding]:
        for key, rate in self._comparable_rates(node):
            usual = self.rates[_rate_class(key)]
            if (verdict := judge_rate(rate, usual, self.tolerance)) != "pass":
                message = f"{describe_rate(key)} is {show_rate(key, rate)}, "
                message += f"where the median is {show_rate(key, usual)}"
                yield _odd(
                    "compare.bandwidth",
                    node,
                    message,
                    key[1],
                    verdict,
                    field=key[0],
                    peer=key[2],
                    found=rate,
                    usual=usual,
                )

    def summary(self) -> Finding:
        usual = listed(f"{self.count} x {self.model}", labelled("driver {}", self.driver))
        hosts = [node.host for node in self.nodes]
        named = f" ({', '.join(hosts)})" if len(hosts) <= 3 else ""
        message = f"{plural(len(hosts), 'node')}{named}: usually {usual}"
        is_alone = len({node.identity for node in self.nodes}) == 1  # a copy is no other node
        if is_alone:
            message = (
                f"1 node ({hosts[0]}): {usual}. There is no other of its model to compare it with"
            )
        return finding(
            "compare.group",
            "skip" if is_alone else "pass",
            message,
            name=self.model,
            gpus=self.count,
            driver=self.driver,
            hosts=hosts,
        )


def _own_faults(node: Node, differences: list[Finding]) -> Iterator[Finding]:
    """Say what is wrong with a node whatever the others are like."""
    for gpu in node.gpus:
        if gpu.unread:
            yield _odd("compare.unread", node, describe_unread(gpu.unread), gpu.index, "warn")
        for name, count in gpu.counters.items():
            if count:
                verdict: Verdict = "warn" if name.startswith("corrected") else "fail"
                message = plural(count, f"{name.partition('_')[0]} ECC error")
                yield _odd(
                    "compare.ecc", node, message, gpu.index, verdict, field=name, found=count
                )
        if (rows := gpu.wear["remapped_rows"] or 0) > _FEW_REMAPPED_ROWS:
            message = f"{rows:,} rows of its memory are remapped"
            yield _odd("compare.remapped_rows", node, message, gpu.index, "warn", found=rows)
    narrow = {item.device for item in differences if item.id == "compare.link"}
    for item in node.complaints:
        if item.id != "gpu.pcie" or item.device not in narrow:
            found = _odd("compare.health", node, item.message, None, item.verdict, cause=item.id)
            yield found._replace(device=item.device, fix=item.fix)
    if not node.gpus and not any(item.verdict == "fail" for item in node.complaints):
        yield _odd("compare.gpus", node, "has no GPU", found=0, usual=None)


def odd_ones_out(nodes: list[Node], tolerance: float) -> list[Finding]:
    by_model: dict[str | None, list[Node]] = defaultdict(list)
    for node in nodes:
        by_model[_usual(gpu.name for gpu in node.gpus)].append(node)
    findings = []
    for model, members in sorted(by_model.items(), key=lambda entry: -len(entry[1])):
        group = None if model is None else _Group(model, members, tolerance)
        findings += [group.summary()] if group else []
        for node in members:
            differences = list(group.differences(node)) if group else []
            findings += [*differences, *_own_faults(node, differences)]
    return findings
