"""The facts of a snapshot that compare() reads."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuprobe import __version__
from gpuprobe._base.report import Finding, finding
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.card_faults import narrows_link_when_idle
from gpuprobe._readings.health_findings import fault_findings
from gpuprobe._readings.refusal import BUSY_IDS
from gpuprobe._render.units import in_words, labelled, plural
from gpuprobe._snapshots.host_changes import host_settings
from gpuprobe._snapshots.rules import ECC_VERDICTS, WEAR_COUNTERS, RateKey
from gpuprobe._snapshots.snapshot import TIME_FORMAT, Snapshot

if TYPE_CHECKING:
    from gpuprobe._base.report import Verdict

_NVML_SETTINGS = (
    *("pcie_width", "max_pcie_generation", "power_limit_watts", "compute_mode", "mig_enabled"),
    *("active_nvlinks", "vbios"),
)
_CUDA_SETTINGS = ("multiprocessor_count", "ecc_enabled", "total_memory")
# These follow the load on the host's processors, and say nothing about a GPU or its link.
_UNSTEADY_RATES = ("pageable_to_device", "device_to_pageable")
# A busy GPU is not faulty, and ECC errors are compared through their counters.
_IGNORED_FINDINGS = {*BUSY_IDS, "gpu.nearly_full", "gpu.ecc"}


class Gpu:
    """The settings, counters and benchmarked workloads of one GPU. What was not read is None."""

    def __init__(self, gpu: DeviceProperties, snapshot: Snapshot, rates: Iterable[RateKey]) -> None:
        reading = snapshot.status._card_of(gpu.uuid)
        self.index, self.name, self.uuid = gpu.index, gpu.name, gpu.uuid
        # What MIG hides of a card is hidden on every node, and the snapshot's own gaps name it.
        is_only_mig = reading and reading.mig_enabled and not reading.refused
        health = snapshot.status._health_of(gpu.uuid)
        self.unread = None if is_only_mig else health.unread
        self.faults = fault_findings(health, f"GPU {gpu.index} ({gpu.name})", gpu.index, gpu.uuid)
        self.workloads = {key.name for key in rates if key.device == gpu.index and key.peer is None}
        self.counters: dict[str, Any] = {
            name: getattr(reading, name, None) for name in (*ECC_VERDICTS, *WEAR_COUNTERS)
        }
        self.settings = {name: getattr(reading, name, None) for name in _NVML_SETTINGS}
        self.settings |= {name: getattr(gpu, name) for name in _CUDA_SETTINGS}
        if reading and narrows_link_when_idle(reading):
            self.settings["pcie_width"] = None

    def with_ecc_fix(self, item: Finding) -> Finding:
        """Give a failing ECC finding this card's fix. A warning is returned unchanged."""
        fix = next((fault.fix for fault in self.faults if fault.id == "gpu.ecc"), None)
        return item._replace(fix=fix) if item.verdict == "fail" else item

    def describe_unread(self, reference: dict[str, object]) -> str | None:
        """Say which readings are missing, counting the settings that `reference` has."""
        if self.unread:
            return f"NVML did not give its {self.unread}, so that was not compared"
        known = (name for name, value in reference.items() if value is not None)
        missing = in_words([name for name in known if self.settings[name] is None])
        return labelled("a snapshot lacks its {}, so that was not compared", missing)


class Node:
    """A snapshot without the bulky parts, so that thousands fit in memory."""

    def __init__(self, snapshot: Snapshot, file: str | None) -> None:
        results = snapshot.benchmark.results if snapshot.benchmark else ()
        self.host, self.file, self.versions = snapshot.host, file, snapshot.versions
        # Each container has its own host name, so the name identifies only a node with no GPU.
        self.identity = snapshot._uuids() or {self.host}
        try:
            taken = datetime.strptime(snapshot.time, TIME_FORMAT)
        except ValueError:  # a snapshot of unknown age must not count as recent
            taken = datetime.min
        self.time = taken.replace(tzinfo=timezone.utc)
        self.rates = {
            RateKey(item.name, item.device, item.peer): item.median
            for item in results
            if item.unit != "seconds" and item.name not in _UNSTEADY_RATES
        }
        self.gpus = [Gpu(gpu, snapshot, self.rates) for gpu in snapshot.devices]
        self.host_settings = host_settings(snapshot.resources)
        findings = list(snapshot.health.findings)
        # The release that took the snapshot may have known fewer faults. Add the faults that this
        # release finds in the stored readings.
        if snapshot.versions.get("gpuprobe") != __version__:
            said = {(item.id, item.device) for item in findings}
            findings += (f for gpu in self.gpus for f in gpu.faults if (f.id, f.device) not in said)
        self.faults = [
            item
            for item in findings
            if item.verdict in ("warn", "fail") and item.id not in _IGNORED_FINDINGS
        ]
        self.gaps = snapshot.health.unchecked

    def finding(
        self, id: str, verdict: Verdict, message: str, device: int | None = None, **keywords: Any
    ) -> Finding:
        """Make a finding that names this node, and the GPU `device` if that is given."""
        stem = Path(self.file or "").stem  # HOST+2 tells apart the machines with one host name
        name = stem if stem.startswith(f"{self.host}+") else self.host
        message = f"{name}{labelled(', GPU {}', device) or ''}: {message}"
        keywords |= {"device": device, "host": self.host, "file": self.file}
        return finding(id, verdict, message, **keywords)


def name_hosts(hosts: list[str]) -> str:
    return ", ".join(hosts) if len(hosts) <= 3 else plural(len(hosts), "node")


def distinct_machines(nodes: Iterable[Node]) -> list[Node]:
    """Keep one snapshot of each machine: the snapshot with the most GPUs, and then the newest.

    Snapshots that have any GPU in common are of the same machine.
    """
    seen: set[str] = set()
    machines = []
    for node in sorted(nodes, key=lambda node: (len(node.gpus), node.time), reverse=True):
        if seen.isdisjoint(node.identity):
            machines.append(node)
        seen |= node.identity
    return machines
