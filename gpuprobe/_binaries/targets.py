"""The architectures in a binary, and whether a GPU can run any of them."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import FormatError
from gpuprobe._base.result import Result
from gpuprobe._binaries import sources
from gpuprobe._binaries.ptx import parse_version, ptx_header
from gpuprobe._devices import device_properties
from gpuprobe._machine.properties import DeviceProperties
from gpuprobe._render.units import cuda_version, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from gpuprobe._render.blocks import Block


class Targets(Result):
    """What a binary was built for: machine code, and PTX that the driver can compile."""

    cubin: tuple[str, ...]
    ptx: tuple[str, ...]
    min_cuda_driver: Mapping[str, str]
    """For each PTX target, the oldest CUDA version of a driver that can compile it."""

    _brief = ("cubin", "ptx")

    def runs_on(self, device: object = None, *, cuda_driver: str | None = None) -> bool:
        """Say whether the binary holds code for `device`; if not, "no kernel image is available".

        PTX also needs a driver as new as itself. `cuda_driver` is the driver's CUDA version, such
        as "12.4". Without it the driver is asked only if `device` is an index, a UUID or None; any
        other device never starts CUDA, and is taken to have a driver that is new enough.
        """
        return self._verdict(*gpu_and_driver(device, cuda_driver))[0]

    def _verdict(self, gpu: DeviceProperties, driver: tuple[int, int] | None) -> tuple[bool, str]:
        """Say whether it runs, and why."""
        cubins, ptx = (
            [target for target in targets if _core.target_rank(target, gpu.compute_capability)]
            for targets in (self.cubin, self.ptx)
        )
        if cubins:
            return True, f"the {cubins[-1]} cubin runs"
        if not ptx:
            number = gpu.arch.removeprefix("sm_")
            flag = f"-gencode arch=compute_{number},code={gpu.arch}"
            return False, f"no cubin or PTX fits {gpu.arch}: build with {flag}"
        needed, target = min(
            (parse_version(self.min_cuda_driver[target], target), target) for target in ptx
        )
        condition = f"the {target} PTX needs a driver for CUDA {self.min_cuda_driver[target]}"
        if driver is None:
            return True, f"{condition} or later, which compiles it on first use"
        if driver >= needed:
            return True, f"the driver compiles the {target} PTX on first use"
        return False, f"{condition}, and this one is for {driver[0]}.{driver[1]}: update the driver"

    def _view(self) -> list[Block]:
        from gpuprobe._render.blocks import Fields

        ptx = (f"{target} (CUDA {self.min_cuda_driver[target]} or later)" for target in self.ptx)
        return [Fields([("Cubin", listed(*self.cubin) or "none"), ("PTX", listed(*ptx) or "none")])]


def gpu_and_driver(
    device: object, cuda_driver: str | None
) -> tuple[DeviceProperties, tuple[int, int] | None]:
    gpu = _core.parse_device(device)
    if not isinstance(gpu, DeviceProperties):
        gpu = device_properties(gpu)
        if cuda_driver is None:
            cuda_driver = cuda_version(_core.versions()["driver"])
    if cuda_driver is None:
        return gpu, None
    return gpu, parse_version(cuda_driver, "cuda_driver")


def _versioned_targets(file: sources.Source) -> set[tuple[str, tuple[int, int]]]:
    if file.is_binary:
        return {(image["target"], image["version"]) for image in file.images()}
    if header := ptx_header(file.text()):
        return {header}
    raise FormatError("it is not a cubin, a fatbin, PTX, an object file, a library or a program")


def read_targets(source: sources.SourceArgument, label: str | None = None) -> Targets:
    with sources.opened(source, label) as file:
        found = sorted(
            _versioned_targets(file), key=lambda t: (_core.parse_capability(t[0]) or (0, 0), t)
        )
    drivers: dict[str, str] = {}
    for target, version in found:
        if target.startswith("compute_"):
            drivers.setdefault(target, "{}.{}".format(*_core.cuda_for_ptx(version)))
    cubins = dict.fromkeys(target for target, _ in found if target.startswith("sm_"))
    return Targets(cubin=tuple(cubins), ptx=tuple(drivers), min_cuda_driver=drivers)


def binary_targets(source: sources.SourceArgument) -> Targets:
    """Return the architectures in a cubin, a fatbin, PTX, an object file, a library or a program.

    `source` is a path or bytes. Nothing is decompressed and CUDA is not started. A host binary
    without GPU code has no targets. Raises FormatError for a damaged file or one of another kind.
    """
    return read_targets(source)
