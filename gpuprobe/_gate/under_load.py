"""The parts of check() that put load on the GPUs. A GPU that others use must not fail for that."""

from __future__ import annotations

from contextlib import suppress

from gpuprobe import _core
from gpuprobe._base.deadline import Deadline
from gpuprobe._base.errors import ArgumentError, Error
from gpuprobe._base.report import Finding, finding
from gpuprobe._diagnosis import Probe, Working, unused
from gpuprobe._render.units import scaled
from gpuprobe._stress import Measurement, bench, selftest

_SLOWEST_RATE = 1e6  # anything less was meant as a share, or as GB/s


class Bandwidth:
    """The need `min_bandwidth`: a rate, or a share of the peak."""

    def __init__(self, value: object) -> None:
        wrong = (
            f"min_bandwidth must be like '80%', '2.5TB/s' or 2.5e12 bytes a second, not {value!r}"
        )
        if isinstance(value, bool) or not isinstance(value, (str, int, float)):
            raise TypeError(wrong)
        text = value.strip() if isinstance(value, str) else None
        self.share = self.rate = 0.0
        with suppress(ValueError, OverflowError):
            if text and text.endswith("%"):
                self.share = float(text[:-1]) / 100
            elif text and text[-1].isalpha():
                self.rate = _core.as_size(text.removesuffix("/s"), "min_bandwidth")
            else:
                self.rate = float(value)
        if not (0 < self.share <= 1 or _SLOWEST_RATE <= self.rate < float("inf")):
            raise ArgumentError(wrong)

    def judge(self, copy: Measurement) -> Finding:
        wanted = self.rate or (copy.peak and copy.peak * self.share)
        of_peak = f"{self.share * 100:g}% of its peak"
        need = f"{of_peak}, which is not known (give a rate instead)"
        if wanted:
            need = f"{scaled(wanted, 1e9, 'GB/s')}{f' ({of_peak})' if self.share else ''}"
        return finding(
            "check.min_bandwidth",
            "pass" if wanted and copy.median >= wanted else "fail",
            f"GPU {copy.device}: needs a bandwidth of {need}, found {scaled(copy.median, 1e9, 'GB/s')}",
            device=copy.device,
            wanted=wanted,
            found=copy.median,
        )


def _spared(id: str, probe: Probe, what: str) -> Finding:
    return finding(id, "skip", f"GPU {probe.index}: {what}, since it is in use", device=probe.index)


def bandwidth_findings(working: Working, need: Bandwidth, deadline: Deadline) -> list[Finding]:
    free = unused(working)
    try:
        results = bench(free, progress=False, timeout=deadline.left()).results if free else ()
    except Error as error:
        return [finding("check.min_bandwidth", "fail", f"The bandwidth was not measured. {error}")]
    copies: dict[int | None, Measurement] = {
        item.device: item for item in results if item.name == "copy"
    }
    return [
        need.judge(copies[probe.index])
        if probe.index in copies
        else _spared("check.min_bandwidth", probe, "bandwidth not measured")
        for probe in working
    ]


def selftest_findings(working: Working, deadline: Deadline) -> list[Finding]:
    # What is free beside a job may be what its next step needs.
    findings = [
        _spared("check.selftest", p, "no self-test") for p, others in working.items() if others
    ]
    if devices := unused(working):
        try:
            findings += selftest(devices, progress=False, timeout=deadline.left()).findings
        except Error as error:
            findings.append(
                finding("check.selftest", "fail", f"The self-test did not run. {error}")
            )
    # A job may have taken the GPU since it was probed.
    busy = (_core.CUDA_OUT_OF_MEMORY, _core.CUDA_DEVICE_UNAVAILABLE)
    return [
        item._replace(verdict="skip") if item.evidence.get("code") in busy else item
        for item in findings
    ]
