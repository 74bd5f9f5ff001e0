"""What is wrong with this card? Every command takes its answer from the table of rules here.

Each rule names the readings that it needs. If NVML withheld any, the rule counts as unchecked.
"""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._properties.card_kinds import is_geforce, is_laptop
from gpuprobe._render.units import in_words, plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Literal

    from gpuprobe._readings.gpu_status import GpuStatus

    Test = Callable[[GpuStatus, "Machine"], "str | None"]
    """Returns the fault as the rest of a sentence that starts with the card's name, or None."""

KERNEL_LOG = "`sudo dmesg | grep -i -e nvrm -e xid` may say more."
RESEAT = f"Reboot. If it happens again, check the card's seating, power and cooling. {KERNEL_LOG}"
_RESET = "Stop its jobs and run `sudo nvidia-smi --gpu-reset -i {card.nvml_index}`, or reboot."
_REBOOT = "Stop its jobs and reboot the machine."
_RECOVERIES = {
    **dict.fromkeys(("reboot", "bus_reset", "system_reboot"), _REBOOT),
    "drain_p2p": "Stop the jobs that copy between GPUs, and then ask again with `gpuprobe status`.",
    "recover_imex_domain": "Recover its IMEX domain: `nvidia-imex-ctl -N` shows the nodes that are down.",
}
_CHECK_FABRIC = "Read Fabric Manager's log (`journalctl -u nvidia-fabricmanager`), and restart it."
_CLOCK_SETTINGS = (
    "application_clocks",
    "sync_boost",
    "display_clocks",
    "board_limit",
    "reliability",
)
_IDLE_FLAGS = ("idle", "software_thermal", "power_cap")  # laptops set the last two when they idle
_HEAT = ("hardware_thermal", "software_thermal")


class Machine:
    """What the rules need to know besides the card itself."""

    def __init__(self, gpus: Sequence[GpuStatus] = (), has_nvswitch: bool | None = None) -> None:
        self.gpus, self.has_nvswitch = gpus, has_nvswitch


def reset_fix(card: GpuStatus) -> str:
    """Say how to recover the card: by a reset, unless its driver asks for another action."""
    return _RECOVERIES.get(card.recovery_action or "", _RESET).format(card=card)


def throttling(clock_reasons: Sequence[str] | None) -> list[str]:
    """Return NVML's reasons for a lowered clock, without idleness and the user's own settings."""
    reasons = clock_reasons or ()
    harmless = (*_CLOCK_SETTINGS, *(_IDLE_FLAGS if "idle" in reasons else ()))
    return [reason for reason in reasons if reason not in harmless]


def sum_throttling(
    clock_states: Sequence[tuple[Sequence[str], float]],
) -> tuple[float | None, list[str] | None]:
    """Return for how long a sampled GPU was throttled, and why. Both are None if NVML did not say."""
    if not clock_states:
        return None, None
    throttled = [(throttling(reasons), seconds) for reasons, seconds in clock_states]
    causes = dict.fromkeys(reason for reasons, _ in throttled for reason in reasons)
    return sum((seconds for reasons, seconds in throttled if reasons), 0.0), list(causes)


def narrows_link_when_idle(card: GpuStatus) -> bool:
    """Say whether a narrow PCIe link may be this card's way to save power."""
    return is_geforce(card.name or "") or is_laptop(card.name or "")


def _lost(card: GpuStatus, machine: Machine) -> str | None:
    return f"cannot be reached by NVML ({card.error})" if card._is_lost() else None


def _needs_recovery(card: GpuStatus, machine: Machine) -> str | None:
    action = (card.recovery_action or "reset").replace("_", " ")
    return f"needs recovery. The driver asks for: {action}" if card._needs_recovery() else None


def _ecc_errors(card: GpuStatus, machine: Machine) -> str | None:
    if errors := card.uncorrected_ecc_errors:
        return f"has had {plural(errors, 'uncorrected ECC error')} since its last reset"
    return None


def _remap_failed(card: GpuStatus, machine: Machine) -> str | None:
    return "has faulty memory that it could not remap" if card.row_remap_failed else None


def _remap_pending(card: GpuStatus, machine: Machine) -> str | None:
    if (card.row_remap_pending or card.page_retirement_pending) and not card.row_remap_failed:
        return "has faulty memory that stays in use until its next reset"
    return None


def _slowed_by(cause: str, reasons: tuple[str, ...], unless: tuple[str, ...] = ()) -> Test:
    def test(card: GpuStatus, machine: Machine) -> str | None:
        active = set(throttling(card.slowdown_reasons))
        applies = active.intersection(reasons) and active.isdisjoint(unless)
        return f"is slowed down by {cause}" if applies else None

    return test


def _low_power_limit(card: GpuStatus, machine: Machine) -> str | None:
    limit, default = card.power_limit_watts, card.default_power_limit_watts
    if limit and default and limit < default:
        watts = f"{limit:,.0f} W, where the default is {default:,.0f} W"
        return f"has a power limit of {watts}, and will be slow under load"
    return None


def _narrow_link(card: GpuStatus, machine: Machine) -> str | None:
    """Judge the link's width. Its generation is not judged, since every idle GPU lowers that."""
    width, widest = card.pcie_width, card.max_pcie_width
    saves_power = narrows_link_when_idle(card) and not card.utilization_percent
    if (
        width
        and widest
        and width < widest
        and not saves_power
        and not _core.is_integrated(card.name)
    ):
        return f"has a PCIe link of x{width}, where x{widest} is possible"
    return None


def _missing_nvlinks(card: GpuStatus, machine: Machine) -> str | None:
    """Compare the card's active NVLinks with those of the other cards of its model."""
    active = card.active_nvlinks
    if active is None or card.mig_enabled:  # NVML reports the links of a MIG card as down
        return None
    same_model = [gpu for gpu in machine.gpus if gpu.name == card.name]
    most_links = max((gpu.active_nvlinks or 0 for gpu in same_model), default=0)
    if active < most_links:
        return f"has {active} NVLinks up, where a sibling has {most_links}"
    # A card that is alone in a virtual machine has its links turned off by design.
    is_cut_off = active == 0 and card.fabric_state == "completed" and len(same_model) > 1
    return "is part of a fabric, and has no NVLink up" if is_cut_off else None


def _may_lack_bridge(card: GpuStatus, machine: Machine) -> bool:
    return card.active_nvlinks == 0 and not machine.has_nvswitch and not card.fabric_state


def _nvlinks_down(card: GpuStatus, machine: Machine) -> str | None:
    return None if _may_lack_bridge(card, machine) else _missing_nvlinks(card, machine)


def _unbridged(card: GpuStatus, machine: Machine) -> str | None:
    return _missing_nvlinks(card, machine) if _may_lack_bridge(card, machine) else None


def _fabric_failed(card: GpuStatus, machine: Machine) -> str | None:
    if card.fabric_state == "failed":
        return "has failed to join its NVLink fabric"
    faults = in_words(card.fabric_faults or ())
    return f"reports a fault of its NVLink fabric: {faults}" if faults else None


def _fabric_unready(card: GpuStatus, machine: Machine) -> str | None:
    is_unready = card.fabric_state not in (None, "completed", "failed") and not card.mig_enabled
    return f"has not joined its NVLink fabric yet ({card.fabric_state})" if is_unready else None


class Rule:
    """A row of RULES. In `fix`, "{card.X}" is a field of the card and "{reset}" is reset_fix()'s text."""

    def __init__(
        self,
        subject: str,
        readings: str,
        test: Test,
        id: str,
        severity: Literal["fail", "warn"],
        fix: str,
    ) -> None:
        self.subject, self.readings, self.test = subject, readings.split(), test
        self.id, self.severity, self.fix = id, severity, fix


_CHECK_BRIDGE = f"{_RESET} If they stay down, check the card's seating or bridge."
# fmt: off
RULES = (
    # The subject, the fields of GpuStatus that the test reads, the test,
    #    the finding's id, its severity, and the fix
    Rule("state", "error", _lost,
         "gpu.lost", "fail", RESEAT),
    Rule("recovery action", "recovery_action", _needs_recovery,
         "gpu.needs_reset", "fail", "{reset}"),
    Rule("ECC errors", "uncorrected_ecc_errors", _ecc_errors,
         "gpu.ecc", "fail", f"{_RESET} If they come back, replace the card."),
    Rule("remapped memory", "row_remap_failed remapped_rows", _remap_failed,
         "gpu.remap_failed", "fail", "Replace the card."),
    Rule("remapped memory", "row_remap_pending page_retirement_pending remapped_rows", _remap_pending,
         "gpu.remap_pending", "warn", _RESET),
    Rule("slowdowns", "slowdown_reasons", _slowed_by("heat", _HEAT),
         "gpu.thermal", "warn", "Check its fans and airflow."),
    Rule("slowdowns", "slowdown_reasons", _slowed_by("the power brake", ("power_brake",)),
         "gpu.power_brake", "warn", "Check the power supply and its cables."),
    # NVML also sets "hardware" for heat and for the power brake. The power cap has no rule: a GPU
    # at full load is meant to reach it.
    Rule("slowdowns", "slowdown_reasons",
         _slowed_by("its hardware protection", ("hardware",), unless=(*_HEAT, "power_brake")),
         "gpu.slowdown", "warn", "Check its cooling and power."),
    Rule("power limit", "power_limit_watts default_power_limit_watts", _low_power_limit,
         "gpu.power_limit", "warn", "Unless that is meant, run `sudo nvidia-smi -i {card.nvml_index} "
         "-pl {card.default_power_limit_watts:.0f}`. If the limit stays, the server's own management "
         "sets it: ask whoever runs the machine."),
    Rule("PCIe link", "pcie_width max_pcie_width", _narrow_link,
         "gpu.pcie", "warn", "Reseat the card, and check its slot and riser. In a virtual machine the "
         "link may be narrow by design: ask the provider."),
    Rule("NVLinks", "active_nvlinks", _nvlinks_down,
         "gpu.nvlink", "fail", _CHECK_BRIDGE),
    Rule("NVLinks", "active_nvlinks", _unbridged,
         "gpu.nvlink", "warn", f"That is by design if it has no bridge. {_CHECK_BRIDGE}"),
    Rule("fabric", "fabric_state fabric_faults", _fabric_failed,
         "gpu.fabric", "fail", _CHECK_FABRIC),
    Rule("fabric", "fabric_state", _fabric_unready,
         "gpu.fabric", "warn", _CHECK_FABRIC),
)
# fmt: on


def _withheld_readings(card: GpuStatus) -> Iterable[str]:
    """List the fields that the card has, but whose values NVML did not give."""
    yield from card.refused
    if card.nvlinks and card.active_nvlinks is None:  # a single link did not answer
        yield "active_nvlinks"
    if card.mig_enabled and card.row_remap_failed is None:  # NVML cannot read it under MIG
        yield "row_remap_failed"
    if any(reason.startswith("0x") for reason in card.slowdown_reasons or ()):  # an unknown reason
        yield "slowdown_reasons"


class Health:
    """The verdict of RULES on one card. `card` is None where NVML does not list the card."""

    def __init__(self, card: GpuStatus | None, machine: Machine) -> None:
        self.card, self._machine = card, machine
        self.unread_rules = list(RULES)
        if card and not card._is_forbidden():
            withheld = set(_withheld_readings(card))
            self.unread_rules = [rule for rule in RULES if not withheld.isdisjoint(rule.readings)]

    @property
    def faults(self) -> dict[Rule, str]:
        """Return each rule that the card breaks, with the fault in words."""
        if self.card is None or self.card._is_forbidden():
            return {}
        return {rule: words for rule in RULES if (words := rule.test(self.card, self._machine))}

    @property
    def is_faulty(self) -> bool | None:
        """Say whether the card must not be used. None means that a fault could not be ruled out."""
        if any(rule.severity == "fail" for rule in self.faults):
            return True
        return None if any(rule.severity == "fail" for rule in self.unread_rules) else False

    @property
    def unread(self) -> str | None:
        """List in words what could not be judged."""
        if len(self.unread_rules) == len(RULES):
            return "health"
        return in_words(list(dict.fromkeys(rule.subject for rule in self.unread_rules)))
