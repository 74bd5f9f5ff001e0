"""The findings from NVML's readings, which show faults that a small kernel does not."""

from __future__ import annotations

from gpuprobe._base.report import Finding, finding
from gpuprobe._cuda_start.fixes import mig_fix
from gpuprobe._doctor.probe_rules import label
from gpuprobe._doctor.survey_facts import Probe, Survey
from gpuprobe._readings.card_faults import KERNEL_LOG
from gpuprobe._readings.health_findings import fault_findings, unread_finding
from gpuprobe._readings.placement import VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


_HEALTH = "the GPUs' health"
_WHY_UNSEEN = ("gpu.lost", "gpu.needs_reset")


def health(survey: Survey, probe: Probe) -> list[Finding]:
    return fault_findings(
        survey.status._health_of(probe.uuid), label(probe), probe.index, probe.uuid
    )


def unseen_cards(survey: Survey) -> Iterator[Finding]:
    """Report the cards that NVML lists and CUDA silently leaves out."""
    probed = {survey.status._card_of(uuid) for uuid in survey.start.uuids}
    # With CUDA_VISIBLE_DEVICES set, this process may never have been meant to use the card.
    masked = VARIABLE in survey.host.environment
    for card in survey.status.gpus:
        if card in probed or card.is_mig_slice:
            continue
        name = f"nvidia-smi's GPU {card.nvml_index}"
        for fault in fault_findings(survey.status._health_of(card), name, None, card.uuid):
            if fault.id in _WHY_UNSEEN:
                yield fault._replace(verdict="warn") if masked else fault
    for card in survey.status._empty_mig_cards():
        message = (
            f"nvidia-smi's GPU {card.nvml_index} has MIG on and no slices, so CUDA cannot use it."
        )
        yield finding("gpu.mig", "warn", message, fix=mig_fix(card), uuid=card.uuid)


def nvml_finding(survey: Survey) -> Finding:
    error = survey.nvml_error
    if survey.status.gpus and error is None:
        unread = unread_finding({p.index: survey.status._health_of(p.uuid) for p in survey.probes})
        return unread or finding("nvml", "pass", "NVML answers, so the GPUs' health was read too.")
    message = f"The GPUs' health was not read. {survey.status.reason}"
    if error == "hung":
        return finding("nvml.hung", "fail", message, fix=KERNEL_LOG, error=error)
    if error in (None, "library_not_found", "driver_not_loaded", "not_supported"):
        return finding("nvml", "skip", message, unchecked=_HEALTH, error=error)  # NVML is optional
    return finding("nvml.error", "warn", message, unchecked=_HEALTH, error=error)
