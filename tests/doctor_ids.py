"""Every id that a finding of doctor can have. Scripts depend on them, so no id is ever renamed."""

# A part that works, or that was not checked, has its name alone as the id: "kernel".
_CAUSES = {
    "system": (),
    "hardware": ("none", "wsl1"),
    "kernel": ("nouveau", "vfio", "not_loaded", "unbound", "unsupported"),
    "nodes": ("container", "missing", "wrong", "forbidden", "blocked"),
    "library": ("missing", "stub", "wsl", "compat", "mismatch", "too_old"),
    "mask": ("hides_all", "slurm", "repeated", "truncated", "misread", "frozen", "order"),
    "cuda": (
        *("hung", "crashed", "fabric", "mig", "address_space", "hmm", "lost", "suspend"),
        *("no_device", "error", "sandbox", "mps"),
    ),
    "host": ("shm", "cpus", "memory", "acs", "iommu"),
    "toolchain": ("compiler", "nvcc"),
    "nvml": ("hung", "error"),
    "gpu": (
        *("full", "taken", "nearly_full", "prohibited", "hung", "wrong_result", "our_build"),
        *("error", "lost", "mig", "ecc", "remap_failed", "remap_pending", "thermal"),
        *("power_brake", "slowdown", "pcie", "xid", "needs_reset", "power_limit", "nvlink", "mps"),
        *("fabric", "lock"),
    ),
    "log": ("driver", "pcie"),
    "framework": (
        *("cpu_only", "too_new", "no_code", "import_failed", "no_gpu", "mismatch", "overwritten"),
        *("wrong_result", "hung", "operation_failed"),
    ),
    "extension": ("load_failed", "no_code", "cpu_only", "incomplete"),
}
IDS = tuple(
    name for part, causes in _CAUSES.items() for name in (part, *(f"{part}.{c}" for c in causes))
)
