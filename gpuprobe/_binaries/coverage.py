"""Judges whether a GPU and its driver can run the code of a library, or of a package's libraries."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from gpuprobe import _core
from gpuprobe._base.grouping import grouped
from gpuprobe._base.report import Finding, finding
from gpuprobe._binaries.builds import (
    NO_VERSION,
    Build,
    Part,
    Version,
    as_ptx,
    capability_of,
    kind_of,
    sorted_targets,
)
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._render.units import listed

_TARGETS_SHOWN = 6
_DRIVER_FOR_BUNDLES = (13, 5)  # nvcc 13.5 writes them; whether older drivers read them is unknown
# A GPU must have over this share of the kernels that any other GPU has. The share depends on what
# the kernels that it lacks were built for.
_SHARE_IF_OLDER = 0.75  # for older GPUs, so they could have been built for this one
_SHARE_IF_NEWER = 0.5  # only for newer GPUs, whose features they may need
_SHARE_IF_SPECIALISED = 0.1  # for GPUs that the library evidently tells apart
_judgement = partial(finding, "targets")


def _version(version: Version) -> str:
    return "{}.{}".format(*version)


def _targets_of(parts: Iterable[Part]) -> set[str]:
    return {build.target for part in parts for build in part.builds}


def _target_list(parts: Sequence[Part]) -> str | None:
    targets = sorted_targets(_targets_of(parts))
    return listed(*targets[:_TARGETS_SHOWN], "others" if targets[_TARGETS_SHOWN:] else None)


def _kernels(parts: Iterable[Part]) -> int:
    return sum(part.kernels for part in parts)


def _out_of(some: Sequence[Part], parts: Sequence[Part]) -> str:
    """Return a text such as "2 of its 22 kernels". An estimate keeps two digits."""
    counts = [_kernels(some), _kernels(parts)]
    if not any(part.is_estimate for part in parts):
        return "{:,} of its {:,} kernels".format(*counts)
    return "about {:,} of its {:,} kernels".format(*(round(n, 2 - len(str(n))) for n in counts))


def _unsupported_by_driver(gpu: DeviceProperties, driver: Version) -> Finding | None:
    first, last = _core.driver_range(gpu.compute_capability)
    ours = f"and this one is for {_version(driver)}"
    if driver < first:
        message = f"{gpu.arch} needs a driver for CUDA {_version(first)} or later, {ours}"
        return _judgement("fail", message, fix="update the driver")
    # CUDA lists a GPU of this machine, so its driver has not dropped it.
    if NO_VERSION < last < driver and gpu.index is None:
        message = f"the last driver that supports {gpu.arch} is for CUDA {_version(last)}, {ours}"
        return _judgement("fail", message, fix="use that driver")
    return None


def _explain_no(builds: list[Build], gpu: DeviceProperties, driver: Version | None) -> Finding:
    fitting = [build for build in builds if build.loads_on(gpu.compute_capability)]
    if fitting and driver:
        oldest = min(fitting, key=lambda build: build.oldest_driver)
        message = (
            f"{oldest.describe()} needs a driver for CUDA {_version(oldest.oldest_driver)}, and "
            f"this one is for {_version(driver)}"
        )
        return _judgement("fail", message, fix="update the driver")
    flag = f"-gencode arch=compute_{gpu.arch.removeprefix('sm_')},code={gpu.arch}"
    return _judgement("fail", f"no cubin or PTX fits {gpu.arch}", fix=f"build with {flag}")


def _preference(capability: Version, build: Build) -> tuple[bool, int, Version]:
    """Rank a build as the driver does: a cubin before PTX, and then the nearest architecture."""
    return build.is_cubin, _core.target_rank(as_ptx(build.target), capability), build.oldest_driver


def _how_it_runs(loadable: list[Build], capability: Version, driver: Version | None) -> str:
    build = max(loadable, key=partial(_preference, capability))
    code = build.describe()
    how = f"{code} runs" if build.is_cubin else f"the driver compiles {code} on first use"
    for_format = _DRIVER_FOR_BUNDLES if build.is_bundled else NO_VERSION
    needed = max(build.oldest_driver, for_format, _core.driver_range(capability)[0])
    if driver is None and needed > NO_VERSION:
        how += f", given a driver for CUDA {_version(needed)} or later"
    return how


def _share_needed(lacking: Part, capability: Version, is_tuned: bool) -> float:
    if lacking.is_specialised():
        return _SHARE_IF_SPECIALISED
    if any(NO_VERSION < capability_of(build.target) <= capability for build in lacking.builds):
        return _SHARE_IF_OLDER
    return _SHARE_IF_SPECIALISED if is_tuned else _SHARE_IF_NEWER


def _is_built_for(part: Part, capability: Version) -> bool:
    return any(capability_of(build.target) == capability for build in part.builds)


def _is_one_cubin(part: Part) -> bool:
    return len(part.builds) == 1 and part.builds[0].is_cubin


def _lacks_too_much(runnable: list[Part], missing: list[Part], capability: Version) -> bool:
    """Say whether some other GPU has far more of the library's kernels than this one.

    Counts are compared, and not names: a tuned library gives each GPU kernels of its own, under
    other names, and those make up for the ones that it lacks.
    """
    ours = _kernels(runnable)
    for other_gpu in set(map(capability_of, _targets_of(missing))):
        # Leave out the other GPU's second choices: sm_89 can load the kernels that are tuned for
        # sm_80 and for sm_86, but uses its own.
        common = (p for p in runnable if _is_built_for(p, other_gpu) or not _is_one_cubin(p))
        in_common = _kernels(part for part in common if part.loads_on(other_gpu))
        # Mostly common kernels, and a good number of our own: as cuBLAS has for each generation.
        is_tuned = ours / 10 <= ours - in_common <= in_common
        lacking = [
            (_share_needed(part, capability, is_tuned), part.kernels)
            for part in missing
            if _is_built_for(part, other_gpu)
        ]
        for share in {share for share, _ in lacking}:
            theirs = in_common + sum(kernels for needed, kernels in lacking if needed >= share)
            if ours <= share * theirs:
                return True
    return False


def _judge_parts(
    parts: list[Part], capability: Version, driver: Version | None, how: str
) -> Finding:
    """Judge a library that has some code for the GPU, by how many of its kernels have."""
    by_loading = grouped(parts, lambda part: part.loads_on(capability, driver))
    runnable, missing = by_loading[True], by_loading.get(False)
    if not missing:
        return _judgement("pass", how)
    others = _target_list(missing)
    if _lacks_too_much(runnable, missing, capability):
        message = (
            f"only {_out_of(runnable, parts)} have code that runs here ({how}). The others, built "
            f"for {others}, fail if they are called"
        )
        return _judgement("warn", message, fix="`gpuprobe inspect --device` lists them")
    return _judgement("pass", f"{how}; {_out_of(missing, parts)} are built only for {others}")


def _judge_loadable(
    parts: list[Part], loadable: list[Build], gpu: DeviceProperties, driver: Version | None
) -> Finding:
    """Judge a library of which the driver would try to load the builds `loadable`."""
    capability = gpu.compute_capability
    if problem := next((build.problem for build in loadable if build.problem), None):
        return _judgement("warn", f"code for {gpu.arch} is listed, but was not read: {problem}")
    if not (sure := [b for b in loadable if _core.surely_runs(as_ptx(b.target), capability)]):
        code = loadable[-1].describe()
        message = f"NVIDIA does not promise that {code} runs on {gpu.arch}: some do"
        return _judgement("warn", message, fix=f"build it for {gpu.arch}, or with PTX")
    if driver and driver < _DRIVER_FOR_BUNDLES and any(build.is_bundled for build in sure):
        message = (
            "it was packed by `nvcc --concat`, and it is not known whether a driver for CUDA "
            f"{_version(driver)} reads that"
        )
        fix = f"use a driver for CUDA {_version(_DRIVER_FOR_BUNDLES)}"
        return _judgement("warn", message, fix=fix)
    return _judge_parts(parts, capability, driver, _how_it_runs(sure, capability, driver))


def judge(parts: Sequence[Part], gpu: DeviceProperties, driver: Version | None) -> Finding:
    """Judge one library. If `driver` is None, the message says which driver the library needs."""
    capability = gpu.compute_capability
    if not (builds := [build for part in parts for build in part.builds]):
        return _judgement("skip", "it holds no GPU kernel, unless it compiles some at run time")
    if driver and (unsupported := _unsupported_by_driver(gpu, driver)):
        return unsupported
    if unknown := next((build for build in builds if kind_of(build.target) is None), None):
        return _judgement("warn", f"{unknown.problem}", fix="update gpuprobe")
    linked = [part for part in parts if any(kind_of(b.target) != "LTO IR" for b in part.builds)]
    if not linked:
        message = "it holds only LTO IR, so the link decides"
        return _judgement("warn", message, fix="give the linked file")
    if not (loadable := [build for build in builds if build.loads_on(capability, driver)]):
        return _explain_no(builds, gpu, driver)
    verdict = _judge_loadable(linked, loadable, gpu, driver)
    if len(linked) < len(parts):
        message = f"{verdict.message}; its LTO IR was not judged"
        return verdict._replace(message=message, unchecked="the LTO IR")
    return verdict


def _is_for_other_gpus(
    parts: Sequence[Part], working: list[Sequence[Part]], capability: Version
) -> bool:
    """Say whether a package seems to keep the library `parts` for other GPUs than this one.

    `working` are its libraries that run here. The library must be specialised, or else one of those
    must be its counterpart, which runs on none of the same GPUs.
    """
    only_lacks_a_driver = any(part.loads_on(capability) for part in parts)
    if only_lacks_a_driver or not working:
        return False
    its_gpus = set(map(capability_of, _targets_of(parts)))
    return all(part.is_specialised() for part in parts) or any(
        not any(part.loads_on(gpu) for part in library for gpu in its_gpus) for library in working
    )


def judge_package(
    libraries: Mapping[str, Sequence[Part]], gpu: DeviceProperties, driver: Version | None
) -> dict[str, Finding]:
    """Judge each library of a folder or a wheel, in the light of the others.

    One that seems to be for other GPUs has the evidence `knows_gpu`: whether the package also has
    machine code for this GPU, and so was built with it in mind.
    """
    capability = gpu.compute_capability
    judged = {label: judge(parts, gpu, driver) for label, parts in libraries.items()}
    working = [libraries[label] for label, item in judged.items() if item.verdict == "pass"]
    builds = (build for parts in working for part in parts for build in part.builds)
    knows_gpu = any(build.is_cubin and build.loads_on(capability) for build in builds)
    for label, parts in libraries.items():
        if judged[label].verdict == "fail" and _is_for_other_gpus(parts, working, capability):
            message = (
                f"it is specialised for {_target_list(parts)}, and other libraries of the package "
                f"run here. The package works unless it calls this one on {gpu.arch}"
            )
            judged[label] = _judgement("warn", message, knows_gpu=knows_gpu)
    return judged
