"""The GPUs that tests can use. A test run probes the machine once, even with several workers."""

from __future__ import annotations

import fcntl
import json
import os
from collections import Counter
from typing import Any

from gpuprobe._check.needs import Needs
from gpuprobe._doctor.gather import survey
from gpuprobe._doctor.health_rules import nvml_finding
from gpuprobe._doctor.run_doctor import diagnose
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.refusal import BUSY_IDS
from gpuprobe._render.blocks import printable
from gpuprobe._render.units import labelled, listed, plural, size

_TIMEOUT_SECONDS = 120


def _probe() -> dict[str, Any]:
    machine = survey(_TIMEOUT_SECONDS)
    report = diagnose(machine)
    faulty = {finding.device for finding in report._failures()}
    problems = (f for f in report.findings if f.verdict == "fail" or f.id in BUSY_IDS)
    return {
        "gpus": [
            (probe.properties.to_dict(), probe.free_memory)
            for probe in machine.probes
            if probe.properties and probe.state == "working" and probe.index not in faulty
        ],
        "cause": " ".join(finding._one_line() for finding in problems),
        "unchecked": nvml_finding(machine).unchecked if machine.probes else None,
        "driver": machine.driver,
        "cuda_driver": machine.versions["cuda_driver"],
    }


def _probe_once(shared_file: str) -> dict[str, Any]:
    try:
        descriptor = os.open(shared_file, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:  # a worker on another machine may have no such folder
        return _probe()
    with open(descriptor, "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        text = file.read()
        if not text:
            file.write(text := json.dumps(_probe()))
    probed: dict[str, Any] = json.loads(text)
    return probed


class Inventory:
    def __init__(self, shared_file: str, own_uuid: str | None) -> None:
        probed = _probe_once(shared_file)
        self.gpus = [(DeviceProperties._from_dict(fields), free) for fields, free in probed["gpus"]]
        if own_uuid:
            self.gpus = [
                (gpu._replace(index=0), free) for gpu, free in self.gpus if gpu.uuid == own_uuid
            ]
        self.cause = printable(probed["cause"])
        self.unchecked = probed["unchecked"]
        self.versions = {name: probed[name] for name in ("driver", "cuda_driver")}

    def meeting(self, needs: Needs) -> tuple[list[DeviceProperties], str | None]:
        """Return the GPUs that meet the needs, and a reason if there are too few."""
        unmet_by_gpu = [
            (gpu, [need.message for need in needs.unmet(gpu, free)]) for gpu, free in self.gpus
        ]
        fit = [gpu for gpu, unmet in unmet_by_gpu if not unmet]
        if len(fit) >= needs.gpus:
            return fit, None
        reasons = [message for _, unmet in unmet_by_gpu for message in unmet]
        if needs.gpus > 1 or not reasons:
            reasons.insert(0, f"needs {plural(needs.gpus, 'GPU')}, found {len(fit)}")
        reason = printable("; ".join(dict.fromkeys(reasons)))
        return fit, f"{reason}. {self.cause}" if self.cause else reason

    def describe(self) -> str:
        kinds = Counter(
            f"{gpu.name} ({size(gpu.total_memory)}, {gpu.arch})" for gpu, _ in self.gpus
        )
        gpus = listed(*(f"{count} x {kind}" for kind, count in kinds.items())) or "no working GPU"
        driver, cuda = self.versions.values()
        facts = listed(gpus, labelled("driver {}", driver), labelled("CUDA {}", cuda))
        return printable(f"gpuprobe: {facts}{labelled('. Not checked: {}', self.unchecked) or ''}")

    def properties(self) -> dict[str, str]:
        """Describe the GPUs as the properties of a JUnit suite."""
        gpus = {f"gpu_{gpu.index}": f"{gpu.name} ({gpu.uuid})" for gpu, _ in self.gpus}
        versions = {f"gpu_{name}": version for name, version in self.versions.items() if version}
        return {"gpu_count": str(len(gpus)), **gpus, **versions}
