"""Follows the chain from the hardware to a started CUDA, up to the first broken link."""

from __future__ import annotations

from gpuprobe._diagnosis import hardware_rules, library_rules, mask_rules, node_rules, start_rules
from gpuprobe._report import Finding, finding

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from gpuprobe._diagnosis.facts import Survey

    Rule = Callable[[Survey], Finding | None]
    Holds = Callable[[Survey], Finding | list[Finding]]

# The id, what is checked, the rules that can break the link, and what to say if none does.
_LINKS: tuple[tuple[str, str, Sequence[Rule], Holds], ...] = (
    ("hardware", "the hardware", hardware_rules.HARDWARE_RULES, hardware_rules.hardware_holds),
    ("kernel", "the kernel module", hardware_rules.KERNEL_RULES, hardware_rules.kernel_holds),
    ("nodes", "the device nodes", node_rules.RULES, node_rules.nodes_hold),
    ("library", "the driver's library", library_rules.RULES, library_rules.library_holds),
    ("mask", "CUDA_VISIBLE_DEVICES", mask_rules.RULES, mask_rules.mask_holds),
    ("cuda", "the start of CUDA", start_rules.RULES, start_rules.start_holds),
)


def skipped(id: str, what: str) -> Finding:
    return finding(id, "skip", f"Not checked: {what}.")


def first_fit(rules: Sequence[Rule], survey: Survey) -> Finding | None:
    return next(filter(None, (rule(survey) for rule in rules)), None)


def follow(survey: Survey) -> list[Finding]:
    """Exactly one finding fails if CUDA did not start, and none if it did.

    Sandboxes hide much of /proc, /sys and /dev, so nothing there counts against a CUDA that works.
    """
    findings: list[Finding] = []
    for id, what, rules, holds in _LINKS:
        if any(item.verdict == "fail" for item in findings):
            findings.append(skipped(id, what))
            continue
        found = (first_fit(rules, survey) if survey.start.failure else None) or holds(survey)
        findings += found if isinstance(found, list) else [found]
    return findings


def cause(survey: Survey) -> Finding:
    """Of a failed start."""
    return next(item for item in follow(survey) if item.verdict == "fail")


def one_line(item: Finding) -> str:
    return f"{item.message} {item.fix}" if item.fix else item.message
