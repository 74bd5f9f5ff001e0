"""Combines what a framework's files say with what its import showed. The import counts for more."""

import sys
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe._base.report import Finding, finding, not_checked
from gpuprobe._binaries.targets import Targets
from gpuprobe._doctor.frameworks import file_rules, import_rules
from gpuprobe._doctor.frameworks.discovery import Framework
from gpuprobe._doctor.frameworks.loader_causes import clash_cause
from gpuprobe._doctor.frameworks.outcomes import ImportOutcome
from gpuprobe._doctor.frameworks.triton_release import triton_mismatch
from gpuprobe._doctor.frameworks.wheel_libraries import Wheels
from gpuprobe._doctor.survey_facts import Survey

FrameworkBuild = tuple[Framework, Targets | str | None]
"""A framework with its binary's targets, or with a message if the binary could not be read."""

# Other packages routinely install the CPU builds of these frameworks, so such a build is no mistake.
_OFTEN_CPU_ONLY = ("ONNX Runtime", "TensorFlow")
_IDS_OF_NO_GPU_SUPPORT = ("framework.cpu_only", "framework.too_new", "framework.no_gpu")
_FRAMEWORK_EVIDENCE = ("name", "version", "folder", "cuda", "binary")


def _with_import(
    survey: Survey,
    framework: Framework,
    outcome: ImportOutcome,
    file_findings: list[Finding],
    wheels: Wheels,
) -> list[Finding]:
    """Combine the findings from a framework's files with the outcome of its import."""
    failures = list(import_rules.failure_findings(survey, framework, outcome, wheels))
    warnings = [item for item in file_findings if item.verdict == "warn"]
    ran_on_gpu = outcome.errors.get("gpu") == []
    if ran_on_gpu and outcome.gpu:  # that overrules the files, but only for the GPU that was used
        warnings = [
            item
            for item in warnings
            if item.id == "framework.no_code"
            and (framework.compiles or item.device != outcome.gpu.index)
        ]
    elif warnings:  # the files name the cause better than the framework's own error does
        failures = [item for item in failures if item.id != "framework.no_gpu"]
    problems = [*failures, *warnings]
    has_failed = any(item.verdict == "fail" for item in failures)
    if outcome.unfinished or not problems or (ran_on_gpu and not has_failed):
        problems.insert(0, import_rules.progress_finding(survey, framework, outcome))
    tried = outcome.gpu.index if ran_on_gpu and outcome.gpu else None
    untried = [
        item for item in file_findings if item.unchecked and item.device not in (None, tried)
    ]
    return [*problems, *untried, *import_rules.untested_findings(framework, outcome)]


def _can_use_no_gpu(survey: Survey, framework: Framework, findings: list[Finding]) -> bool:
    gpus_without_code = sum(item.id == "framework.no_code" for item in findings)
    if gpus_without_code and not framework.compiles and gpus_without_code == len(survey.devices):
        return True
    return any(item.id in _IDS_OF_NO_GPU_SUPPORT or item.verdict == "fail" for item in findings)


def _with_final_verdict(item: Finding, build: FrameworkBuild, none_works: bool) -> Finding:
    """Make a lack of GPU support a failure only if no installed framework can use a GPU."""
    framework, targets = build
    is_routine = item.id == "framework.cpu_only" and framework.name in _OFTEN_CPU_ONLY
    if is_routine and not none_works:
        item = item._replace(id="framework", verdict="skip", fix=None)
    elif none_works and item.id in (*_IDS_OF_NO_GPU_SUPPORT, "framework.no_code"):
        item = item._replace(verdict="warn" if is_routine else "fail")
    facts = {key: getattr(framework, key) for key in _FRAMEWORK_EVIDENCE}
    facts |= {key: getattr(targets, key, None) for key in ("cubin", "ptx")}
    return item._replace(evidence={**facts, **item.evidence})


def _clash_findings(wheels: Wheels, earlier: list[Finding]) -> Iterator[Finding]:
    """Warn of packages that overwrite each other, unless an earlier finding blames them."""
    blamed = [item.evidence.get("packages") for item in earlier]
    for cause in (clash_cause(clash) for clash in wheels.clashes if clash.packages not in blamed):
        warning = finding("framework.overwritten", "warn", cause.message, fix=cause.fix)
        yield warning._replace(evidence=cause.evidence)
    for package in wheels.unread:
        message = f"Could not tell whether {package} was overwritten: its RECORD cannot be read."
        yield finding("framework", "skip", message, unchecked=f"the files of {package}")


def framework_findings(
    survey: Survey,
    builds: Sequence[FrameworkBuild],
    outcomes: Mapping[str | None, ImportOutcome],
    wheels: Wheels,
) -> list[Finding]:
    if not builds:
        names = "PyTorch, CuPy, JAX, TensorFlow or ONNX Runtime"
        message = f"This Python ({sys.executable}) has no {names}."
        return [finding("framework", "skip", message, python=sys.executable)]
    judged: list[tuple[FrameworkBuild, list[Finding]]] = []
    for build in builds:
        framework = build[0]
        findings = file_rules.judge_files(survey, *build) if survey.devices else []
        if outcome := outcomes.get(framework.name):
            findings = _with_import(survey, framework, outcome, findings, wheels)
        if not any(item.id == "framework.mismatch" for item in findings):
            findings += file_rules.companion_findings(survey, framework)
        findings = findings or [not_checked("framework", framework.name)]
        judged.append((build, [*findings, *triton_mismatch(framework)]))
    none_works = all(_can_use_no_gpu(survey, build[0], items) for build, items in judged)
    findings = [
        _with_final_verdict(item, build, none_works) for build, items in judged for item in items
    ]
    return [*findings, *_clash_findings(wheels, findings)]
