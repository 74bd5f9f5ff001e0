"""The state of a machine, to keep or to compare."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Mapping
from datetime import datetime, timezone
from urllib.parse import quote

from gpuprobe._errors import Error
from gpuprobe._files import write_atomically
from gpuprobe._monitor.status import Status
from gpuprobe._properties import DeviceProperties
from gpuprobe._properties_view import overview
from gpuprobe._report import Report, finding
from gpuprobe._result import Result
from gpuprobe._stress.benchmark import Benchmark
from gpuprobe._view import Block, Fields, Heading

FORMAT_VERSION = 1


class Snapshot(Result):
    """One machine at one time."""

    host: str
    time: str
    """In UTC, as ISO 8601."""
    versions: Mapping[str, str | None]
    devices: tuple[DeviceProperties, ...]
    status: Status
    health: Report
    benchmark: Benchmark | None

    def _json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **self.to_dict()})

    def save(self, path: str | os.PathLike[str]) -> str:
        """Write this as JSON, atomically, and return the file's path.

        In a folder the file is named after the host. A path that ends in a slash is made a folder.
        """
        path = os.fspath(path)
        if path.endswith(os.sep) or os.path.isdir(path):
            os.makedirs(path, exist_ok=True)
            name = quote(self.host, safe="", errors="replace").lstrip(".") or "host"
            path = os.path.join(path, f"{name}.json")
        write_atomically(path, self._json() + "\n")
        return path

    def __repr__(self) -> str:
        state = f"gpus={len(self.devices)}, ok={self.health.ok}"
        return f"Snapshot(host={self.host!r}, time={self.time!r}, {state})"

    def _view(self) -> list[Block]:
        return [
            Heading(f"Snapshot of {self.host}", self.time),
            Fields((name.replace("_", " "), version) for name, version in self.versions.items()),
            *(overview(self.devices) if self.devices else []),
            *self.health._view(),
            *(self.benchmark._view() if self.benchmark else []),
        ]


def snapshot(*, bench: bool = False, timeout: float = 60) -> Snapshot:
    """This machine's versions, GPUs, readings and health, and with `bench` its speed.

    A broken machine gives a snapshot too, with the cause in `health`. CUDA runs in child processes,
    which get `timeout` seconds in all.
    """
    from gpuprobe._child import Deadline
    from gpuprobe._diagnosis.doctor import diagnose
    from gpuprobe._diagnosis.survey import survey
    from gpuprobe._gate.working import unused, working_gpus
    from gpuprobe._stress.bench import bench as measure

    deadline = Deadline(timeout)
    found = survey(timeout)
    findings, benchmark = list(diagnose(found).findings), None
    if bench:
        free = unused(working_gpus(found))
        try:
            if free:
                benchmark = measure(free, progress=False, timeout=deadline.left())
        except Error as error:
            findings.append(finding("snapshot.bench", "fail", f"The benchmark failed. {error}"))
        if len(free) < len(found.probes):
            findings.append(
                finding(
                    "snapshot.bench", "skip", "GPUs that are in use or broken were not measured."
                )
            )
    versions = {
        **found.versions,
        "driver": found.driver,
        "kernel": found.host.kernel,
    }
    return Snapshot(
        host=socket.gethostname(),
        time=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        versions=versions,
        devices=tuple(found.devices),
        status=found.status,
        health=Report(title="Health", findings=findings),
        benchmark=benchmark,
    )
