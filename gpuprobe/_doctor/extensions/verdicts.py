"""Combines what the extensions' files say with the attempts to load them."""

import os
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe._base.report import Finding, finding, not_checked
from gpuprobe._doctor.extensions.attempts import Attempts
from gpuprobe._doctor.extensions.extension import Extension, Library, file_names
from gpuprobe._doctor.extensions.fixes import rebuild_fix, upgrade_fix
from gpuprobe._doctor.extensions.gpu_code import CodeFacts, judge_code
from gpuprobe._doctor.extensions.load_causes import Setting
from gpuprobe._doctor.extensions.load_rules import judge_loading, not_loaded
from gpuprobe._doctor.extensions.processes import Inventory, host_framework, one_gpu_of_each_kind
from gpuprobe._doctor.frameworks.discovery import Framework
from gpuprobe._doctor.frameworks.exercises import PACKAGES
from gpuprobe._doctor.frameworks.installer import install_command
from gpuprobe._doctor.frameworks.outcomes import ImportOutcome
from gpuprobe._doctor.frameworks.wheel_libraries import Wheels
from gpuprobe._doctor.survey_facts import Survey
from gpuprobe._render.units import listed, plural


def _absent_choice_finding(extension: Extension, torch: Framework | None) -> Finding:
    if override := os.environ.get("BNB_CUDA_VERSION"):
        why, fix = f"BNB_CUDA_VERSION is {override!r}", "Run `unset BNB_CUDA_VERSION`."
    else:
        why = f"PyTorch is built for CUDA {torch and torch.cuda}"
        fix = upgrade_fix(extension)
    message = (
        f"{extension.title()} will look for {extension.absent_choice}, since {why}, and it has no "
        "such library."
    )
    return finding(
        "extension.load_failed", "fail", message, fix=fix, missing=extension.absent_choice
    )


def _cpu_build_finding(extension: Extension) -> Finding:
    message = f"{extension.title()} is a build without CUDA, and will never use an NVIDIA GPU."
    variables = "FORCE_CUDA=1" if extension.framework else "CMAKE_ARGS=-DGGML_CUDA=on"
    fix = rebuild_fix(extension, variables, instead_of="for CUDA")
    return finding("extension.cpu_only", "warn", message, fix=fix)


def _incomplete_finding(package: str, files: list[str]) -> Finding:
    message = (
        f"{package} has lost {plural(len(files), 'file')} of its libraries, such as {files[0]}. That "
        "happens when another package that wrote the same files is uninstalled or upgraded."
    )
    fix = f"Run `{install_command(['--force-reinstall', '--no-deps', package])}`."
    name, _, version = package.partition("==")
    facts = {"name": name, "version": version, "files": files}
    return finding("extension.incomplete", "warn", message, fix=fix)._replace(evidence=facts)


def _loading_findings(
    extension: Extension, host: Framework | None, outcome: ImportOutcome | None, wheels: Wheels
) -> tuple[list[Finding], list[Library], str]:
    """Return the findings, the libraries that the package does without, and words for a success."""
    if not outcome:
        return [not_loaded(extension, "no process could be started")], [], ""
    events = [event for event in outcome.side_events if event.get("extension") == extension.name]
    if not any("done" in event for event in events):
        is_imported = not host or outcome.errors.get(PACKAGES[host.name]) == []
        why = (
            "the attempt was cut short" if is_imported else f"{extension.framework} did not import"
        )
        return [not_loaded(extension, why)], [], ""
    attempts = Attempts(extension, events)
    setting = Setting(host, outcome.side_events[0]["torch_has_cxx11_abi"], wheels, outcome.trace)
    findings, optional = judge_loading(attempts, setting)
    words = f"loads after {host.name}" if host else "loads"
    if not attempts.loaded:
        words = "does not use a GPU here"
    return findings, optional, words


def _pass_finding(
    extension: Extension, loading: str | None, optional: list[Library], archs: str | None
) -> Finding:
    """`loading` is None if loading was not asked for, and `archs` if no GPU code was judged."""
    code = archs and f"has code for {archs}"
    if loading is None:
        message = f"{extension.title()} {code or 'was found'}. It was not loaded."
    else:
        message = f"{extension.title()} {' and '.join(filter(None, (loading, code)))}."
    if optional:
        message += f" It does without {file_names(optional)}, which cannot be loaded."
    return finding("extension", "pass", message, optional=[library.path for library in optional])


def _judge_extension(
    extension: Extension,
    survey: Survey,
    host: Framework | None,
    outcomes: Mapping[str | None, ImportOutcome] | None,
    code: CodeFacts,
    wheels: Wheels,
) -> list[Finding]:
    if extension.absent_choice:
        return [_absent_choice_finding(extension, host)]
    findings: list[Finding] = []
    optional: list[Library] = []
    loading = None
    if outcomes is not None and extension.libraries:
        outcome = outcomes.get(host and host.name)
        if outcome and outcome.errors.get(extension.name):
            return []  # this is torchvision or torchaudio, and PyTorch's findings have the failure
        findings, optional, loading = _loading_findings(extension, host, outcome, wheels)
    if any(item.verdict == "fail" for item in findings):
        return findings  # it must be replaced anyway
    if extension.is_cpu_build and survey.has_hardware:
        return [*findings, _cpu_build_finding(extension)]
    gpus = one_gpu_of_each_kind(survey)
    code_findings = judge_code(extension, optional, code, gpus, survey.versions["cuda_driver"])
    if findings or code_findings or not extension.libraries:
        return [*findings, *code_findings]
    used = (library for library in extension.libraries if library not in optional)
    has_code = any(code.get(lib.path, {}).get("targets") for lib in used)
    archs = listed(*(gpu.arch for gpu in gpus)) if has_code else None
    return [_pass_finding(extension, loading, optional, archs)]


def _unexamined(inventory: Inventory, survey: Survey) -> Iterator[Finding]:
    for name, reason in inventory.unread.items():
        message = f"Could not tell whether {name} is whole and uses a GPU: {reason}."
        yield finding("extension", "skip", message, unchecked=f"the files of {name}")
    libraries = (library for extension in inventory.extensions for library in extension.libraries)
    if not survey.devices and any(library.has_gpu_code for library in libraries):
        yield not_checked("extension", "the GPU code of the extensions")
    if inventory.parts_of_cuda and survey.devices:
        message = (
            "NVIDIA's own libraries, such as cuFFT, were tried only as far as other packages used "
            "them. `gpuprobe inspect --targets` reads their GPU code."
        )
        unchecked = "the GPU code of NVIDIA's libraries"
        yield finding(
            "extension", "skip", message, unchecked=unchecked, packages=inventory.parts_of_cuda
        )
    if inventory.unfinished and not survey.obstacle:
        message = f"The search for extensions may have missed some: {inventory.unfinished}."
        yield finding("extension", "skip", message, unchecked="further extensions")


def extension_findings(
    survey: Survey,
    inventory: Inventory,
    frameworks: Sequence[Framework],
    outcomes: Mapping[str | None, ImportOutcome] | None,
    code: CodeFacts,
    wheels: Wheels,
) -> list[Finding]:
    """Judge every extension. `outcomes` is None if nothing was to be imported."""
    findings = [_incomplete_finding(*row) for row in inventory.incomplete.items()]
    for extension in sorted(inventory.extensions, key=lambda extension: extension.name.lower()):
        host = host_framework(extension, frameworks)
        facts = {
            "name": extension.name,
            "version": extension.version,
            "built_for_torch": extension.built_for_torch,
            "libraries": [library.path for library in extension.libraries],
        }
        for item in _judge_extension(extension, survey, host, outcomes, code, wheels):
            findings.append(item._replace(evidence={**facts, **item.evidence}))
    return [*findings, *_unexamined(inventory, survey)]
