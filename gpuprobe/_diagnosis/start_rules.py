"""Rules for a CUDA that does not start although every earlier link holds. The last always fits."""

from __future__ import annotations

from gpuprobe._diagnosis import facts
from gpuprobe._diagnosis.facts import Failure, Survey
from gpuprobe._diagnosis.hardware_rules import KERNEL_LOG, on_host
from gpuprobe._monitor.nvml_fields import FORBIDDEN
from gpuprobe._report import Finding, finding
from gpuprobe._units import plural, size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._monitor.status import GpuStatus

RELOAD_UVM = "Stop all CUDA programs, and run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`."
RESEAT = f"Reboot. If it happens again, check the card's seating, power and cooling. {KERNEL_LOG}"


def is_dead(gpu: GpuStatus) -> bool:
    return gpu.error is not None and gpu.error not in FORBIDDEN


def empty_mig_cards(survey: Survey) -> list[GpuStatus]:
    sliced = {gpu.nvml_index for gpu in survey.status.gpus if gpu.is_mig_slice}
    return [gpu for gpu in survey.status.gpus if gpu.mig_enabled and gpu.nvml_index not in sliced]


def mig_fix(card: GpuStatus) -> str:
    return (
        f"Make a slice with `sudo nvidia-smi mig -i {card.nvml_index} -cgi 0 -C`, or turn MIG off "
        f"with `sudo nvidia-smi -i {card.nvml_index} -mig 0`. A container must be given the slice."
    )


def _cause(survey: Survey, id: str, message: str, fix: str, **evidence: object) -> Finding:
    working = [probe.uuid for probe in survey.alone if probe.uuid and probe.state != "broken"]
    if working:
        import shlex

        mask = shlex.quote(",".join(working))
        fix = f"Meanwhile `export CUDA_VISIBLE_DEVICES={mask}` keeps to the GPUs that work. {fix}"
    failure = _failure(survey)
    found = finding(id, "fail", message, fix=fix)
    return found._replace(evidence={"code": failure.code, "error": failure.message, **evidence})


def _failure(survey: Survey) -> Failure:
    assert survey.start.failure
    return survey.start.failure


def _fabric(survey: Survey) -> Finding | None:
    states = [gpu.fabric_state for gpu in survey.status.gpus if gpu.fabric_state]
    if survey.code != facts.NOT_READY or not (survey.host.nvswitch or states):
        return None
    release = survey.host.module_version or survey.status.driver or "of the driver"
    message = "The GPUs are joined by NVSwitch, and Fabric Manager has not set it up."
    fix = (
        f"Install Fabric Manager in exactly the release {release}, and run "
        "`sudo systemctl enable --now nvidia-fabricmanager`."
    )
    return _cause(survey, "cuda.fabric", message, on_host(survey, fix), fabric_states=states)


def _mig(survey: Survey) -> Finding | None:
    empty = empty_mig_cards(survey)
    if survey.code != facts.NO_DEVICE or not empty:
        return None
    message = (
        f"MIG is on for {plural(len(empty), 'GPU')} with no slices, and CUDA can only use a slice."
    )
    return _cause(survey, "cuda.mig", message, mig_fix(empty[0]), uuids=[gpu.uuid for gpu in empty])


def _address_space(survey: Survey) -> Finding | None:
    host, limit = survey.host, survey.host.address_space_limit
    if survey.code != facts.OUT_OF_MEMORY:
        return None
    why, fix = "the host refused it", f"Check the memory limits of this process. {KERNEL_LOG}"
    if limit is not None:
        why, fix = f"this process may have only {size(limit)}", "Run `ulimit -v unlimited`."
    elif host.sanitizer:
        why, fix = "AddressSanitizer holds it", "Run `export ASAN_OPTIONS=protect_shadow_gap=0`."
    message = f"CUDA cannot reserve its address space: {why}. The GPU's memory is not the cause."
    return _cause(survey, "cuda.address_space", message, fix, limit=limit, sanitizer=host.sanitizer)


def _hmm(survey: Survey) -> Finding | None:
    host = survey.host
    if survey.code != facts.NOT_INITIALIZED or not (host.open_module and host.hmm_enabled):
        return None
    message = (
        "CUDA does not start in a fresh process, so no fork is to blame. The open kernel module's "
        "HMM support is known to cause this."
    )
    fix = (
        "Run `echo 'options nvidia_uvm uvm_disable_hmm=1' | sudo tee /etc/modprobe.d/uvm.conf`. "
        f"{RELOAD_UVM}"
    )
    return _cause(survey, "cuda.hmm", message, on_host(survey, fix))


def _lost(survey: Survey) -> Finding | None:
    if not (dead := [gpu for gpu in survey.status.gpus if is_dead(gpu)]):
        return None
    named = ", ".join(f"{gpu.nvml_index} ({gpu.error})" for gpu in dead)
    message = f"CUDA does not start, and the driver cannot reach nvidia-smi's GPU {named}."
    return _cause(survey, "cuda.lost", message, RESEAT, nvml_indices=[g.nvml_index for g in dead])


def _silent(survey: Survey) -> Finding | None:
    failure = _failure(survey)
    if failure.kind == "cuda":
        return None
    message = f"CUDA does not start: {failure.message}."
    if failure.kind == "hung":
        fix = f"Try a longer timeout. If it still hangs, reboot. {KERNEL_LOG}"
        return _cause(survey, "cuda.hung", message, fix)
    fix = f"Look at LD_PRELOAD and LD_LIBRARY_PATH, or reinstall the driver. {KERNEL_LOG}"
    return _cause(survey, "cuda.crashed", message, fix)


def _suspend(survey: Survey) -> Finding | None:
    if survey.code != facts.UNKNOWN or not survey.host.suspends:
        return None
    message = (
        "CUDA does not start, and this machine has been suspended, which can break nvidia_uvm."
    )
    fix = f"{RELOAD_UVM} The nvidia option NVreg_PreserveVideoMemoryAllocations=1 can prevent it."
    return _cause(
        survey, "cuda.suspend", message, on_host(survey, fix), suspends=survey.host.suspends
    )


def _undetermined(survey: Survey) -> Finding:
    if survey.code == facts.NO_DEVICE:
        return _cause(survey, "cuda.no_device", "The NVIDIA driver finds no GPU.", KERNEL_LOG)
    message = f"CUDA does not start, for no cause that gpuprobe knows: {_failure(survey).message}."
    fix = f"{KERNEL_LOG} Attach the output of `gpuprobe doctor --json` to a bug report."
    return _cause(survey, "cuda.error", message, fix)


def start_holds(survey: Survey) -> Finding:
    uuids = list(survey.start.uuids)
    return finding(
        "cuda", "pass", f"CUDA starts, and has {plural(len(uuids), 'GPU')}.", uuids=uuids
    )


RULES = (_fabric, _mig, _address_space, _hmm, _lost, _silent, _suspend, _undetermined)
