"""Runs the child processes that find the extensions and read their GPU code."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from gpuprobe._base.deadline import Deadline
from gpuprobe._base.errors import HelperError
from gpuprobe._base.grouping import grouped
from gpuprobe._base.jobs import Job, abandon, finish
from gpuprobe._binaries.images import DECOMPRESSORS
from gpuprobe._doctor.extensions.discovery import find_extensions
from gpuprobe._doctor.extensions.extension import Extension
from gpuprobe._doctor.extensions.gpu_code import CodeFacts, read_code
from gpuprobe._doctor.extensions.loading import load_extensions
from gpuprobe._doctor.frameworks.discovery import Framework
from gpuprobe._doctor.frameworks.processes import MIN_WAIT_SECONDS, SideTask
from gpuprobe._doctor.survey_facts import Survey
from gpuprobe._properties.properties import DeviceProperties


class Inventory(NamedTuple):
    extensions: list[Extension]
    parts_of_cuda: list[str]
    """The packages of NVIDIA's own libraries that hold GPU code. They are gigabytes, so none is read."""
    unread: dict[str, str]
    """For each package with a file that could not be read, the reason."""
    incomplete: dict[str, list[str]]
    """For each package, as "NAME==VERSION", the libraries that it installed and that are gone."""
    unfinished: str | None
    """Why the search did not reach every package."""


def one_gpu_of_each_kind(survey: Survey) -> list[DeviceProperties]:
    return [gpus[0] for gpus in grouped(survey.devices, lambda gpu: gpu.arch).values()]


def host_framework(extension: Extension, frameworks: Sequence[Framework]) -> Framework | None:
    """Return the installed framework in whose process an extension is loaded."""
    return next((f for f in frameworks if f.name == extension.framework), None)


def loading_tasks(
    inventory: Inventory, frameworks: Sequence[Framework], deadline: Deadline
) -> dict[str | None, SideTask]:
    """Make the task that loads the extensions of each framework, and of none."""

    to_load = (extension for extension in inventory.extensions if extension.libraries)
    tasks: dict[str | None, SideTask] = {}
    for host, group in grouped(to_load, lambda item: host_framework(item, frameworks)).items():
        arguments = {
            "extensions": [extension._asdict() for extension in group],
            "companions": list(host.companions if host else ()),
            "seconds": deadline.left() / 3,  # an extension that hangs uses this several times
        }
        tasks[host.name if host else None] = SideTask(load_extensions, arguments)
    return tasks


class ExtensionProcesses(ExitStack):
    """The child processes that read the extensions' files, in a `with` block."""

    _search: Job
    _reader: Job | None = None

    def _start(self, job: Job) -> Job:
        self.callback(abandon, [job])
        try:
            job.start()
            job.child.send_request()
        except HelperError as error:
            job.error = error
        return job

    def start_search(self, frameworks: Sequence[Framework]) -> None:
        paths = (path for item in frameworks for path in (item.folder, item.binary) if path)
        arguments = {
            "path": [os.fspath(entry) for entry in sys.path],
            "framework_paths": list(map(os.path.abspath, paths)),
            "torch_cuda": next((f.cuda for f in frameworks if f.name == "PyTorch"), None),
        }
        self._search = self._start(Job(find_extensions, arguments))

    def finish_search(self, deadline: Deadline) -> Inventory:
        job = self._search
        if not job.error:  # the frameworks wait for this, and need time too
            finish([job], max(deadline.left() / 2, MIN_WAIT_SECONDS))
        problem = "it did not finish in time" if job.timed_out else str(job.error)
        return Inventory(
            extensions=[
                Extension.from_json(e["extension"]) for e in job.events if "extension" in e
            ],
            parts_of_cuda=[
                event["part_of_cuda"] for event in job.events if "part_of_cuda" in event
            ],
            unread={event["unread"]: event["reason"] for event in job.events if "unread" in event},
            incomplete={e["incomplete"]: e["files"] for e in job.events if "incomplete" in e},
            unfinished=problem if job.error else None,
        )

    def start_reading_code(self, inventory: Inventory, survey: Survey) -> None:
        libraries = (library for item in inventory.extensions for library in item.libraries)
        paths = [library.path for library in libraries if library.has_gpu_code]
        if paths and survey.devices:
            job = Job(read_code, {"paths": paths}, libraries=(*DECOMPRESSORS, "webencodings"))
            self._reader = self._start(job)

    def finish_reading_code(self, deadline: Deadline) -> CodeFacts:
        if not self._reader or self._reader.error:
            return {}
        finish([self._reader], max(deadline.left(), MIN_WAIT_SECONDS))
        return {event["path"]: event for event in self._reader.events}
