"""What the messages without an Xid mean. gpuprobe_c/model/log_phrases.c has their wording."""

from __future__ import annotations

from typing import NamedTuple

RESET = "Stop its jobs and reset it (`sudo nvidia-smi --gpu-reset`), or reboot."
REBOOT = "Reboot. If it happens again, check the hardware's seating, power and cooling."
CHECK_CABLES = "Shut down, and check the card's power cables."
_CHECK_LINK = "Reseat the card, and check its riser and slot."
_RESTART_FABRIC = (
    "Stop the jobs, reset the GPUs, and run `sudo systemctl restart nvidia-fabricmanager`."
)


class Topic(NamedTuple):
    severity: str
    """On the scale of Xids: "harmless", "program", "doubtful" or "grave"."""
    meaning: str
    fix: str | None = None
    is_of_setup: bool = False
    """Whether it is about starting the driver, so that a GPU which works now disproves it."""


def _setup(severity: str, meaning: str, fix: str | None = None) -> Topic:
    return Topic(severity, meaning, fix, is_of_setup=True)


TOPICS = {
    "api_mismatch": _setup(
        "grave",
        "the driver's libraries and its kernel module differ in version",
        "Reboot, if the driver was updated. If that does not help, remove the other copy of the "
        "driver's libraries, as in a container's image.",
    ),
    "no_address_space": _setup(
        "grave",
        "the card was given no PCI address space (BAR)",
        "Turn on 64-bit MMIO (Above 4G Decoding) in the firmware or the virtual machine, or boot "
        "with `pci=realloc=on`.",
    ),
    "needs_closed": _setup(
        "grave",
        "the open kernel module does not support the GPU",
        "Install the driver with the closed kernel module (Ubuntu: the package without -open), and reboot.",
    ),
    "needs_open": _setup(
        "grave",
        "the GPU needs the open kernel module, and the closed module was loaded",
        "Install the driver with the open kernel module (Ubuntu: the -open package), and reboot.",
    ),
    "unsupported": _setup(
        "grave",
        "this release of the driver does not support the GPU",
        "Install a release that lists the GPU. If it takes other cards of that model, this card is faulty.",
    ),
    "legacy": _setup(
        "doubtful",
        "the driver ignored a GPU that is too old for this release",
        "To use that GPU, install the legacy branch that the log names.",
    ),
    "no_firmware": _setup(
        "grave",
        "the GSP firmware file for this kernel module is missing",
        "Reinstall the driver with its firmware (/lib/firmware/nvidia), rebuild the initramfs, and reboot.",
    ),
    "power_cable": _setup("grave", "a power cable is missing", CHECK_CABLES),
    "no_interrupt": _setup(
        "grave",
        "the GPU was given no interrupt",
        "Check the firmware's PCI settings, and boot without `pci=nomsi`, `noapic` or `acpi=off`.",
    ),
    "other_driver": _setup(
        "doubtful",
        "another driver, such as nouveau or vfio-pci, had taken a GPU",
        "Unless that is meant, blacklist the driver that `lspci -k` shows, and reboot.",
    ),
    "virtual_function": _setup("harmless", "the driver left a virtual function to its guest"),
    "no_gpu": _setup(
        "doubtful",
        "the driver found no GPU that it supports on the PCI bus",
        "See whether `lspci -d 10de:` lists the GPU. A Jetson logs this and works.",
    ),
    "refused": _setup(
        "grave", "the driver did not take the GPU", "Read the driver's lines before this one."
    ),
    "none_started": _setup(
        "grave", "the driver started no GPU at all", "Read the driver's lines before this one."
    ),
    "fabric_mismatch": _setup(
        "grave",
        "Fabric Manager and the driver differ in version",
        "Install the Fabric Manager of the driver's exact version, and restart it.",
    ),
    "fabric_stopped": _setup(
        "grave",
        "Fabric Manager gave up",
        f"Check that `lspci -d 10de:` lists every GPU and NVSwitch. {_RESTART_FABRIC}",
    ),
    "no_switch": _setup(
        "doubtful",
        "Fabric Manager found no NVSwitch",
        "A machine without NVSwitch needs no Fabric Manager: disable its service.",
    ),
    "init_failed": Topic("grave", "the driver could not start the GPU", REBOOT),
    "lost": Topic("grave", "a GPU was lost from the bus", REBOOT),
    "no_power": Topic(
        "grave",
        "the GPU did not wake from its power-saving state",
        "Reboot. If it happens again, try `pcie_port_pm=off`, and check the card's power.",
    ),
    "needs_reset": Topic("grave", "a GPU needs a reset", RESET),
    "needs_reboot": Topic("grave", "the driver cannot recover without a reboot", "Reboot."),
    "no_heartbeat": Topic(  # some GPUs log this as they wake from sleep, and then work
        "doubtful",
        "a GPU's firmware (GSP) stopped answering",
        "If the GPU hangs, reboot. If it happens again, try another release of the driver.",
    ),
    "nvlink_discovery": Topic(
        "doubtful", "the driver could not find the far end of an NVLink", _RESTART_FABRIC
    ),
    "removed_in_use": Topic(
        "doubtful",
        "the GPU was removed or unbound while in use",
        "Stop its jobs and nvidia-persistenced before you remove it. Reboot if the removal hangs.",
    ),
    "suspend": Topic(
        "doubtful",
        "the driver refused a suspend that bypassed its services",
        "Run `sudo systemctl enable nvidia-suspend nvidia-hibernate nvidia-resume`.",
    ),
    "iommu_fault": Topic(
        "doubtful",
        "the IOMMU blocked an access by the GPU",
        "On bare metal, boot with `iommu=pt`, or turn the IOMMU off.",
    ),
    "out_of_memory": Topic("program", "an allocation ran out of memory"),
    "pcie_corrected": Topic(
        "harmless", "a PCIe error that the link corrected", f"Try `pcie_aspm=off`. {_CHECK_LINK}"
    ),
    "pcie_uncorrected": Topic("doubtful", "a PCIe error that was not corrected", _CHECK_LINK),
    "pcie_fatal": Topic(
        "grave",
        "a fatal PCIe error",
        f"Reboot. {_CHECK_LINK}",
    ),
}
MANY_CORRECTED_ERRORS = 100
"""From this count, corrected PCIe errors are doubtful. A healthy link has a few as it wakes."""
