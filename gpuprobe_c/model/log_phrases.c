#include "model/log_phrases.h"

#include <string.h>

/* The wording is that of NVIDIA's open kernel module (R595), of Linux, and of public logs from
 * older and closed modules and from Fabric Manager. A phrase never spans two lines of a message. */
// clang-format off
static const struct { const char *topic, *words; } faults[] = {
    {"api_mismatch",     "API mismatch"},
    {"versions",         "NVRM: has the version "},
    {"versions",         "NVRM: the version "},
    {"versions",         "this kernel module has the version "},
    {"off_bus",          "fallen off the bus"},
    {"lost",             "[NV_ERR_GPU_IS_LOST]"},
    {"no_power",         "to D0, device inaccessible"},
    {"no_power",         "to D0 (config space inaccessible)"},
    {"no_address_space", "I/O region assigned to your NVIDIA device is invalid"},
    {"no_address_space", "M @ 0x0 (PCI:"},
    {"no_address_space", "64-bit BAR mapped above"},
    {"no_address_space", "Failed to re-allocate BAR1"},
    {"needs_closed",     "is not supported by open"},
    {"needs_closed",     "does not include the required GPU"},
    {"needs_closed",     "vGPU host system is not supported"},
    {"needs_closed",     "only ready for use on Data Center GPUs"},
    {"needs_open",       "requires use of the NVIDIA open kernel modules"},
    {"unsupported",      "system is not supported by the"},
    {"legacy",           "Legacy drivers"},
    {"legacy",           "ignoring the legacy GPU"},
    {"harmless",         "/gsp_log"}, /* only for decoding the firmware's own log */
    {"no_firmware",      "No firmware image found"},
    {"no_firmware",      "Direct firmware load for nvidia/"},
    {"no_firmware",      "firmware: failed to load nvidia/"},
    {"power_cable",      "necessary power cables"},
    {"no_interrupt",     "Can't find an IRQ"},
    {"no_interrupt",     "No interrupts of any type"},
    {"no_interrupt",     "request_irq() failed"},
    {"harmless",         "is already bound to vfio-pci"}, /* kept for a virtual machine */
    {"other_driver",     "probe routine was not called"},
    {"other_driver",     "is already bound to"},
    {"other_driver",     "request_mem_region failed"},
    {"virtual_function", "Ignoring probe for VF"},
    {"no_gpu",           "No NVIDIA GPU found"},
    {"no_gpu",           "No NVIDIA graphics adapter found"},
    {"init_failed",      "RmInitAdapter failed"},
    {"refused",          "rm_init_adapter failed"},
    {"refused",          "probe routine failed"},
    {"refused",          "probe with driver nvidia failed"},
    {"refused",          "nvidia: probe of "},
    {"refused",          "bailing out of RmInitAdapter"},
    {"refused",          "*** Cannot attach gpu"},
    {"none_started",     "None of the NVIDIA "},
    {"none_started",     "No NVIDIA devices probed"},
    {"none_started",     "No NVIDIA graphics adapter probed"},
    {"needs_reset",      "[NV_ERR_RESET_REQUIRED]"},
    {"needs_reset",      "needs to be reset"},
    {"needs_reset",      "may need to be reset"},
    {"needs_reset",      "WPR2 already up"},
    {"needs_reboot",     "requiring os reboot"},
    {"no_heartbeat",     "GSP RM heartbeat timed out"},
    {"no_heartbeat",     "_kgspIsHeartbeatTimedOut"},
    {"nvlink_discovery", "Failed to update Rx Detect Link mask"},
    {"nvlink_discovery", "postRxDetLinkMask failed"},
    {"removed_in_use",   "with non-zero usage count"},
    {"suspend",          "PreserveVideoMemoryAllocations module parameter is set"},
    {"iommu_fault",      "IO_PAGE_FAULT"},
    {"out_of_memory",    "[NV_ERR_NO_MEMORY]"},
    {"pcie_fatal",       "can't recover (no error_detected callback)"},
    {"pcie_fatal",       "device has no AER-aware driver"}, /* the same, in older kernels */
    {"fabric_mismatch",  "nvswitch: Version mismatch"},
    {"fabric_mismatch",  "match with driver version"},
    {"fabric_stopped",   "aborting fabric manager"},
    {"no_switch",        "NV_WARN_NOTHING_TO_DO"},
    {"loaded",           "loading NVIDIA UNIX"},
    {"harmless",         "driver for AArch64 has not been qualified"},
    {"gpu_named",        "The NVIDIA GPU "},
    {"gpu_named",        "The NVIDIA vGPU "},
};

static const char *const harmless[] = {
    /* An ordinary start and stop */
    "GPU at PCI:", "GPU at 0", "Serial Number", "serial number is", "GPU is on Board",
    "Persistence mode is deprecated", "Nvlink Core", "the UVM driver", "UnbindLock acquired",
    "UnbindLock released", "Probing device", ": using MSI", ": using PCI pin", ": open (major=",
    ": release (major=", "nvswitch: Major:", ": removing device", "CC secret cleanup successful",
    "Applied patches:", " Patch #", "builtin PAT support disabled",
    "FBHUB Interrupt detected. Clearing it.", /* the VBIOS raises it before the driver starts */

    /* Remarks on the board, its firmware or the display, after which the driver goes on */
    "Chipset Setup Function Error", "Chipset not recognized", "Unrecognized AMD processor",
    "CPUID: unknown implementer", "ACPI DSM called before", "SBIOS suggested",
    "PlatformRequestHandler failed to get", "PAT configuration unsupported",
    "CPU does not support the PAT", "falling back to PCIe virtual-wire interrupts",
    "No address space to allocate resized BAR1", "Failed to grab modeset ownership",
    "configured to drive a VGA console", "on the primary VGA device", "text-mode VGA console",
    "but not limited to, vesafb", "corruption and stability problems",
    "alloc requested without holding the RMAPI lock", "memdescPrintMemdesc",

    /* The details of an Xid or of a PCIe error */
    "GPU crash dump has been created", "nvidia-bug-report.sh as root", "kernel module is unloaded",
    "GSP RPC buffer contains", "RPC history (", "RPC event history (", " entry function ",
    "NVRM:      0 ", "NVRM:     -", "error status/mask=",

    /* The other lines of the messages in `faults` */
    "make sure that this kernel module", "all NVIDIA driver components", "have the same version",
    "installed in this system has", "GPU installed in this system is", "System Processor (GSP)",
    "NVRM: nvidia.ko.", "NVRM: open nvidia.ko.", "'Open Linux Kernel Modules'", "Firmware' sections",
    "driver download page", "www.nvidia.com", "docs.nvidia.com", " driver release.",
    "'Appendix A - ", "this release's README", "NVIDIA driver will ignore", "Continuing probe",
    "To force use of Open nvidia.ko", "'OpenRmEnableUnsupportedGpus'", "NVRM: in the README.",
    "system BIOS may have misconfigured", "This can occur when", "occur when a driver such as",
    "nouveau, rivafb", "was loaded and obtained", "ownership of the ", "Try unloading the conflicting",
    "reconfigure your kernel without", "then try loading the NVIDIA", "NVRM: again.",
    "Please check your BIOS settings", "] should be set to ", "but the PCI bridge",
    "immediately upstream of this GPU", "matching prefetchable memory window",
    "due to a known Linux kernel bug", "README section on 64-bit BARs", "NVRM: information.",
};
// clang-format on

const char *gp_find_log_topic(const char *message) {
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (strstr(message, faults[i].words)) {
            return faults[i].topic;
        }
    }
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++) {
        if (strstr(message, harmless[i])) {
            return "harmless";
        }
    }
    return NULL;
}
