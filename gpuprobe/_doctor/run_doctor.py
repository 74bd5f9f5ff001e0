"""Says why CUDA does not work."""

from __future__ import annotations

import os

from gpuprobe._base.deadline import Deadline
from gpuprobe._base.report import Finding, Report, finding, not_checked
from gpuprobe._cuda_start.chain import check_links
from gpuprobe._doctor import health_rules
from gpuprobe._doctor.gather import survey
from gpuprobe._doctor.host_rules import host_findings
from gpuprobe._doctor.kernel_log import read_saved
from gpuprobe._doctor.log_rules import kernel_log_findings
from gpuprobe._doctor.probe_rules import lock_findings, probe_finding
from gpuprobe._doctor.survey_facts import Survey
from gpuprobe._readings.refusal import BUSY_IDS
from gpuprobe._render.units import labelled, listed

_PLATFORMS = {"linux": "Linux", "wsl1": "WSL 1", "wsl2": "WSL2", "jetson": "Jetson Linux"}


def _system_finding(machine: Survey) -> Finding:
    host, versions = machine.host, machine.versions
    message = listed(
        f"{_PLATFORMS[host.platform]} {host.kernel or ''}".rstrip(),
        labelled("in a container ({})", host.container),
        labelled("gpuprobe {}", versions["gpuprobe"]),
        labelled("built with CUDA {}", versions["cuda_runtime"]),
    )
    # A limit on open files keeps CUDA itself from working. Any other obstacle stops only gpuprobe.
    is_our_limit = machine.obstacle not in (None, host.descriptor_shortage)
    return finding(
        "system",
        "fail" if machine.obstacle else "pass",
        f"The GPUs could not be tested: {machine.obstacle}." if machine.obstacle else f"{message}.",
        unchecked="the GPUs" if is_our_limit else None,
        required=is_our_limit,
        platform=host.platform,
        kernel=host.kernel,
        container=host.container,
        versions=versions,
        environment=host.environment,
    )


def _gpu_findings(machine: Survey) -> list[Finding]:
    tried = [
        item
        for probe in machine.probes or machine.alone
        for item in (
            probe_finding(machine, probe),
            *lock_findings(probe),
            *health_rules.health(machine, probe),
        )
    ]
    if machine.start.failure:
        return tried or [not_checked("gpu", "the GPUs")]
    return [health_rules.nvml_finding(machine), *tried, *health_rules.unseen_cards(machine)]


def machine_findings(machine: Survey) -> list[Finding]:
    """Judge the driver and the GPUs. A GPU that is merely busy is a warning."""
    if machine.obstacle:
        return [_system_finding(machine), not_checked("gpu", "the GPUs")]
    return [_system_finding(machine), *check_links(machine), *_gpu_findings(machine)]


def log_findings(machine: Survey) -> list[Finding]:
    return kernel_log_findings(machine, machine.log) if machine.log and not machine.obstacle else []


def diagnose(machine: Survey) -> Report:
    findings = [*machine_findings(machine), *host_findings(machine), *log_findings(machine)]
    return Report(title="Doctor", findings=findings, _folds_passes=True)


def _only_the_log(machine: Survey) -> Report:
    """Judge a saved log on a machine with no GPU. The missing GPU is then no failure."""
    assert machine.log
    message = "This machine has no NVIDIA GPU, so only the log was judged."
    findings = [finding("hardware", "skip", message), *kernel_log_findings(machine, machine.log)]
    return Report(title="Doctor", findings=findings, _folds_passes=True)


def doctor(
    *,
    timeout: float = 60,
    imports: bool = True,
    kernel_log: str | os.PathLike[str] | None = None,
) -> Report:
    """Follow the chain from the hardware to the installed frameworks, and name what is broken.

    Each framework is imported and runs a few small operations on a GPU, and each package with GPU
    code is loaded, unless `imports` is false. Xids are read from the kernel, or from the saved
    `kernel_log`. The work runs in child processes, which get `timeout` seconds together. This process
    is left as it was found. A broken machine gives a report that is not `ok`, and no exception.
    """
    from gpuprobe._doctor.packages import PackageExamination  # check and snapshot do without it

    deadline = Deadline(timeout)
    if not isinstance(kernel_log, (str, os.PathLike, type(None))):
        raise TypeError(f"kernel_log must be a path, not {type(kernel_log).__name__}")
    saved = None if kernel_log is None else read_saved(os.fsdecode(kernel_log))
    with PackageExamination(deadline, imports) as packages:
        machine = survey(timeout, beside=packages.start())
        machine = machine._replace(log=saved or machine.log)
        if saved and not machine.has_hardware and not machine.obstacle:
            return _only_the_log(machine)
        of_packages = packages.finish(machine)
    report = diagnose(machine)
    findings = list(report.findings)
    # If no GPU works, busy GPUs are why CUDA fails for the user.
    if not any(probe.state == "working" for probe in machine.probes):
        findings = [
            f._replace(verdict="fail", unchecked=None) if f.id in BUSY_IDS else f for f in findings
        ]
    return report._replace(findings=(*findings, *of_packages))
