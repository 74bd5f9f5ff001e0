"""Turns what the core read from NVML into the fields of GpuStatus."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

# NVML's return codes, by their names in nvml.h.
CODES = {
    2: "invalid_argument",
    3: "not_supported",
    4: "no_permission",
    6: "not_found",
    7: "insufficient_size",
    8: "insufficient_power",
    9: "driver_not_loaded",
    10: "timeout",
    11: "irq_issue",
    12: "library_not_found",
    13: "function_not_found",
    14: "corrupted_inforom",
    15: "gpu_is_lost",
    16: "reset_required",
    17: "operating_system",
    18: "lib_rm_version_mismatch",
    20: "memory",
    28: "gpu_not_found",
    999: "unknown",
}
SLOWDOWNS = {
    0x1: "idle",
    0x2: "application_clocks",
    0x4: "power_cap",
    0x8: "hardware",
    0x10: "sync_boost",
    0x20: "software_thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
    0x100: "display_clocks",
}
COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
FABRIC_STATES = {1: "not_started", 2: "in_progress", 3: "completed", 4: "failed"}
FORBIDDEN = ("no_permission", "operating_system")
"""The errors of a GPU that is in order, but another user's."""
_ORDINARY = ("not_supported", "function_not_found")
_FATAL = ("gpu_is_lost", "reset_required")


def code_name(code: int) -> str:
    return CODES.get(code, f"error_{code}")


def _slowdowns(bits: int) -> list[str]:
    found = (1 << place for place in range(bits.bit_length()) if bits >> place & 1)
    return [SLOWDOWNS.get(bit, hex(bit)) for bit in found]


_CONVERSIONS: dict[str, Callable[[int], object]] = {
    "slowdown_reasons": _slowdowns,
    "compute_mode": COMPUTE_MODES.get,
    "fabric_state": FABRIC_STATES.get,
    **dict.fromkeys(("power_watts", "power_limit_watts"), lambda milliwatts: milliwatts / 1000),
    **dict.fromkeys(("ecc_enabled", "mig_enabled", "page_retirement_pending"), bool),
    **dict.fromkeys(("row_remap_pending", "row_remap_failed"), bool),
}


def _processes(raw: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    if isinstance(raw["compute"], int):
        return None
    # A process that does both is in both lists, with the same memory.
    computing = {pid for pid, _ in raw["compute"]}
    drawing = [] if isinstance(raw["graphics"], int) else raw["graphics"]
    lists = {
        "compute": raw["compute"],
        "graphics": [entry for entry in drawing if entry[0] not in computing],
    }
    return [
        {"pid": pid or None, "kind": kind, "used_memory": used}
        for kind, entries in lists.items()
        for pid, used in entries
    ]


def _gpu(raw: Mapping[str, Any]) -> dict[str, Any]:
    readings = raw["readings"]
    codes = {**readings, "processes": raw["compute"] if isinstance(raw["compute"], int) else 0}
    reasons = {field: code_name(-code) for field, code in codes.items() if code < 0}
    fatal = next((reason for reason in reasons.values() if reason in _FATAL), None)
    return {
        **{f: _CONVERSIONS.get(f, int)(value) for f, value in readings.items() if value >= 0},
        **{field: raw[field] for field in ("name", "uuid", "pci_bus_id")},
        "nvml_index": raw["index"],
        "is_mig_slice": raw["is_slice"],
        "processes": _processes(raw),
        "error": code_name(raw["code"]) if raw["code"] else fatal,
        "refused": {field: why for field, why in reasons.items() if why not in _ORDINARY},
    }


def gpu_fields(raw_gpus: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """All but where each GPU stands in CUDA and who its processes are."""
    gpus = [_gpu(raw) for raw in raw_gpus]
    cards = {gpu["nvml_index"]: gpu for gpu in gpus if not gpu["is_mig_slice"]}
    for gpu in gpus:
        if gpu["is_mig_slice"]:
            card = cards[gpu["nvml_index"]]
            gpu.update(parent_uuid=card["uuid"], pci_bus_id=card["pci_bus_id"])
    return gpus


def narrows_link_when_idle(name: str | None) -> bool:
    """Whether a narrow PCIe link may be this card's way to save power."""
    return any(word in (name or "") for word in ("GeForce", "Laptop"))
