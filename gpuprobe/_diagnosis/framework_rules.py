"""Rules for the installed frameworks: a driver that works does not mean that this build runs."""

from __future__ import annotations

from gpuprobe._base.report import Finding, finding, not_checked
from gpuprobe._machine.versions import driver_for
from gpuprobe._render.units import labelled, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpuprobe._binaries import Targets
    from gpuprobe._diagnosis.frameworks import Framework
    from gpuprobe._diagnosis.survey_facts import Survey
    from gpuprobe._machine.properties import DeviceProperties

    Build = tuple[Framework, Targets | str | None]
    """A framework with its binary's targets, or why they could not be read."""

_INSTALL = {
    "PyTorch": "Install a build for CUDA {0}: https://pytorch.org/get-started/locally/ has the command.",
    "CuPy": "Uninstall it, and run `pip install cupy-cuda{0}x`.",
    "JAX": "Run `pip install --upgrade 'jax[cuda{0}]'`.",
}
_OLDEST_FOR_CUDA_13 = (7, 5)


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _install(framework: Framework, survey: Survey) -> str:
    """Name a build that suits the driver and the GPUs. CUDA 13 has dropped some that its driver runs."""
    major = _major(survey.versions["cuda_driver"] or "12")
    if any(gpu.compute_capability < _OLDEST_FOR_CUDA_13 for gpu in survey.devices):
        major = min(major, 12)
    return _INSTALL[framework.name].format(major)


def _no_code(
    survey: Survey, framework: Framework, title: str, targets: Targets, gpu: DeviceProperties
) -> Finding:
    built = listed(*targets.cubin, *targets.ptx)
    message = f"{title} has no code for GPU {gpu.index} ({gpu.name}, {gpu.arch}): it has {built}."
    fix = f"Install a build that lists {gpu.arch}. `gpuprobe inspect --targets` reads one's binary."
    if targets.runs_on(gpu):  # so it is the driver that stands in the way
        message += f" Its code is too new for this driver (CUDA {survey.versions['cuda_driver']})."
        fix = f"Update the driver, or install a build that lists {gpu.arch}."
    elif gpu.compute_capability < _OLDEST_FOR_CUDA_13:
        fix = f"CUDA 13 has dropped this GPU, and so have some builds for CUDA 12. {fix}"
    if framework.compiles:
        message += " Only the kernels that it compiles on first use can run."
    return finding("framework.no_code", "warn", message, device=gpu.index, fix=fix)


def _judge(survey: Survey, framework: Framework, targets: Targets | str | None) -> list[Finding]:
    title = f"{framework.name} {framework.version or ''}".rstrip()
    driver = survey.versions["cuda_driver"]
    if not framework.has_cuda:
        message = f"{title} is a build without CUDA, and will never see an NVIDIA GPU."
        return [finding("framework.cpu_only", "warn", message, fix=_install(framework, survey))]
    # Within a major version, a newer runtime works on an older driver.
    if framework.cuda and driver and _major(framework.cuda) > _major(driver):
        message = f"{title} is built with CUDA {framework.cuda}, and the driver only has {driver}."
        fix = f"{_install(framework, survey)} Or install {driver_for(framework.cuda)}."
        return [finding("framework.too_new", "warn", message, fix=fix)]
    title += labelled(" (CUDA {})", framework.cuda) or ""
    if targets is None or isinstance(targets, str) or not (targets.cubin or targets.ptx):
        why = targets if isinstance(targets, str) else "no library of kernels was found"
        return [finding("framework", "skip", f"Not checked: the targets of {title}: {why}.")]
    verdicts = [(gpu, targets.verdict(gpu, cuda_driver=driver)) for gpu in survey.devices]
    found = [
        _no_code(survey, framework, title, targets, gpu)
        for gpu, v in verdicts
        if v.verdict == "fail"
    ]
    found = found or [
        finding(
            "framework",
            "skip",
            f"Could not tell whether {title} runs on GPU {gpu.index}: {v.message}.",
            device=gpu.index,
        )
        for gpu, v in verdicts
        if v.verdict == "warn"
    ]
    archs = listed(*dict.fromkeys(gpu.arch for gpu in survey.devices))
    return found or [finding("framework", "pass", f"{title} fits the driver, and runs on {archs}.")]


def _is_useless(survey: Survey, framework: Framework, found: list[Finding]) -> bool:
    if found[0].id == "framework.no_code":
        return not framework.compiles and len(found) == len(survey.devices)
    return found[0].verdict == "warn"


def _evidence(framework: Framework, targets: Targets | str | None) -> dict[str, object]:
    known = None if isinstance(targets, str) else targets
    return {
        **{key: getattr(framework, key) for key in ("name", "version", "folder", "cuda", "binary")},
        "cubin": known and known.cubin,
        "ptx": known and known.ptx,
    }


def framework_findings(survey: Survey, builds: Sequence[Build], python: str) -> list[Finding]:
    """Judge each installed framework.

    A fault fails only if no framework can use a GPU: one may be a mere dependency of another.
    """
    if not builds:
        message = f"This Python ({python}) has no PyTorch, CuPy or JAX."
        return [finding("framework", "skip", message, python=python)]
    if not survey.devices:
        return [not_checked("framework", listed(*dict.fromkeys(f.name for f, _ in builds)) or "")]
    judged = [(build, _judge(survey, *build)) for build in builds]
    none_works = all(_is_useless(survey, build[0], found) for build, found in judged)
    return [
        item._replace(verdict="fail" if none_works else item.verdict, evidence=_evidence(*build))
        for build, found in judged
        for item in found
    ]
