"""What binary_targets() keeps of a library: which targets each part of it was built for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuprobe import _core

Version = tuple[int, int]
NO_VERSION = (0, 0)
_KINDS = {"sm": "cubin", "compute": "PTX", "tile": "Tile IR", "lto": "LTO IR", "unknown": None}
_GENERATION = re.compile(r"(?i)(?<![a-z])(maxwell|pascal|volta|turing|ampere|hopper|blackwell)_")


def kind_of(target: str) -> str | None:
    """Name the kind of code that has this target, or return None if the kind is unknown."""
    return _KINDS[target.partition("_")[0]]


def is_compiled_by_driver(target: str) -> bool:
    return kind_of(target) in ("PTX", "Tile IR")


def is_specialised(target: str) -> bool:
    """Say whether a target has the instructions of one GPU or family, as sm_90a and sm_100f do."""
    return target.endswith(("a", "f"))


def is_named_for_gpu(kernel_name: str) -> bool:
    """Say whether a kernel is named after a generation of GPUs, as volta_sgemm_128x64_nn is."""
    return bool(_GENERATION.search(kernel_name))


def as_ptx(target: str) -> str:
    """Rename a target of Tile IR to that of PTX, whose rules it follows. Leave any other as it is."""
    return target.replace("tile_", "compute_")


def fits(target: str, capability: Version) -> bool:
    return _core.target_rank(as_ptx(target), capability) > 0


def capability_of(target: str) -> Version:
    return _core.parse_capability(as_ptx(target)) or NO_VERSION


def sorted_targets(targets: set[str]) -> list[str]:
    return sorted(targets, key=lambda target: (capability_of(target), target))


class Build(NamedTuple):
    """The code of a library for one target, such as sm_90 or compute_75. It has kernels."""

    target: str
    oldest_driver: Version
    problem: str | None
    """Why the code could not be read. If this is set, it may have no kernels after all."""
    is_bundled: bool = False
    """Whether `nvcc --concat` packed it, which an older driver may not understand."""

    @property
    def is_cubin(self) -> bool:
        return kind_of(self.target) == "cubin"

    def describe(self) -> str:
        return f"the {self.target} {kind_of(self.target)}"

    def loads_on(self, capability: Version, driver: Version | None = None) -> bool:
        """Say whether the driver would try to load this. A `driver` of None is new enough."""
        return fits(self.target, capability) and (driver is None or driver >= self.oldest_driver)


class Part(NamedTuple):
    """The kernels of a library that were built for the same targets."""

    builds: Sequence[Build]
    kernels: int
    """How many there are. A pickle of release 0.2.0 has the number of source files here."""
    is_estimate: bool = False
    """Whether `kernels` was scaled up from a sample of the source files."""
    is_named_for_gpu: bool = False
    """Whether most of its kernels are named after a generation of GPUs."""

    def loads_on(self, capability: Version, driver: Version | None = None) -> bool:
        return any(build.loads_on(capability, driver) for build in self.builds)

    def is_specialised(self) -> bool:
        """Say whether it is meant for some GPUs only, by its kernels' names or its targets."""
        # `nvcc -arch=sm_90a` adds PTX for compute_90 too, so cubins decide where there are any.
        builds = [build for build in self.builds if build.is_cubin] or self.builds
        return self.is_named_for_gpu or all(is_specialised(build.target) for build in builds)


Build.__module__ = Part.__module__ = "gpuprobe"  # they occur in the pickle of a Targets
