"""Groups nodes by their GPU model, and finds the nodes that differ from most of their group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import median
from typing import Any

from gpuprobe._base.grouping import grouped
from gpuprobe._base.report import Finding, finding
from gpuprobe._render.units import in_words, labelled, listed, plural, release_numbers
from gpuprobe._snapshots import host_changes, rules
from gpuprobe._snapshots.host_changes import SETTING_OF_WARNING
from gpuprobe._snapshots.node import Gpu, Node, distinct_machines, name_hosts
from gpuprobe._snapshots.rules import ECC_VERDICTS, UNREAD, RateKey
from gpuprobe._snapshots.snapshot import UNMEASURED

_FEW_REMAPPED_ROWS = 8  # the spare rows of one memory bank
_MEMORY_TOLERANCE = 0.02  # the total memory differs a little between drivers


def _commonest(values: Iterable[Any], rank: Callable[[Any], Any] = lambda value: value) -> Any:
    """Return the commonest value that is not None. A tie goes to the highest `rank`."""
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=lambda value: (counts[value], rank(value)), default=None)


def _rate_class(key: RateKey) -> object:
    """Say which rates share a median: a workload on any GPU, or the same link on every node."""
    return key.name if key.peer is None else key


class _Group:
    """The nodes with one model of GPU, and the values that are usual among them."""

    def __init__(self, model: str, nodes: list[Node], tolerance: float) -> None:
        self.model, self.tolerance = model, tolerance
        self.machines = distinct_machines(nodes)
        # Each machine has one vote. A lone machine's snapshots are compared with each other.
        voters = self.machines if len(self.machines) > 1 else nodes
        gpus = [gpu for node in voters for gpu in node.gpus if gpu.name == model]
        self.count = _commonest(len(node.gpus) for node in voters)
        self.driver = _commonest((node.versions.get("driver") for node in voters), release_numbers)
        self.settings = {
            name: _commonest(gpu.settings[name] for gpu in gpus) for name in gpus[0].settings
        }
        self.host_settings = host_changes.usual_settings([node.host_settings for node in voters])
        rates = defaultdict(list)
        for node in voters:
            for key, rate in self._comparable_rates(node):
                rates[_rate_class(key)].append(rate)
        self.rates = {key: median(values) for key, values in rates.items()}

    def _comparable_rates(self, node: Node) -> Iterator[tuple[RateKey, float]]:
        indices = {gpu.index for gpu in node.gpus if gpu.name == self.model}
        has_all_gpus = len(node.gpus) == self.count  # otherwise its links are numbered differently
        for key, rate in node.rates.items():
            if key.device in indices and (has_all_gpus or key.peer is None):
                yield key, rate

    def _settings(self, node: Node, gpu: Gpu) -> Iterator[Finding]:
        if gpu.name != self.model:
            message = f"is a {gpu.name}, among {self.model}"
            evidence: dict[str, Any] = {"field": "name", "found": gpu.name, "usual": self.model}
            yield node.finding("compare.property", "fail", message, gpu.index, **evidence)
            return
        for name, value in gpu.settings.items():
            usual = self.settings[name]
            if (
                value == usual
                or None in (value, usual)
                or (name == "active_nvlinks" and value > usual)
                or (name == "total_memory" and abs(value - usual) <= usual * _MEMORY_TOLERANCE)
            ):
                continue
            message = f"{name.replace('_', ' ')} is {rules.show_setting(name, value)}, "
            message += f"where most have {rules.show_setting(name, usual)}"
            evidence = {"field": name, "found": value, "usual": usual}
            yield node.finding(*rules.judge_setting(name), message, gpu.index, **evidence)

    def _host(self, node: Node) -> Iterator[Finding]:
        own, usual = node.host_settings, self.host_settings
        for name, value, usual_value in host_changes.differences(own, usual):
            message = f"{host_changes.TITLES[name]} is {value}, where most have {usual_value}"
            evidence: dict[str, Any] = {"field": name, "found": own[name], "usual": usual[name]}
            yield node.finding("compare.host", "warn", message, **evidence)
        if lacking := in_words(host_changes.lacking(own, usual)):
            message = f"its snapshot lacks {lacking}, so that was not compared"
            yield node.finding("compare.host", "skip", message, unchecked=host_changes.UNREAD_HOST)

    def differences(self, node: Node) -> Iterator[Finding]:
        if (count := len(node.gpus)) != self.count:
            message = f"has {plural(count, 'GPU')}, where most have {self.count}"
            yield node.finding("compare.gpus", "fail", message, found=count, usual=self.count)
        driver = node.versions.get("driver")
        evidence: dict[str, Any] = {"found": driver, "usual": self.driver}
        if not driver:
            message = "driver is unknown, so it was not compared"
            item = node.finding("compare.driver", "warn", message, **evidence)
            yield item._replace(unchecked="the driver version")
        elif self.driver and driver != self.driver:
            message = f"driver is {driver}, where most have {self.driver}"
            yield node.finding("compare.driver", "fail", message, **evidence)
        for gpu in node.gpus:
            yield from self._settings(node, gpu)
            if unread := gpu.describe_unread(self.settings if gpu.name == self.model else {}):
                yield node.finding("compare.unread", "warn", unread, gpu.index, unchecked=UNREAD)
        yield from self._host(node)
        yield from self._unmeasured(node)
        yield from self._rates(node)

    def _unmeasured(self, node: Node) -> Iterator[Finding]:
        warning = partial(node.finding, "compare.unmeasured", "warn", unchecked=UNMEASURED)
        if self.rates and (indices := [gpu.index for gpu in node.gpus if not gpu.workloads]):
            which = f"GPU {', '.join(map(str, indices))}" if node.rates else "the node"
            message = f"{which} was not benchmarked, so its speed was not compared"
            yield warning(message, devices=indices)
        usual = {name for name in self.rates if isinstance(name, str)}  # a link's key is a tuple
        for gpu in node.gpus:
            lacking = rules.describe_workloads(usual - gpu.workloads)
            if lacking and gpu.workloads and gpu.name == self.model:
                message = f"has no rate for {lacking}, so that was not compared"
                yield warning(message, gpu.index, devices=[gpu.index])

    def _rates(self, node: Node) -> Iterator[Finding]:
        for key, rate in self._comparable_rates(node):
            usual = self.rates.get(_rate_class(key), rate)
            if (verdict := rules.judge_rate(rate, usual, self.tolerance)) != "pass":
                message = f"{key.title()} is {key.show(rate)}, "
                message += f"where the median is {key.show(usual)}"
                evidence = {"field": key.name, "peer": key.peer, "found": rate, "usual": usual}
                yield node.finding("compare.bandwidth", verdict, message, key.device, **evidence)

    def summary(self, needs_peer: bool) -> Finding:
        usual = listed(f"{self.count} x {self.model}", labelled("driver {}", self.driver))
        hosts = sorted(node.host for node in self.machines)
        nodes = plural(len(hosts), "node") + (f" ({', '.join(hosts)})" if len(hosts) <= 3 else "")
        evidence = {"name": self.model, "gpus": self.count, "driver": self.driver, "hosts": hosts}
        if len(hosts) > 1:
            return finding("compare.group", "pass", f"{nodes}: usually {usual}", **evidence)
        message = f"{nodes}: {usual}. There is no other node of its model to compare it with"
        unchecked = f"how {hosts[0]} compares with other nodes"
        return finding(
            "compare.group", "skip", message, unchecked=unchecked, required=needs_peer, **evidence
        )


def _own_faults(node: Node, differences: list[Finding]) -> Iterator[Finding]:
    """Say what is wrong with a node, even if the same is wrong with the other nodes."""
    for gpu in node.gpus:
        for name, verdict in ECC_VERDICTS.items():
            if count := gpu.counters[name]:
                message = rules.describe_ecc(name, count)
                item = node.finding(
                    "compare.ecc", verdict, message, gpu.index, field=name, found=count
                )
                yield gpu.with_ecc_fix(item)
        if (rows := gpu.counters["remapped_rows"] or 0) > _FEW_REMAPPED_ROWS:
            message = f"{rows:,} rows of its memory are remapped"
            yield node.finding("compare.remapped_rows", "warn", message, gpu.index, found=rows)
    reported_links = {item.device for item in differences if item.id == "compare.link"}
    for fault in (fault for fault in node.faults if fault.id not in SETTING_OF_WARNING):
        if fault.id != "gpu.pcie" or fault.device not in reported_links:
            item = node.finding("compare.health", fault.verdict, fault.message, cause=fault.id)
            yield item._replace(device=fault.device, fix=fault.fix)  # the message names the GPU
    if not node.gpus and not any(fault.verdict == "fail" for fault in node.faults):
        yield node.finding("compare.gpus", "fail", "has no GPU", found=0, usual=None)


def _host_warnings(nodes: list[Node]) -> Iterator[Finding]:
    """Give each warning about the hosts once, since a launcher gives all nodes the same limits."""
    warnings = [(f, node) for node in nodes for f in node.faults if f.id in SETTING_OF_WARNING]
    for alike in grouped(warnings, lambda pair: (pair[0].message, pair[0].fix)).values():
        fault, hosts = alike[0][0], list(dict.fromkeys(node.host for _, node in alike))
        message = f"{name_hosts(hosts)}: {fault.message}"
        yield finding("compare.health", "warn", message, fix=fault.fix, cause=fault.id, hosts=hosts)


def fleet_findings(nodes: list[Node], tolerance: float, *, expects_peers: bool) -> list[Finding]:
    """Judge each node. With `expects_peers`, it is not OK if no two machines could be compared."""
    # The model of a node with no GPU is None.
    by_model = grouped(nodes, lambda node: _commonest(gpu.name for gpu in node.gpus))
    groups = {
        name: _Group(name, by_model[name], tolerance) for name in by_model if name is not None
    }
    needs_peer = expects_peers and all(len(group.machines) == 1 for group in groups.values())
    findings = []
    for model, members in sorted(by_model.items(), key=lambda entry: -len(entry[1])):
        if group := groups.get(model):
            findings.append(group.summary(needs_peer))
        for node in members:
            differences = list(group.differences(node)) if group else []
            findings += [*differences, *_own_faults(node, differences)]
    return [*findings, *_host_warnings(nodes)]
