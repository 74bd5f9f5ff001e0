"""Rules for a CUDA that fails although no earlier link is broken. The last rule always applies."""

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._cuda_start.fixes import MPS, MPS_ERRORS, RELOAD_UVM, mig_fix, on_host
from gpuprobe._cuda_start.start_facts import Failure, StartFacts
from gpuprobe._host.host import INFINIBAND_MODULES
from gpuprobe._readings.card_faults import KERNEL_LOG, RESEAT, reset_fix
from gpuprobe._render.units import plural, size


def _cause(facts: StartFacts, id: str, message: str, fix: str, **evidence: object) -> Finding:
    if facts.working_alone:
        import shlex

        mask = shlex.quote(",".join(facts.working_alone))
        fix = f"Meanwhile `export CUDA_VISIBLE_DEVICES={mask}` keeps to the GPUs that work. {fix}"
    failure = _failure(facts)
    evidence = {"code": failure.code, "error": failure.message, **evidence}
    return finding(id, "fail", message, fix=fix)._replace(evidence=evidence)


def _failure(facts: StartFacts) -> Failure:
    assert facts.start.failure
    return facts.start.failure


def _fabric(facts: StartFacts) -> Finding | None:
    host = facts.host
    states = [gpu.fabric_state for gpu in facts.status.gpus if gpu.fabric_state]
    has_nvswitch = host.nvswitch or states or host.fabric_manager
    if facts.code != _core.CUDA_SYSTEM_NOT_READY or not has_nvswitch:
        return None
    release = host.module_version or facts.status.driver or "of the driver"
    message = "The GPUs are joined by NVSwitch, and Fabric Manager has not set it up."
    start = "`sudo systemctl enable --now nvidia-fabricmanager`"
    fix = f"Install Fabric Manager in exactly the release {release}, and run {start}."
    unloaded = [name for name in INFINIBAND_MODULES if name not in host.infiniband_modules]
    # Up to Hopper the switches are on the PCI bus. From Blackwell on they are behind a network card.
    if host.fabric_manager and unloaded and not host.nvswitch:
        message += f" It is installed, but needs the kernel's {' and '.join(unloaded)}, not loaded."
        fix = f"Run `sudo modprobe -a {' '.join(unloaded)}`, and then {start}."
    elif host.fabric_manager:
        message += " It is installed."
        fix = f"Run {start}. If it fails, `nv-fabricmanager --version` must say {release}."
    return _cause(facts, "cuda.fabric", message, on_host(facts, fix), fabric_states=states)


def sandbox_rule(facts: StartFacts) -> Finding | None:
    if facts.code != _core.CUDA_OPERATING_SYSTEM or not (sandbox := facts.host.sandbox):
        return None
    message = f"The system refused a call of CUDA's, and this process is confined by {sandbox}."
    fix = (
        "Try outside the sandbox. Inside, CUDA must be allowed Unix sockets, ioctl and writing on "
        "/dev/nvidia*, and writing to /proc/self/task."
    )
    return _cause(facts, "cuda.sandbox", message, fix, sandbox=sandbox)


def _mps(facts: StartFacts) -> Finding | None:
    if not (problem := MPS_ERRORS.get(facts.code or 0)):
        return None
    if facts.code == _core.CUDA_MPS_MAX_CLIENTS_REACHED:
        return _cause(
            facts, "gpu.taken", f"The GPUs are busy: {problem}.", "Wait for a client to end."
        )
    return _cause(facts, "cuda.mps", f"CUDA does not start: {problem}.", MPS)


def _needs_reset(facts: StartFacts) -> Finding | None:
    if not (card := next((gpu for gpu in facts.status.gpus if gpu._needs_recovery()), None)):
        return None
    message = (
        f"CUDA does not start, and nvidia-smi's GPU {card.nvml_index} needs a reset or reboot."
    )
    fix, action = on_host(facts, reset_fix(card)), card.recovery_action
    return _cause(facts, "gpu.needs_reset", message, fix, uuid=card.uuid, recovery_action=action)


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


def _lost_gpu(facts: StartFacts) -> Finding | None:
    if not (dead := [gpu for gpu in facts.status.gpus if gpu._is_dead()]):
        return None
    named = ", ".join(f"{gpu.nvml_index} ({gpu.error})" for gpu in dead)
    message = f"CUDA does not start, and the driver cannot reach nvidia-smi's GPU {named}."
    fix = RESEAT if any(gpu._is_lost() for gpu in dead) else reset_fix(dead[0])
    return _cause(facts, "cuda.lost", message, fix, nvml_indices=[g.nvml_index for g in dead])


def _hung_or_crashed(facts: StartFacts) -> Finding | None:
    failure = _failure(facts)
    if failure.kind == "cuda":
        return None
    message = f"CUDA does not start: {failure.message}."
    if failure.kind == "hung":
        fix = f"Try a longer timeout. If it still hangs, reboot. {KERNEL_LOG}"
        return _cause(facts, "cuda.hung", message, fix)
    fix = f"Look at LD_PRELOAD and LD_LIBRARY_PATH, or reinstall the driver. {KERNEL_LOG}"
    return _cause(facts, "cuda.crashed", message, fix)


def _after_suspend(facts: StartFacts) -> Finding | None:
    if facts.code != _core.CUDA_UNKNOWN or not facts.host.suspends:
        return None
    message = (
        "CUDA does not start, and this machine has been suspended, which can break nvidia_uvm."
    )
    fix = f"{RELOAD_UVM} The nvidia option NVreg_PreserveVideoMemoryAllocations=1 can prevent it."
    return _cause(facts, "cuda.suspend", message, on_host(facts, fix), suspends=facts.host.suspends)


def _unknown_cause(facts: StartFacts) -> Finding:
    if facts.code == _core.CUDA_NO_DEVICE:
        return _cause(facts, "cuda.no_device", "The NVIDIA driver finds no GPU.", KERNEL_LOG)
    message = f"CUDA does not start, for no cause that gpuprobe knows: {_failure(facts).message}."
    fix = f"{KERNEL_LOG} Attach the output of `gpuprobe doctor --json` to a bug report."
    return _cause(facts, "cuda.error", message, fix)


def describe_started_cuda(facts: StartFacts) -> Finding:
    uuids = list(facts.start.uuids)
    return finding(
        "cuda", "pass", f"CUDA starts, and has {plural(len(uuids), 'GPU')}.", uuids=uuids
    )


START_RULES = (
    _fabric,
    sandbox_rule,
    _mps,
    _mig,
    _address_space,
    _hmm,
    _lost_gpu,
    _needs_reset,
    _hung_or_crashed,
    _after_suspend,
    _unknown_cause,
)
