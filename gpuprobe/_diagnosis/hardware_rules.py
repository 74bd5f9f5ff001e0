"""Rules for the hardware and the kernel module. Each gives the cause of a failed start, or None."""

from __future__ import annotations

from gpuprobe._diagnosis.facts import INSUFFICIENT_DRIVER, NO_DEVICE, STUB, WSL_NODE, Survey
from gpuprobe._report import Finding, finding
from gpuprobe._units import plural

GIVE_GPUS = (
    "Start the container with GPUs: `docker run --gpus all`, `podman run --device "
    "nvidia.com/gpu=all`, `apptainer run --nv`, or a limit for nvidia.com/gpu in Kubernetes."
)
INSTALL_DRIVER = (
    "Install NVIDIA's driver from your distribution (Ubuntu: `sudo ubuntu-drivers install`) and "
    "reboot."
)
WINDOWS_DRIVER = "Install NVIDIA's driver in Windows, not in WSL, and run `wsl --update` there."
KERNEL_LOG = "`sudo dmesg | grep -i -e nvrm -e xid` may say more."


def on_host(survey: Survey, fix: str) -> str:
    """For what cannot be mended from inside a container."""
    return f"On the host, not in the container: {fix}" if survey.host.container else fix


def _wsl1(survey: Survey) -> Finding | None:
    if survey.host.platform != "wsl1":
        return None
    fix = "In Windows, run `wsl --set-version DISTRIBUTION 2`."
    return finding("hardware.wsl1", "fail", "This is WSL 1, which has no GPUs.", fix=fix)


def absence(survey: Survey) -> tuple[str, str | None]:
    """How it is known that there is no GPU, and what to do if there should be one."""
    host = survey.host
    if host.platform == "wsl2":
        fix = f"{GIVE_GPUS} {WINDOWS_DRIVER}" if host.container else WINDOWS_DRIVER
        return "Windows passes no NVIDIA GPU to this WSL2", fix
    if host.pci_gpus is None:
        fix = GIVE_GPUS if host.container else f"If there is one: {INSTALL_DRIVER}"
        return "No NVIDIA GPU can be found (the PCI bus is not visible from here)", fix
    fix = "Use a machine that has one. A virtual machine needs the GPU passed through to it."
    return "This machine has no NVIDIA GPU on its PCI bus", fix


def _no_gpu(survey: Survey) -> Finding | None:
    host = survey.host
    # Any other code comes from a driver that has found something.
    if survey.has_hardware or survey.code not in (STUB, INSUFFICIENT_DRIVER, NO_DEVICE):
        return None
    if WSL_NODE in host.nodes and survey.start.library:
        return None  # WSL2 shows no PCI device, so it may be the library that is wrong
    what, fix = absence(survey)
    if survey.code == STUB:  # which fails alike with or without a GPU, and so is the cause
        return finding("hardware.none", "warn", f"{what}.", fix=fix, pci_gpus=host.pci_gpus)
    no_driver = "" if survey.versions["cuda_driver"] else " No NVIDIA driver is installed either."
    return finding("hardware.none", "fail", f"{what}.{no_driver}", fix=fix, pci_gpus=host.pci_gpus)


def hardware_holds(survey: Survey) -> Finding:
    host = survey.host
    if host.platform == "jetson":
        return finding("hardware", "pass", "This is a Jetson, with its GPU on the chip.")
    if WSL_NODE in host.nodes:
        return finding("hardware", "pass", f"WSL2 reaches the GPUs of Windows through {WSL_NODE}.")
    if host.pci_gpus:
        message = f"{plural(len(host.pci_gpus), 'NVIDIA GPU')} on the PCI bus."
        return finding("hardware", "pass", message, pci_gpus=host.pci_gpus, nvswitch=host.nvswitch)
    if survey.has_hardware:
        return finding("hardware", "pass", "The driver has a GPU that the PCI bus does not show.")
    return finding("hardware", "skip", "The PCI bus shows no NVIDIA GPU.")


def _out_of_reach(survey: Survey) -> dict[str, str | None]:
    """The GPUs on the bus, if NVIDIA's driver has none of them."""
    gpus = survey.host.pci_gpus or {}
    reached = "nvidia" in gpus.values() or survey.status.gpus or survey.host.platform != "linux"
    return {} if reached else dict(gpus)


def _nouveau(survey: Survey) -> Finding | None:
    gpus = _out_of_reach(survey)
    rival = next(
        (name for name in gpus.values() if name in ("nouveau", "nova_core", "NovaCore")), None
    )
    if rival is None:
        return None
    module = "nouveau" if rival == "nouveau" else "nova_core"
    fix = (
        f"Run `echo 'blacklist {module}' | sudo tee /etc/modprobe.d/blacklist-{module}.conf` and "
        f"rebuild the initramfs. {INSTALL_DRIVER}"
    )
    message = f"The {module} driver has the GPU, and CUDA needs NVIDIA's."
    return finding("kernel.nouveau", "fail", message, fix=on_host(survey, fix), pci_gpus=gpus)


def _vfio(survey: Survey) -> Finding | None:
    gpus = _out_of_reach(survey)
    if not gpus or not all("vfio" in (name or "") or name == "pci-stub" for name in gpus.values()):
        return None
    address, driver = next(iter(gpus.items()))
    fix = (
        "Use it inside the virtual machine, or release it: `sudo driverctl unset-override "
        f"{address}`, and remove its id from /etc/modprobe.d and the kernel's command line."
    )
    message = f"The GPU is bound to {driver}, which keeps it for a virtual machine."
    return finding("kernel.vfio", "fail", message, fix=on_host(survey, fix), pci_gpus=gpus)


def _has_no_libraries(survey: Survey) -> bool:
    if survey.code is None:  # CUDA was not asked, or did not answer
        return survey.nvml_error == "library_not_found"
    return not survey.versions["cuda_driver"]


def _module(survey: Survey) -> Finding | None:
    host = survey.host
    if not (gpus := _out_of_reach(survey)):
        return None
    if host.module_version:
        message = f"The nvidia kernel module {host.module_version} is loaded, but has taken no GPU."
        fix = f"This release may not support the GPU, or only in its open module. {KERNEL_LOG}"
        return finding("kernel.unbound", "fail", message, fix=on_host(survey, fix), pci_gpus=gpus)
    message = "There is an NVIDIA GPU, but the nvidia kernel module is not loaded."
    fix = "Run `sudo modprobe nvidia`. After a kernel update, `sudo dkms autoinstall` comes first."
    if _has_no_libraries(survey) and not host.container:
        message, fix = f"{message} No NVIDIA driver is installed.", INSTALL_DRIVER
    if host.secure_boot:
        fix += " Secure Boot is on, so the module must be signed with a key that `mokutil` knows."
    fix = on_host(survey, fix)
    return finding(
        "kernel.not_loaded", "fail", message, fix=fix, pci_gpus=gpus, secure_boot=host.secure_boot
    )


def kernel_holds(survey: Survey) -> Finding:
    host = survey.host
    if not host.module_version:
        own_way = {"wsl2": "WSL2 needs no", "jetson": "A Jetson needs no separate"}
        start = own_way.get(host.platform, "Nothing here shows the")
        return finding("kernel", "skip", f"{start} nvidia kernel module.")
    message = f"The nvidia kernel module {host.module_version} is loaded."
    return finding("kernel", "pass", message, version=host.module_version, open=host.open_module)


HARDWARE_RULES = (_wsl1, _no_gpu)
KERNEL_RULES = (_nouveau, _vfio, _module)
