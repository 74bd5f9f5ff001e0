"""Gathers the facts of this machine once. All CUDA and NVML work is done by child processes."""

from __future__ import annotations

from contextlib import suppress
from itertools import combinations

from gpuprobe import __version__, _core
from gpuprobe._base.deadline import Deadline
from gpuprobe._base.errors import CudaError, HelperError
from gpuprobe._base.jobs import Job, run_all
from gpuprobe._cuda_start.nvml_rules import explain_missing_status
from gpuprobe._cuda_start.start_facts import Failure, Start
from gpuprobe._doctor.child_tasks import start_cuda, try_gpu
from gpuprobe._doctor.kernel_log import read_live
from gpuprobe._doctor.survey_facts import Probe, Survey
from gpuprobe._host.host import Host, read_host
from gpuprobe._host.resource_reader import read_resources
from gpuprobe._properties.card_kinds import is_geforce
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.placement import VARIABLE, place
from gpuprobe._readings.refusal import BUSY
from gpuprobe._readings.status import NO_STATUS
from gpuprobe._readings.status_job import StatusJob

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# With these errors, a single GPU may keep CUDA from starting. None stands for a hang or a crash.
_PERHAPS_ONE_GPU = (None, _core.CUDA_NOT_INITIALIZED, _core.CUDA_INVALID_DEVICE, _core.CUDA_UNKNOWN)


def _run(jobs: Sequence[Job], seconds: float, beside: Sequence[Job] = ()) -> None:
    """Run the jobs, and raise HelperError if one of them failed through no fault of the machine."""
    run_all([*jobs, *beside], seconds)
    for job in jobs:
        if isinstance(job.error, HelperError):
            raise job.error


def _failure_of_child(job: Job) -> Failure:
    return Failure(kind="hung" if job.timed_out else "crashed", message=str(job.error), code=None)


def _unknown_start() -> Start:
    versions = {"gpuprobe": __version__, "driver": None, "cuda_driver": None, "cuda_runtime": None}
    return Start._from_dict({"uuids": [], "node_errors": {}, "versions": versions})


def _start_facts(job: Job) -> Start:
    if job.error:
        known = Start._from_dict(job.events[0]) if job.events else _unknown_start()
        return known._replace(failure=_failure_of_child(job))
    failure = job.result["failure"]
    return Start._from_dict({**job.result, "failure": failure and Failure._from_dict(failure)})


def _has_cuda_started() -> bool:
    with suppress(CudaError):
        return _core.started_uuids() is not None
    return True


def _blank_survey(host: Host) -> Survey:
    return Survey(
        host=host,
        start=_unknown_start(),
        frozen=_has_cuda_started(),
        status=NO_STATUS,
        nvml_error=None,
        working_alone=(),
        probes=(),
        alone=(),
        log=None,
        resources=None,
        obstacle=None,
    )


def _start_cuda_and_read_nvml(facts: Survey, root: str, seconds: float) -> Survey:
    """Start CUDA and read NVML, each in its own process. This makes no context."""
    cuda = Job(start_cuda, {"nodes": list(facts.host.nodes), "root": root})
    nvml = StatusJob(seconds)
    _run([cuda, nvml], seconds)
    start, status, error = _start_facts(cuda), nvml.status(), nvml.error_name()
    uuids = start.uuids if start.uuids and all(start.uuids) else None
    gpus = place(status.gpus, facts.host.environment, uuids)
    status = status._replace(gpus=gpus, _has_nvswitch=facts.host.nvswitch)
    facts = facts._replace(start=start, status=status, nvml_error=error)
    if gpus or error in ("hung", "crashed"):
        return facts
    reason, _ = explain_missing_status(facts, nvml.events[0]["release"])
    return facts._replace(status=status._replace(reason=reason))


def _probe_job(index: int | None, uuid: str | None, hide_others: bool) -> Job:
    """Make the job that tries one GPU.

    With the other GPUs hidden, CUDA starts sooner, and never touches another GPU that is dead.
    """
    if hide_others and uuid:
        return Job(try_gpu, {"index": 0}, environment={VARIABLE: uuid})
    return Job(try_gpu, {"index": index})


def _probe(facts: Survey, index: int | None, uuid: str | None, job: Job) -> Probe:
    properties = None
    if job.events:
        properties = DeviceProperties._from_dict({**job.events[0], "index": index})
        uuid = properties.uuid
    reading = facts.reading(uuid)
    shared = reading.shared if reading else None
    failure = refusal = free_memory = None
    if not job.error and "failure" not in job.result:
        free_memory = job.result["free_memory"]
        shared = facts.status._is_shared(uuid, job.result["is_empty"])
    else:
        failure = _failure_of_child(job) if job.error else Failure._from_dict(job.result["failure"])
        # Without properties, the child failed before it asked for a context.
        refusal = properties and facts.status._why_refused(failure.code, properties, facts.host)
        if refusal in BUSY:  # then somebody is on the GPU, though that may be the caller alone
            is_caller_alone = shared is False and reading and reading._compute_processes()
            free_memory, shared = 0, not is_caller_alone
    return Probe(
        index=index,
        uuid=uuid,
        properties=properties,
        free_memory=free_memory,
        failure=failure,
        refusal=refusal,
        shared=shared,
        is_lock_stuck=bool(job.stuck_locks),
    )


def _try_each(
    facts: Survey,
    gpus: Sequence[tuple[int | None, str | None]],
    seconds: float,
    beside: Sequence[Job] = (),
) -> tuple[Probe, ...]:
    hide_others = len(gpus) > 1 or facts.start.failure is not None
    jobs = [_probe_job(index, uuid, hide_others) for index, uuid in gpus]
    _run(jobs, seconds, beside)
    return tuple(_probe(facts, *gpu, job) for gpu, job in zip(gpus, jobs, strict=True))


def _worth_trying_alone(facts: Survey) -> list[str]:
    if len(facts.status.gpus) < 2 or facts.code not in _PERHAPS_ONE_GPU:
        return []
    gpus = facts.status.gpus
    return [gpu.uuid for gpu in gpus if gpu.uuid and gpu.visible and not gpu.mig_enabled]


def _with_probes(facts: Survey, seconds: float, beside: Sequence[Job]) -> Survey:
    if facts.start.failure is None:
        gpus = list(enumerate(facts.start.uuids))
        return facts._replace(probes=_try_each(facts, gpus, seconds, beside))
    alone = _try_each(facts, [(None, uuid) for uuid in _worth_trying_alone(facts)], seconds)
    working = tuple(probe.uuid for probe in alone if probe.uuid and probe.state != "broken")
    return facts._replace(alone=alone, working_alone=working)


def _may_have_met_a_new_job(probe: Probe) -> bool:
    """Say whether a GPU that NVML showed as empty was refused as a busy GPU would be."""
    busy_codes = (_core.CUDA_OUT_OF_MEMORY, _core.CUDA_DEVICE_UNAVAILABLE)
    return bool(probe.state == "broken" and probe.failure and probe.failure.code in busy_codes)


def _pcie_peers(facts: Survey) -> list[tuple[str, str]]:
    """List the pairs of GPUs that copy directly to each other over PCIe, by their addresses.

    A virtual machine needs ACS and the IOMMU, and does not show the real bridges. GeForce cards and
    MIG slices make no direct copies.
    """
    if facts.host.virtual or facts.host.nvswitch or facts.host.platform != "linux":
        return []
    has_nvlink = {}
    for gpu in facts.devices:
        card = facts.status._card_of(gpu.uuid)
        if gpu.pci_bus_id and not is_geforce(gpu.name) and not (card and card.mig_enabled):
            has_nvlink[gpu.pci_bus_id.lower()] = bool(card and card.active_nvlinks)
    return [(a, b) for a, b in combinations(has_nvlink, 2) if not (has_nvlink[a] and has_nvlink[b])]


def survey(timeout: float, root: str = "/", beside: Sequence[Job] = ()) -> Survey:
    """Gather the facts within `timeout`, plus the time that killed child processes take to end.

    A broken machine raises nothing. If CUDA starts, the `beside` jobs run while the GPUs are tried.
    """
    deadline = Deadline(timeout)
    facts = _blank_survey(read_host(root))
    try:
        # Half the time, so that a hang here leaves the other half for the GPUs.
        facts = _start_cuda_and_read_nvml(facts, root, timeout / 2)
        facts = _with_probes(facts, deadline.left(), beside)
        if any(map(_may_have_met_a_new_job, facts.probes)):
            facts = _start_cuda_and_read_nvml(facts, root, deadline.left() / 2)
            facts = _with_probes(facts, deadline.left(), ())
    except HelperError as error:
        return facts._replace(obstacle=str(error))
    if facts.has_hardware:
        facts = facts._replace(log=read_live(root, facts.host.pci_gpus or ()))
    if facts.probes:
        facts = facts._replace(resources=read_resources(_pcie_peers(facts), root))
    if facts.start.failure or any(probe.failure for probe in facts.probes):
        return facts._replace(obstacle=facts.host.descriptor_shortage)
    return facts
