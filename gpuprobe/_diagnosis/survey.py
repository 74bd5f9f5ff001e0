"""Gathers the facts of this machine once. All CUDA and NVML work is done by child processes."""

from __future__ import annotations

from contextlib import suppress

from gpuprobe import __version__, _core
from gpuprobe._child import Deadline, Job, run_all
from gpuprobe._diagnosis import facts
from gpuprobe._diagnosis.facts import Failure, Host, Probe, Start, Survey
from gpuprobe._diagnosis.host import read_host
from gpuprobe._diagnosis.nvml_rules import no_status
from gpuprobe._diagnosis.probe import read_nvml, try_gpu
from gpuprobe._diagnosis.probe_rules import busy_cause
from gpuprobe._diagnosis.start import start_cuda
from gpuprobe._errors import CudaError, Error
from gpuprobe._monitor.mask import VARIABLE
from gpuprobe._monitor.nvml_fields import code_name
from gpuprobe._monitor.placement import place
from gpuprobe._monitor.status import Status, from_core
from gpuprobe._properties import DeviceProperties

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = ["Probe", "Survey", "survey"]

# With these, one GPU may be what keeps CUDA from starting. None is a hang or a crash.
_PERHAPS_ONE_GPU = (None, facts.NOT_INITIALIZED, facts.INVALID_DEVICE, facts.UNKNOWN)


def _run(jobs: Sequence[Job], seconds: float) -> None:
    try:
        run_all(jobs, seconds)
    except Error as error:  # no child could be started
        for job in jobs:
            job.error = error


def _silence(job: Job) -> Failure:
    return Failure(kind="hung" if job.timed_out else "crashed", message=str(job.error), code=None)


def _start(job: Job) -> Start:
    if job.error:
        unknown = dict.fromkeys(("driver", "cuda_driver", "cuda_runtime"))
        known = job.events[0] if job.events else {"versions": {"gpuprobe": __version__, **unknown}}
        return Start._from_dict({"uuids": [], "node_errors": {}, **known, "failure": _silence(job)})
    failure = job.result["failure"]
    return Start._from_dict({**job.result, "failure": failure and Failure._from_dict(failure)})


def _is_frozen() -> bool:
    with suppress(CudaError):
        return _core.started_uuids() is not None
    return True


def _first_look(host: Host, root: str, seconds: float) -> Survey:
    """Starts CUDA and reads NVML, each in its own process, and makes no context."""
    cuda, nvml = Job(start_cuda, {"nodes": list(host.nodes), "root": root}), Job(read_nvml)
    _run([cuda, nvml], seconds)
    start = _start(cuda)
    if nvml.error:
        status = Status(gpus=(), driver=None, reason=f"NVML failed: {nvml.error}.")
        error: str | None = _silence(nvml).kind
    else:
        status = from_core(nvml.result)
        error = code_name(nvml.result["code"]) if nvml.result["code"] else None
    seen = start.uuids if start.uuids and all(start.uuids) else None
    status = status._replace(gpus=place(status.gpus, host.environment, seen))
    found = Survey(
        host=host,
        start=start,
        frozen=_is_frozen(),
        status=status,
        nvml_error=error,
        probes=(),
        alone=(),
    )
    if status.gpus or status.reason:
        return found
    reason, _ = no_status(found, nvml.result["release"])
    return found._replace(status=status._replace(reason=reason))


def _job(index: int | None, uuid: str | None, among_others: bool) -> Job:
    """With the others hidden, CUDA starts sooner, and a dead neighbour is never touched."""
    if among_others and uuid:
        return Job(try_gpu, {"index": 0}, environment={VARIABLE: uuid})
    return Job(try_gpu, {"index": index})


def _probe(found: Survey, index: int | None, uuid: str | None, job: Job) -> Probe:
    properties = None
    if job.events:
        properties = DeviceProperties._from_dict({**job.events[0], "index": index})
        uuid = properties.uuid
    known = {"index": index, "uuid": uuid, "properties": properties}
    if not job.error and "failure" not in job.result:
        return Probe(**known, state="working", free_memory=job.result["free_memory"], failure=None)
    failure = _silence(job) if job.error else Failure._from_dict(job.result["failure"])
    limited = found.host.address_space_limit is not None
    if busy_cause(failure, properties, found.reading(uuid), limited):
        return Probe(**known, state="busy", free_memory=0, failure=failure)
    return Probe(**known, state="broken", free_memory=None, failure=failure)


def _try_each(
    found: Survey,
    gpus: Sequence[tuple[int | None, str | None]],
    seconds: float,
    beside: Sequence[Job] = (),
) -> tuple[Probe, ...]:
    among_others = len(gpus) > 1 or found.start.failure is not None
    jobs = [_job(index, uuid, among_others) for index, uuid in gpus]
    _run([*jobs, *beside], seconds)
    return tuple(_probe(found, *gpu, job) for gpu, job in zip(gpus, jobs, strict=True))


def _worth_trying_alone(found: Survey) -> list[str]:
    if len(found.status.gpus) < 2 or found.code not in _PERHAPS_ONE_GPU:
        return []
    gpus = found.status.gpus
    return [gpu.uuid for gpu in gpus if gpu.uuid and gpu.visible and not gpu.mig_enabled]


def survey(timeout: float, root: str = "/", beside: Sequence[Job] = ()) -> Survey:
    """Never raises for a broken machine, and ends within `timeout` plus the wait for kills.

    If CUDA starts, the jobs of `beside` run while the GPUs are tried.
    """
    deadline = Deadline(timeout)
    # Half the time, so that a hang here leaves the other half for the GPUs.
    found = _first_look(read_host(root), root, timeout / 2)
    left = deadline.left()
    if found.start.failure is None:
        gpus = list(enumerate(found.start.uuids))
        return found._replace(probes=_try_each(found, gpus, left, beside))
    alone = [(None, uuid) for uuid in _worth_trying_alone(found)]
    return found._replace(alone=_try_each(found, alone, left))
