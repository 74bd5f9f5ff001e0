"""The fixes that several rules give."""

from __future__ import annotations

from gpuprobe._machine.gpu_status import GpuStatus
from gpuprobe._startup.start_facts import StartFacts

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
REBOOT = "Reboot, so that the kernel module of the installed driver is loaded."
RELOAD_UVM = "Stop all CUDA programs, and run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`."
RESEAT = f"Reboot. If it happens again, check the card's seating, power and cooling. {KERNEL_LOG}"


def on_host(facts: StartFacts, fix: str) -> str:
    """Say where to apply a fix that cannot be made from inside a container."""
    return f"On the host, not in the container: {fix}" if facts.host.container else fix


def mig_fix(card: GpuStatus) -> str:
    return (
        f"Make a slice with `sudo nvidia-smi mig -i {card.nvml_index} -cgi 0 -C`, or turn MIG off "
        f"with `sudo nvidia-smi -i {card.nvml_index} -mig 0`. A container must be given the slice."
    )
