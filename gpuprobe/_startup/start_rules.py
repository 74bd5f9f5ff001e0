"""Rules for a CUDA that does not start although every earlier link holds. The last always fits."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._render.units import plural, size
from gpuprobe._startup.fixes import KERNEL_LOG, RELOAD_UVM, RESEAT, mig_fix, on_host
from gpuprobe._startup.start_facts import Failure, StartFacts


def _cause(facts: StartFacts, id: str, message: str, fix: str, **evidence: object) -> Finding:
    if facts.working_alone:
        import shlex

        mask = shlex.quote(",".join(facts.working_alone))
        fix = f"Meanwhile `export CUDA_VISIBLE_DEVICES={mask}` keeps to the GPUs that work. {fix}"
    failure = _failure(facts)
    found = finding(id, "fail", message, fix=fix)
    return found._replace(evidence={"code": failure.code, "error": failure.message, **evidence})


def _failure(facts: StartFacts) -> Failure:
    assert facts.start.failure
    return facts.start.failure


def _fabric(facts: StartFacts) -> Finding | None:
    states = [gpu.fabric_state for gpu in facts.status.gpus if gpu.fabric_state]
    if facts.code != _core.CUDA_SYSTEM_NOT_READY or not (facts.host.nvswitch or states):
        return None
    release = facts.host.module_version or facts.status.driver or "of the driver"
    message = "The GPUs are joined by NVSwitch, and Fabric Manager has not set it up."
    fix = (
        f"Install Fabric Manager in exactly the release {release}, and run "
        "`sudo systemctl enable --now nvidia-fabricmanager`."
    )
    return _cause(facts, "cuda.fabric", message, on_host(facts, fix), fabric_states=states)


def _mig(facts: StartFacts) -> Finding | None:
    empty = facts.status._empty_mig_cards()
    if facts.code != _core.CUDA_NO_DEVICE or not empty:
        return None
    message = (
        f"MIG is on for {plural(len(empty), 'GPU')} with no slices, and CUDA can only use a slice."
    )
    return _cause(facts, "cuda.mig", message, mig_fix(empty[0]), uuids=[gpu.uuid for gpu in empty])


def _address_space(facts: StartFacts) -> Finding | None:
    host, limit = facts.host, facts.host.address_space_limit
    if facts.code != _core.CUDA_OUT_OF_MEMORY:
        return None
    why, fix = "the host refused it", f"Check the memory limits of this process. {KERNEL_LOG}"
    if limit is not None:
        why, fix = f"this process may have only {size(limit)}", "Run `ulimit -v unlimited`."
    elif host.sanitizer:
        why, fix = "AddressSanitizer holds it", "Run `export ASAN_OPTIONS=protect_shadow_gap=0`."
    message = f"CUDA cannot reserve its address space: {why}. The GPU's memory is not the cause."
    return _cause(facts, "cuda.address_space", message, fix, limit=limit, sanitizer=host.sanitizer)


def _hmm(facts: StartFacts) -> Finding | None:
    host = facts.host
    if facts.code != _core.CUDA_NOT_INITIALIZED or not (host.open_module and host.hmm_enabled):
        return None
    message = (
        "CUDA does not start in a fresh process, so no fork is to blame. The open kernel module's "
        "HMM support is known to cause this."
    )
    fix = (
        "Run `echo 'options nvidia_uvm uvm_disable_hmm=1' | sudo tee /etc/modprobe.d/uvm.conf`. "
        f"{RELOAD_UVM}"
    )
    return _cause(facts, "cuda.hmm", message, on_host(facts, fix))


def _lost(facts: StartFacts) -> Finding | None:
    if not (dead := [gpu for gpu in facts.status.gpus if gpu._is_dead()]):
        return None
    named = ", ".join(f"{gpu.nvml_index} ({gpu.error})" for gpu in dead)
    message = f"CUDA does not start, and the driver cannot reach nvidia-smi's GPU {named}."
    return _cause(facts, "cuda.lost", message, RESEAT, nvml_indices=[g.nvml_index for g in dead])


def _silent(facts: StartFacts) -> Finding | None:
    failure = _failure(facts)
    if failure.kind == "cuda":
        return None
    message = f"CUDA does not start: {failure.message}."
    if failure.kind == "hung":
        fix = f"Try a longer timeout. If it still hangs, reboot. {KERNEL_LOG}"
        return _cause(facts, "cuda.hung", message, fix)
    fix = f"Look at LD_PRELOAD and LD_LIBRARY_PATH, or reinstall the driver. {KERNEL_LOG}"
    return _cause(facts, "cuda.crashed", message, fix)


def _suspend(facts: StartFacts) -> Finding | None:
    if facts.code != _core.CUDA_UNKNOWN or not facts.host.suspends:
        return None
    message = (
        "CUDA does not start, and this machine has been suspended, which can break nvidia_uvm."
    )
    fix = f"{RELOAD_UVM} The nvidia option NVreg_PreserveVideoMemoryAllocations=1 can prevent it."
    return _cause(facts, "cuda.suspend", message, on_host(facts, fix), suspends=facts.host.suspends)


def _undetermined(facts: StartFacts) -> Finding:
    if facts.code == _core.CUDA_NO_DEVICE:
        return _cause(facts, "cuda.no_device", "The NVIDIA driver finds no GPU.", KERNEL_LOG)
    message = f"CUDA does not start, for no cause that gpuprobe knows: {_failure(facts).message}."
    fix = f"{KERNEL_LOG} Attach the output of `gpuprobe doctor --json` to a bug report."
    return _cause(facts, "cuda.error", message, fix)


def start_holds(facts: StartFacts) -> Finding:
    uuids = list(facts.start.uuids)
    return finding(
        "cuda", "pass", f"CUDA starts, and has {plural(len(uuids), 'GPU')}.", uuids=uuids
    )


START_RULES = (_fabric, _mig, _address_space, _hmm, _lost, _silent, _suspend, _undetermined)
