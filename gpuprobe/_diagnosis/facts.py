"""What is known of a machine. All of it is plain data, and None where it is not known."""

from __future__ import annotations

from gpuprobe._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Literal

    from gpuprobe._monitor.status import GpuStatus, Status
    from gpuprobe._properties import DeviceProperties

# CUDA's codes, which are the same in the runtime and the driver.
OUT_OF_MEMORY, NOT_INITIALIZED, STUB, INSUFFICIENT_DRIVER, UNAVAILABLE = 2, 3, 34, 35, 46
NO_DEVICE, INVALID_DEVICE, NO_KERNEL_IMAGE, PTX_TOO_NEW = 100, 101, 209, 222
NOT_READY, DRIVER_MISMATCH, COMPAT_UNSUPPORTED, UNKNOWN = 802, 803, 804, 999

CONTROL_NODE, UVM_NODE, WSL_NODE = "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/dxg"


def is_gpu_node(path: str) -> bool:
    return path.removeprefix("/dev/nvidia").isdecimal()


class Host(Result):
    """What /proc, /sys, /dev and the environment say."""

    platform: Literal["linux", "wsl1", "wsl2", "jetson"]
    kernel: str | None
    container: str | None
    pci_gpus: Mapping[str, str | None] | None
    """Each NVIDIA GPU's address, with the kernel driver that has it. None if no bus can be seen."""
    nvswitch: bool
    module_version: str | None
    """The release of the loaded kernel module."""
    open_module: bool
    secure_boot: bool
    nodes: Mapping[str, int | None]
    """Each device node that exists, with its major number if it really is a device."""
    majors: Mapping[str, int]
    """The major number that the kernel gave each NVIDIA driver."""
    hmm_enabled: bool
    suspends: int | None
    sanitizer: bool
    address_space_limit: int | None
    environment: Mapping[str, str]

    @property
    def gpu_nodes(self) -> list[str]:
        return [path for path in self.nodes if is_gpu_node(path)]

    @property
    def shows_gpu(self) -> bool:
        """The module does not load without a GPU, so it counts too."""
        return bool(
            self.pci_gpus or self.module_version or self.gpu_nodes or self.platform == "jetson"
        )


class Failure(Result):
    """Why a step in a child process gave no answer."""

    kind: Literal["cuda", "hung", "crashed", "wrong_result"]
    message: str
    code: int | None
    """CUDA's."""


class Start(Result):
    """What came of starting CUDA."""

    failure: Failure | None
    uuids: tuple[str | None, ...]
    """One for each visible GPU, in CUDA's order."""
    versions: Mapping[str, str | None]
    library: str | None
    """The real path of the libcuda that was loaded."""
    chosen_by: tuple[str, str] | None
    """The variable or file that led the loader to it, and its entry."""
    loader_error: str | None
    node_errors: Mapping[str, str]
    """The errno, by name, of each node that did not open. They are tried only after a failure."""


class Probe(Result):
    """What came of making a context on one GPU and running a kernel."""

    index: int | None
    """CUDA's. None for a GPU that was tried alone, because CUDA did not start with all."""
    uuid: str | None
    properties: DeviceProperties | None
    state: Literal["working", "busy", "broken"]
    free_memory: int | None
    """What a new process has left after its context: 0 on a busy GPU, None on a broken one."""
    failure: Failure | None


class Survey(Result):
    """Everything that the rules look at."""

    host: Host
    start: Start
    frozen: bool
    """Whether the caller had started CUDA already, so that its GPUs are settled."""
    status: Status
    """From before the probes, so without their contexts."""
    nvml_error: str | None
    """A name from nvml_fields.CODES, "hung" or "crashed"."""
    probes: tuple[Probe, ...]
    """One for each CUDA index."""
    alone: tuple[Probe, ...]

    @property
    def devices(self) -> tuple[DeviceProperties, ...]:
        """In CUDA's order, less any GPU too broken to give its properties: go by `index`."""
        return tuple(probe.properties for probe in self.probes if probe.properties)

    @property
    def versions(self) -> Mapping[str, str | None]:
        return self.start.versions

    @property
    def driver(self) -> str | None:
        """The release of the library that CUDA loaded, or else the one that NVML gives."""
        return self.versions["driver"] or self.status.driver

    @property
    def code(self) -> int | None:
        """The error with which CUDA refused to start."""
        return self.start.failure.code if self.start.failure else None

    @property
    def has_hardware(self) -> bool:
        return self.host.shows_gpu or bool(self.status.gpus or self.start.uuids)

    def reading(self, uuid: str | None) -> GpuStatus | None:
        return next((gpu for gpu in self.status.gpus if uuid and gpu.uuid == uuid), None)
