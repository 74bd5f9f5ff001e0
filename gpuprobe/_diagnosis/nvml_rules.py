"""Why NVML lists no GPU."""

from __future__ import annotations

from gpuprobe._diagnosis import hardware_rules, node_rules
from gpuprobe._diagnosis.chain import first_fit, one_line
from gpuprobe._diagnosis.facts import Survey
from gpuprobe._diagnosis.library_rules import REBOOT

_NOTHING_THERE = (None, "library_not_found", "driver_not_loaded", "gpu_not_found")


def _without_library(survey: Survey) -> str:
    step = "It comes with the driver."
    if survey.host.platform == "jetson":
        step = "Older Jetsons have none: use `gpuprobe info` or tegrastats."
    elif survey.host.container:
        step = "A container gets it with `-e NVIDIA_DRIVER_CAPABILITIES=compute,utility`."
    return f"NVML's library, libnvidia-ml.so.1, was not found. {step}"


def no_status(survey: Survey, nvml_release: str | None) -> tuple[str, bool]:
    """The reason, and whether "no GPUs" is then the true answer and not a failure."""
    error = survey.nvml_error
    if error == "lib_rm_version_mismatch":
        library, module = nvml_release or "unknown", survey.host.module_version or "unknown"
        return (
            f"NVML's library (release {library}) and the kernel module (release {module}) differ. "
            f"{hardware_rules.on_host(survey, REBOOT)}"
        ), False
    if error in _NOTHING_THERE and not survey.has_hardware:
        if error == "library_not_found" and survey.start.library:
            return _without_library(survey), False
        return f"{hardware_rules.absence(survey)[0]}.", True
    if node_rules.slurm_withholds_gpus(survey):
        return "Slurm gave this job no GPUs. Ask for one with `--gres=gpu:1`.", True
    if not survey.start.uuids and (
        broken := first_fit((*hardware_rules.KERNEL_RULES, *node_rules.RULES), survey)
    ):
        return one_line(broken), False
    if error == "library_not_found":
        return _without_library(survey), False
    what = f"does not start ({error})" if error else "lists no GPU, although there is one"
    return f"NVML {what}. `gpuprobe doctor` looks for the cause.", False
