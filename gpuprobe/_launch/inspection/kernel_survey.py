"""Reads the kernels of some files, and plans the launch of each."""

from __future__ import annotations

from fnmatch import fnmatchcase

from gpuprobe._base.errors import ArgumentError, FormatError
from gpuprobe._binaries import Kernel, load_kernels, named_sources, short_name
from gpuprobe._devices import device_properties
from gpuprobe._launch.inspection.outcomes import Outcome, plan_all


def _matches(kernel: Kernel, pattern: str | None) -> bool:
    if pattern is None:
        return True
    names = (kernel.name, kernel.mangled_name or "")
    if any(pattern in name for name in names):
        return True
    is_glob = not set(pattern).isdisjoint("*?[")
    return is_glob and any(fnmatchcase(name, pattern) for name in (*names, short_name(kernel.name)))


def survey_files(
    files: list[str], devices: list[str], pattern: str | None, **launch: object
) -> dict[str, list[list[Outcome]]]:
    gpus = [device_properties(device) for device in devices]
    likely = gpus[0].arch if len({gpu.arch for gpu in gpus}) == 1 else None
    found, total = {}, 0
    for label, source in named_sources(files):
        # A glob such as *.o also takes in host code.
        kernels = load_kernels(source, label, likely_arch=lambda: likely, allow_none=len(files) > 1)
        total += len(kernels)
        if chosen := [kernel for kernel in kernels if _matches(kernel, pattern)]:
            found[label] = plan_all(chosen, gpus, **launch)
    if not total:
        raise FormatError(f"there is no kernel in {', '.join(files)}")
    if not found:
        raise ArgumentError(f"--kernel {pattern!r} matches none of the {total:,} kernels")
    return found
