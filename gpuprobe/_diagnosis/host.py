"""Reads the machine from /proc, /sys and /dev, without waking the driver."""

from __future__ import annotations

import errno
import os
import stat

from gpuprobe._diagnosis.facts import CONTROL_NODE, UVM_NODE, WSL_NODE, Host, is_gpu_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Literal

# A report gets attached to public bug reports, so it holds these variables and no others.
VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_MPS_PIPE_DIRECTORY"),
    *("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "LD_LIBRARY_PATH", "LD_PRELOAD"),
    *("SLURM_JOB_ID", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"),
)
JETSON_NODES = ("/dev/nvmap", "/dev/nvhost-ctrl-gpu", "/dev/nvgpu/igpu0/ctrl")
_CONTAINER_FILES = {
    "/.singularity.d": "Apptainer",
    "/run/.containerenv": "Podman",
    "/.dockerenv": "Docker",
}
_CONTAINER_CGROUPS = {"kubepods": "Kubernetes", "/docker": "Docker", "/lxc": "LXC"}
_PCI = "/sys/bus/pci/devices"
_NVIDIA, _DISPLAY_CLASS, _SWITCH_CLASS = "0x10de", "0x03", "0x0680"
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


class Files:
    """The files under a root. One that is absent or forbidden reads as empty."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")

    def text(self, path: str) -> str:
        try:
            with open(self.root + path, "rb") as file:
                return file.read().decode(errors="replace").strip()
        except OSError:
            return ""

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.root + path))
        except OSError:
            return []

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + path)

    def link_name(self, path: str) -> str | None:
        try:
            return os.path.basename(os.readlink(self.root + path))
        except OSError:
            return None

    def major(self, path: str) -> int | None:
        try:
            found = os.stat(self.root + path)
        except OSError:
            return None
        return os.major(found.st_rdev) if stat.S_ISCHR(found.st_mode) else None


def _platform(files: Files, kernel: str) -> Literal["linux", "wsl1", "wsl2", "jetson"]:
    if "microsoft-standard" in kernel.lower() or files.exists(WSL_NODE):
        return "wsl2"
    if kernel.endswith("-Microsoft"):
        return "wsl1"
    tegra = "nvidia,tegra" in files.text("/proc/device-tree/compatible") or "-tegra" in kernel
    return "jetson" if tegra or files.exists("/etc/nv_tegra_release") else "linux"


def _container(files: Files, environment: Mapping[str, str]) -> str | None:
    if "KUBERNETES_SERVICE_HOST" in environment:
        return "Kubernetes"
    cgroups = files.text("/proc/1/cgroup")
    kinds = [kind for path, kind in _CONTAINER_FILES.items() if files.exists(path)]
    kinds += [kind for word, kind in _CONTAINER_CGROUPS.items() if word in cgroups]
    return kinds[0] if kinds else None


def _pci(files: Files) -> dict[str, object]:
    addresses = files.names(_PCI)
    classes = {
        address: files.text(f"{_PCI}/{address}/class")
        for address in addresses
        if files.text(f"{_PCI}/{address}/vendor") == _NVIDIA
    }
    gpus = {
        address: files.link_name(f"{_PCI}/{address}/driver")
        for address, kind in classes.items()
        if kind.startswith(_DISPLAY_CLASS)
    }
    switch = any(kind.startswith(_SWITCH_CLASS) for kind in classes.values())
    return {
        "pci_gpus": gpus if addresses else None,  # a sandbox shows an empty bus
        "nvswitch": switch or files.exists("/dev/nvidia-nvswitch0"),
    }


def _module(files: Files) -> dict[str, object]:
    banner = files.text("/proc/driver/nvidia/version").partition("\n")[0]
    words = [*banner.split(), files.text("/sys/module/nvidia/version")]
    releases = (word for word in words if "." in word and word.replace(".", "").isdecimal())
    return {
        "module_version": next(releases, None),
        "open_module": "Open Kernel Module" in banner,
        "hmm_enabled": files.text("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm") == "N",
        "secure_boot": files.text(_SECURE_BOOT).endswith("\x01"),
    }


def _nodes(files: Files) -> dict[str, object]:
    numbered = filter(is_gpu_node, (f"/dev/{name}" for name in files.names("/dev")))
    paths = (CONTROL_NODE, UVM_NODE, WSL_NODE, *JETSON_NODES, *numbered)
    rows = map(str.split, files.text("/proc/devices").partition("Block devices")[0].splitlines())
    return {
        "nodes": {path: files.major(path) for path in paths if files.exists(path)},
        "majors": {
            row[1]: int(row[0])
            for row in rows
            if len(row) == 2 and row[0].isdecimal() and row[1].startswith("nvidia")
        },
    }


def _number(words: list[str]) -> int | None:
    return int(words[0]) if words and words[0].isdecimal() else None


def read_host(root: str = "/", environment: Mapping[str, str] = os.environ) -> Host:
    files = Files(root)
    kernel = files.text("/proc/sys/kernel/osrelease")
    limit = files.text("/proc/self/limits").partition("Max address space")[2]
    return Host(
        platform=_platform(files, kernel),
        kernel=kernel or None,
        container=_container(files, environment),
        **_pci(files),
        **_module(files),
        **_nodes(files),
        suspends=_number(files.text("/sys/power/suspend_stats/success").split()),
        sanitizer=any(name in files.text("/proc/self/maps") for name in ("/libasan", "_rt.asan")),
        address_space_limit=_number(limit.split()),
        environment={name: environment[name] for name in VARIABLES if name in environment},
    )


def open_nodes(paths: Iterable[str], root: str = "/") -> dict[str, str]:
    """The errno of each that does not open. This does wake the driver, and can block."""
    errors = {}
    woken = False
    for path in paths:
        if woken and is_gpu_node(path):  # one is proof enough, and each can take a second
            continue
        try:
            os.close(os.open(root.rstrip("/") + path, os.O_RDWR | os.O_NONBLOCK))
        except OSError as error:
            errors[path] = errno.errorcode.get(error.errno or 0, "unknown")
        else:
            woken = woken or is_gpu_node(path)
    return errors
