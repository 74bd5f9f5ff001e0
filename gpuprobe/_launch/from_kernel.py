"""kernel_config() for a real kernel: finds the build that a GPU would run, and plans its launch."""

from __future__ import annotations

import warnings

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError, LaunchError
from gpuprobe._binaries import Kernel, Kernels, is_called, is_source, label_of, load_kernels
from gpuprobe._devices import device_properties
from gpuprobe._launch.config import KernelConfig
from gpuprobe._launch.kernel_objects import describe
from gpuprobe._machine.properties import DeviceProperties

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_NAMES_SHOWN = 8
UNLINKED = "relocatable code: the device link can raise its figures, so give the linked file"


def builds_for(builds: Sequence[Kernel], gpu: DeviceProperties) -> list[Kernel]:
    """Return the builds of one kernel that `gpu` would run: several if source files share the name."""
    # A build whose architecture is not recorded may fit, but any that is known to fit comes first.
    ranks = [
        _core.target_rank(build.arch, gpu.compute_capability) if build.arch else 1
        for build in builds
    ]
    best = max(ranks, default=0)
    return [build for build, rank in zip(builds, ranks, strict=True) if rank == best > 0]


def no_build(builds: Sequence[Kernel], gpu: DeviceProperties) -> str:
    archs = ", ".join(
        sorted({build.arch or "" for build in builds}, key=lambda a: (len(a.rstrip("af")), a))
    )
    return (
        f"it is built for {archs}, which {gpu.arch} cannot run, and PTX has no register count: "
        f"build it with -arch={gpu.arch}, or choose another device"
    )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return "; ".join(name[:200] for name in names[:_NAMES_SHOWN]) + more


def _named(kernels: Sequence[Kernel], name: str | None, label: str) -> Sequence[Kernel]:
    """Return the builds of the one kernel that `name` means."""
    if not kernels:
        raise ArgumentError(f"{label} holds no kernel")
    chosen = kernels
    if name is not None:
        called = {n for n in {kernel.name for kernel in kernels} if is_called(n, name)}
        chosen = [kernel for kernel in kernels if name in (kernel.name, kernel.mangled_name)]
        chosen = chosen or [kernel for kernel in kernels if kernel.name in called]
    names = list(dict.fromkeys(kernel.name for kernel in chosen or kernels))
    if not chosen:
        raise ArgumentError(f"{label} has no kernel called {name!r}. It has: {_some(names)}")
    if len(names) > 1:
        which = "" if name is None else f" called {name!r}"
        raise ArgumentError(
            f"{label} has {len(names):,} kernels{which}, so give one as the name: {_some(names)}"
        )
    return chosen


def _one_build(builds: Sequence[Kernel], gpu: DeviceProperties) -> Kernel:
    fitting = builds_for(builds, gpu)
    if not fitting:
        raise LaunchError(f"cannot launch {builds[0].name}: {no_build(builds, gpu)}")
    if (
        len({(b.registers, b.static_shared_memory, b.barriers, b.max_block_size) for b in fitting})
        > 1
    ):
        raise ArgumentError(
            f"{builds[0].name} has {len(fitting)} different builds for {gpu.arch}: "
            "give one Kernel from read_kernels()"
        )
    return fitting[0]


def plan_build(kernel: Kernel, gpu: DeviceProperties, **given: Any) -> KernelConfig:
    """Plan one build's launch.

    `given` are keywords of kernel_config; None leaves a matter to the kernel.
    """
    keywords: dict[str, Any] = {
        "name": kernel.name,
        "registers": kernel.registers,
        "static_shared_memory": kernel.static_shared_memory,
        "barriers": kernel.barriers,
        "block_size": kernel.required_block_size,
        "max_block_size": kernel.max_block_size,
        **{key: value for key, value in given.items() if value is not None},
    }
    if kernel.max_block_size is not None:
        bound = _core.as_integer(keywords["max_block_size"], "max_block_size", 1, _core.INT_MAX)
        keywords["max_block_size"] = min(bound, kernel.max_block_size)
    config = _core.plan_launch(gpu, **keywords)
    if kernel.required_block_size not in (None, config.block_size):
        raise LaunchError(
            f"cannot launch {kernel.name} with {config.block_size} threads a block: "
            f"it is compiled for a block_size of exactly {kernel.required_block_size}"
        )
    return config


def plan_kernel(kernel: Any, device: object, name: str | None, **given: Any) -> KernelConfig:
    """Plan the launch of whatever kernel_config() was given as its kernel."""
    builds: Sequence[Kernel]
    if is_source(kernel):
        # A live GPU is asked only once the file is read, so that a bad path is reported as such.
        kernels = load_kernels(kernel, likely_arch=lambda: device_properties(device).arch)
        builds, name = _named(kernels, name, label_of(kernel)), None
    elif isinstance(kernel, Kernels):
        builds, name = _named(kernel, name, "the sequence"), None
    elif isinstance(kernel, Kernel):
        builds = [kernel]
    else:
        build, settled = describe(kernel)
        builds = [build]
        given.update({key: value for key, value in settled.items() if given[key] is None})
    gpu = device_properties(device)
    build = _one_build(builds, gpu)
    if build.relocatable:
        warnings.warn(f"{build.name} is {UNLINKED}", stacklevel=3)
    return plan_build(build, gpu, name=name, **given)
