"""Judges whether an extension has code for the GPUs. judge_package() judges its libraries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpuprobe._base.errors import Error
from gpuprobe._base.grouping import grouped
from gpuprobe._base.jobs import Emit
from gpuprobe._base.report import Finding, finding
from gpuprobe._binaries.builds import Version
from gpuprobe._binaries.coverage import judge, judge_package
from gpuprobe._binaries.target_reader import binary_targets
from gpuprobe._binaries.targets import Targets, gpu_and_driver
from gpuprobe._doctor.extensions.extension import Extension, Library, alternatives, file_names
from gpuprobe._doctor.extensions.fixes import rebuild_fix
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._render.units import listed

CodeFacts = Mapping[str, Mapping[str, Any]]
"""What read_code() emitted, by the library's path."""


def read_code(emit: Emit, paths: list[str]) -> None:
    """Emit each library's targets and parts, or why it cannot be read. Runs in a child process."""
    for path in paths:
        try:
            read = binary_targets(path)
        except (OSError, Error) as error:
            emit({"path": path, "targets": [], "parts": [], "error": str(error)})
        else:
            parts = read._libraries.get("", ())
            emit({"path": path, "targets": [*read.cubin, *read.ptx], "parts": parts, "error": None})


class _Verdicts:
    """The verdict on each of an extension's libraries, for one GPU and its driver."""

    def __init__(
        self,
        libraries: list[Library],
        facts: CodeFacts,
        gpu: DeviceProperties,
        driver: Version | None,
    ) -> None:
        self.facts, self.gpu = facts, gpu
        sent = {library.path: facts[library.path]["parts"] for library in libraries}
        self._parts = Targets._from_json(sent)._libraries
        self._judged = judge_package(self._parts, gpu, driver)

    def of(self, library: Library) -> Finding:
        error = self.facts[library.path]["error"]
        return finding("targets", "warn", error) if error else self._judged[library.path]

    def state(self, library: Library) -> str:
        """Settle a library that is kept for other GPUs: a package that knows this one will not call it."""
        judged = self.of(library)
        if "knows_gpu" in judged.evidence:
            return "skip" if judged.evidence["knows_gpu"] else "fail"
        return judged.verdict

    def needs_newer_driver(self, library: Library) -> bool:
        return judge(self._parts[library.path], self.gpu, None).verdict != "fail"


def _no_code(
    extension: Extension, lacking: list[Library], is_whole: bool, verdicts: _Verdicts
) -> Finding:
    facts, gpu = verdicts.facts, verdicts.gpu
    first = facts[lacking[0].path]
    message = f"{extension.title()} has no code for GPU {gpu.index} ({gpu.name}, {gpu.arch})"
    message += f" in {file_names(lacking)}"
    if verdicts.needs_newer_driver(lacking[0]):
        message += f" that this driver can load: {verdicts.of(lacking[0]).message}."
        fix = f"Update the driver, or install a build of {extension.name} for an older CUDA."
    else:
        message += f": {'the first' if lacking[1:] else 'it'} has {listed(*first['targets'])}."
        capability = "{}.{}".format(*gpu.compute_capability)
        variables = f"TORCH_CUDA_ARCH_LIST={capability}" if extension.framework == "PyTorch" else ""
        fix = rebuild_fix(extension, variables, instead_of=f"that lists {gpu.arch}")
    return finding(
        "extension.no_code",
        # A package that is no extension of a framework usually works on the CPU as well.
        "fail" if is_whole and extension.framework else "warn",
        message,
        device=gpu.index,
        fix=fix,
        targets={library.path: facts[library.path]["targets"] for library in lacking},
    )


def _judge_for_gpu(
    extension: Extension, libraries: list[Library], verdicts: _Verdicts
) -> Iterator[Finding]:
    lacking: list[Library] = []
    unsure: list[Library] = []
    gpu, has_working = verdicts.gpu, False
    for group in alternatives(libraries):
        by_verdict = grouped(group, verdicts.state)
        if "pass" in by_verdict:
            has_working = True
        elif "warn" in by_verdict:
            unsure += by_verdict["warn"]
        else:
            lacking += by_verdict.get("fail", ())
    if lacking:
        yield _no_code(extension, lacking, not has_working and not unsure, verdicts)
    elif unsure:
        message = (
            f"Could not tell whether {unsure[0].name} of {extension.title()} runs on GPU "
            f"{gpu.index}: {verdicts.of(unsure[0]).message}."
        )
        unchecked = f"the GPU code of {extension.name}"
        yield finding("extension", "skip", message, device=gpu.index, unchecked=unchecked)


def judge_code(
    extension: Extension,
    unused: Sequence[Library],
    facts: CodeFacts,
    gpus: Sequence[DeviceProperties],
    cuda_driver: str | None,
) -> list[Finding]:
    """Judge the libraries that are not `unused`. `gpus` has one GPU of each architecture."""
    libraries = [lib for lib in extension.libraries if lib.has_gpu_code and lib not in unused]
    if gpus and any(library.path not in facts for library in libraries):
        message = f"The GPU code of {extension.title()} was not read to the end."
        return [
            finding("extension", "skip", message, unchecked=f"the GPU code of {extension.name}")
        ]
    judged = (_Verdicts(libraries, facts, *gpu_and_driver(gpu, cuda_driver)) for gpu in gpus)
    findings = [item for each in judged for item in _judge_for_gpu(extension, libraries, each)]
    if sum(item.verdict == "fail" for item in findings) < len(gpus):  # another GPU can run it
        return [
            item._replace(verdict="warn") if item.verdict == "fail" else item for item in findings
        ]
    return findings
