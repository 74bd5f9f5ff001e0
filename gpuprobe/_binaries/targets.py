"""The result of binary_targets(): the architectures in a binary, and whether a GPU can run them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError
from gpuprobe._base.report import Finding, finding
from gpuprobe._base.result import Result
from gpuprobe._binaries.builds import Build, Part, Version, is_compiled_by_driver, sorted_targets
from gpuprobe._binaries.coverage import judge, judge_package
from gpuprobe._devices.lookup import device_properties
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._render.blocks import Block, Fields
from gpuprobe._render.units import cuda_version, listed

_WORST_FIRST = ("fail", "warn", "pass", "skip")
_LIBRARIES_SHOWN = 5


class Targets(Result):
    """The architectures for which a binary has kernels, as machine code (cubin) and as PTX."""

    cubin: tuple[str, ...]
    ptx: tuple[str, ...]
    """The code that the driver compiles: PTX such as "compute_90", and Tile IR such as "tile_90"."""
    min_cuda_driver: Mapping[str, str]
    """For each PTX target, the oldest CUDA version of a driver that can compile it."""
    _libraries: Mapping[str, Sequence[Part]]
    """The parts of each library that has kernels. A folder or a wheel can have several."""
    _unreadable: tuple[str, ...]

    _brief = ("cubin", "ptx")

    @classmethod
    def _of(
        cls, libraries: Mapping[str, Sequence[Part]], unreadable: Sequence[str] = ()
    ) -> Targets:
        builds = [build for parts in libraries.values() for part in parts for build in part.builds]
        names = sorted_targets({build.target for build in builds})
        drivers = {
            name: "{}.{}".format(*min(b.oldest_driver for b in builds if b.target == name))
            for name in names
            if is_compiled_by_driver(name)
        }
        return cls(
            cubin=tuple(name for name in names if name.startswith("sm_")),
            ptx=tuple(drivers),
            min_cuda_driver=drivers,
            _libraries=dict(libraries),
            _unreadable=tuple(unreadable),
        )

    @classmethod
    def _from_json(cls, libraries: Mapping[str, Sequence[Sequence[Any]]]) -> Targets:
        """Rebuild a Targets from its `_libraries`, which a child process has sent as JSON."""
        rebuilt: dict[str, list[Part]] = {label: [] for label in libraries}
        for label, parts in libraries.items():
            for rows, *count in parts:
                builds = (Build(target, tuple(driver), *rest) for target, driver, *rest in rows)
                rebuilt[label].append(Part(tuple(builds), *count))
        return cls._of(rebuilt)

    def verdict(self, device: object = None, *, cuda_driver: str | None = None) -> Finding:
        """Say whether `device` can run this: "pass", "fail", "warn" (cannot tell) or "skip".

        "skip" means that there is no GPU code. A folder or a wheel fails if any of its libraries
        does, and the message names those libraries. One that the package seems to keep for other
        GPUs gives "warn".

        `cuda_driver` is the driver's CUDA version, such as "12.4". Without it the driver is asked
        only if `device` is an index, a UUID or None. Any other device never starts CUDA, and the
        message says which driver it needs.
        """
        return self._verdict(*gpu_and_driver(device, cuda_driver))

    def runs_on(self, device: object = None, *, cuda_driver: str | None = None) -> bool:
        """Say whether `device` is known to run this. verdict() tells "no" from "cannot tell"."""
        return self.verdict(device, cuda_driver=cuda_driver).verdict == "pass"

    def _verdict(self, gpu: DeviceProperties, driver: Version | None) -> Finding:
        judged = judge_package(self._libraries, gpu, driver)
        # A file that the user named has no label, and needs none in the message.
        overall = judged.get("") or _combine(judged, self._unreadable) or judge((), gpu, driver)
        libraries = {label: item.verdict for label, item in judged.items() if label}
        return as_verdict(overall, gpu, driver, libraries=libraries, unreadable=self._unreadable)

    def _view(self) -> list[Block]:
        ptx = (f"{target} (CUDA {self.min_cuda_driver[target]} or later)" for target in self.ptx)
        rows = [("Cubin", listed(*self.cubin) or "none"), ("PTX", listed(*ptx) or "none")]
        return [Fields([*rows, *(("Not read", message) for message in self._unreadable)])]


def as_verdict(
    judged: Finding, gpu: DeviceProperties, driver: Version | None, **evidence: object
) -> Finding:
    """Add the GPU and the evidence to a judgement, and mark "cannot tell" as unchecked."""
    cannot_tell = judged.verdict == "warn"
    return finding(
        "targets",
        judged.verdict,
        judged.message,
        device=gpu.index,
        fix=judged.fix,
        unchecked=f"whether the code runs on {gpu.arch}" if cannot_tell else judged.unchecked,
        required=cannot_tell,
        arch=gpu.arch,
        cuda_driver=driver and "{}.{}".format(*driver),
        runs=None if cannot_tell else judged.verdict == "pass",
        **evidence,
    )


def _combine(judged: Mapping[str, Finding], unreadable: Sequence[str]) -> Finding | None:
    """Return the worst finding of several libraries, with a message that names each such library."""
    labelled = [*judged.items(), *(("not read", finding("targets", "warn", m)) for m in unreadable)]
    if not labelled:
        return None
    worst = min((item for _, item in labelled), key=lambda item: _WORST_FIRST.index(item.verdict))
    causes = [f"{name}: {item.message}" for name, item in labelled if item.verdict == worst.verdict]
    more = f". And {len(causes) - _LIBRARIES_SHOWN:,} more" if causes[_LIBRARIES_SHOWN:] else ""
    unchecked = next(filter(None, (item.unchecked for _, item in labelled)), None)
    return worst._replace(message=". ".join(causes[:_LIBRARIES_SHOWN]) + more, unchecked=unchecked)


def _parse_cuda_driver(text: object) -> Version:
    if not isinstance(text, str):
        raise TypeError(f"cuda_driver must be text such as '12.4', not {type(text).__name__}")
    match = re.fullmatch(r"([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", text.strip())
    if not match:
        raise ArgumentError(f"cuda_driver must be a CUDA version such as '12.4', not {text!r}")
    return int(match[1]), int(match[2] or 0)


def gpu_and_driver(
    device: object, cuda_driver: str | None
) -> tuple[DeviceProperties, Version | None]:
    """Resolve the arguments of verdict(). Only a GPU of this machine has its driver asked."""
    gpu = _core.parse_device(device)
    if not isinstance(gpu, DeviceProperties):
        gpu = device_properties(gpu)
        if cuda_driver is None:
            cuda_driver = cuda_version(_core.versions()["driver"])
    return gpu, None if cuda_driver is None else _parse_cuda_driver(cuda_driver)
