"""check(): one gate for a shell, a container's health check or a scheduler's prolog."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpuprobe._base.deadline import Deadline, check_timeout
from gpuprobe._base.errors import ArgumentError
from gpuprobe._base.report import Finding, Report, finding
from gpuprobe._check.catalogue_rules import catalogue_finding
from gpuprobe._check.full_report import FullReport
from gpuprobe._check.needs import Needs
from gpuprobe._check.rate_needs import Bandwidth, Flops, RateNeed
from gpuprobe._check.under_load import Load
from gpuprobe._doctor.gather import survey
from gpuprobe._doctor.host_rules import host_findings
from gpuprobe._doctor.run_doctor import log_findings, machine_findings
from gpuprobe._doctor.survey_facts import Probe, Survey
from gpuprobe._readings.refusal import BUSY_IDS
from gpuprobe._render.units import plural, release_numbers
from gpuprobe._stress.burn_report import BurnReport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._base.report import Verdict


def _driver_need(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise TypeError(
            f"min_driver must be a release such as '550.54', not {type(value).__name__}"
        )
    match = re.fullmatch(r"[rR]?([0-9]{3,4}(\.[0-9]{1,4}){0,2})", str(value).strip())
    if not match:
        raise ArgumentError(
            f"min_driver must be a driver's release such as 550 or '550.54', not {value!r}"
        )
    return match[1]


def _driver_finding(machine: Survey, wanted: str) -> Finding:
    if (installed := machine.driver) is None:
        message = f"needs driver {wanted}, found none whose release is known"
        skip = finding("check.min_driver", "skip", message, wanted=wanted, found=None)
        return skip._replace(unchecked="min_driver", required=True)
    is_new_enough = release_numbers(installed) >= release_numbers(wanted)
    message = f"needs driver {wanted}, found {installed}"
    verdict: Verdict = "pass" if is_new_enough else "fail"
    return finding("check.min_driver", verdict, message, wanted=wanted, found=installed)


def _worth_showing(findings: list[Finding]) -> list[Finding]:
    """Keep doctor's warnings and failures, its findings about each GPU, and all that is unchecked."""
    return [
        item
        for item in findings
        if item.verdict in ("warn", "fail") or item.device is not None or item.unchecked
    ]


def _health_findings(machine: Survey, idle: bool) -> Iterator[Finding]:
    held_by_caller = {probe.index for probe in machine.probes if probe.shared is False}
    for item in _worth_showing(machine_findings(machine)):
        if item.id not in BUSY_IDS:
            yield item
        elif idle and item.device not in held_by_caller:
            yield item._replace(verdict="fail", unchecked=None)
        else:  # a health check must not drain a node because its GPUs are busy
            yield item._replace(verdict="skip", fix=None)


def _idle_findings(machine: Survey) -> Iterator[Finding]:
    for probe in machine.probes:
        if probe.state != "working" or probe.shared is False:
            continue
        if probe.shared is None:
            message = f"GPU {probe.index}: NVML cannot tell whether other processes use it"
            skip = finding("check.idle", "skip", message, device=probe.index, wanted=0, found=None)
            yield skip._replace(unchecked="idle", required=True)
            continue
        reading = machine.reading(probe.uuid)
        assert reading  # only NVML can say that a GPU is shared
        # Hidden memory counts as one process. A process with an unknown owner may be the caller.
        owners = [process.owner for process in reading._compute_processes()]
        count = (
            len(owners) - ("self" in owners or None in owners) + bool(reading.has_hidden_process)
        )
        noun = "processes" if count > 1 else "process"
        hidden = (
            ", hidden from NVML's list here" if reading.has_hidden_process and count == 1 else ""
        )
        message = f"GPU {probe.index}: needs to be idle, found {count} other {noun}{hidden}"
        yield finding("check.idle", "fail", message, device=probe.index, wanted=0, found=count)


def _unmet_findings(needs: Needs, probe: Probe) -> Iterator[Finding]:
    for need, wanted, actual, message in (
        needs.unmet(probe.properties, probe.free_memory) if probe.properties else ()
    ):
        yield finding(
            f"check.{need}",
            "fail",
            f"GPU {probe.index}: {message}",
            device=probe.index,
            wanted=wanted,
            found=actual,
        )


def _count_gpus(
    machine: Survey, wanted: int, of_machine: list[Finding], of_needs: list[Finding]
) -> list[Finding]:
    """Return the findings `of_needs`, followed by a finding that counts the GPUs which meet them.

    If enough other GPUs meet every need, an unmet or unchecked need of one GPU does not count
    against the machine.
    """
    unfit = {item.device for item in of_machine + of_needs if item._has_failed()}
    fit = {probe.index for probe in machine.probes} - unfit
    surely_fit = fit - {item.device for item in of_needs if item.required}
    message = f"needs {plural(wanted, 'GPU')}, found {len(fit)}"
    if len(fit) < len(machine.probes):
        verb = "meets" if len(fit) == 1 else "meet"
        message += f" of {len(machine.probes)} that {verb} every need"
    if len(fit) >= wanted:
        of_needs = [i._replace(verdict="skip") if i.verdict == "fail" else i for i in of_needs]
    if len(surely_fit) >= wanted:
        of_needs = [item._replace(required=False) for item in of_needs]
    verdict: Verdict = "pass" if len(fit) >= wanted else "fail"
    return [*of_needs, finding("check.gpus", verdict, message, wanted=wanted, found=len(fit))]


def _acceptance_findings(machine: Survey) -> Iterator[Finding]:
    """Yield what only a full check judges without load: each GPU's model, and the host."""
    yield from (catalogue_finding(p.properties, p.index) for p in machine.probes if p.properties)
    yield from host_findings(machine)


def _under_load(
    load: Load, rates: list[RateNeed], selftest: bool, seconds: float | None, known: list[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that count against the machine, and those that other GPUs can make up for.

    The rates come first, since a burn-in leaves the GPUs hot. In a full check every GPU must pass.
    """
    of_rates = load.rate_findings(rates) if rates or load.full else []
    # The self-test reads the cards too, and so repeats what is known of them.
    said = {(item.id, item.device, item.verdict) for item in known}
    of_test = load.selftest_findings(seconds) if selftest else []
    of_test = [item for item in of_test if (item.id, item.device, item.verdict) not in said]
    if load.full:
        return [*of_rates, *of_test], []
    of_machine = [i for i in of_test if not i.unchecked] + [i for i in of_rates if i.device is None]
    return of_machine, [item for item in of_test + of_rates if item not in of_machine]


def _as_strict(item: Finding) -> Finding:
    return item._replace(verdict="fail", required=True) if item.unchecked else item


def check(
    *,
    gpus: int = 1,
    name: str | None = None,
    min_memory: int | str | None = None,
    min_free_memory: int | str | None = None,
    min_shared_memory: int | str | None = None,
    min_capability: str | tuple[int, int] | None = None,
    min_driver: int | str | None = None,
    min_bandwidth: float | str | None = None,
    min_flops: float | str | None = None,
    idle: bool = False,
    selftest: bool = False,
    full: bool = False,
    seconds: float | None = None,
    strict: bool = False,
    timeout: float = 60,
) -> Report:
    """Say whether at least `gpus` GPUs meet every need, and none is broken.

    It runs a kernel on each GPU, in child processes that get `timeout` seconds in all. A GPU that is
    merely busy counts, unless `idle` is given. `min_bandwidth` is about a copy within the GPU's memory:
    bytes a second, text such as "2.5TB/s", or a share of the peak such as "80%". `min_flops` is the
    same for the BF16 rate of the tensor cores, such as "800TFLOP/s". The report is not `ok`
    if a need could not be checked. With `strict`, everything else about the GPUs must be checked too.

    `full` says whether every GPU is as good as it should be. It adds the catalogue's figures, the host,
    a self-test of all free memory, and each rate against a healthy card's; `timeout` is then for each
    GPU. `seconds` adds a self-test with a burn-in of that length, which `timeout` does not count.
    """
    needs = Needs(gpus, name, min_memory, min_free_memory, min_shared_memory, min_capability)
    driver = None if min_driver is None else _driver_need(min_driver)
    wanted_rates = {Bandwidth: min_bandwidth, Flops: min_flops}
    rates = [need(value) for need, value in wanted_rates.items() if value is not None]
    burn_seconds = 0 if seconds is None else check_timeout(seconds, "seconds")
    deadline = Deadline(timeout)
    machine = survey(timeout)
    deadline.extend(burn_seconds + (timeout * len(machine.probes[1:]) if full else 0))
    load = Load(machine, deadline, full)

    def report(findings: list[Finding]) -> Report:
        if full:
            return FullReport._of(machine, findings, load.benchmark)
        return (BurnReport if seconds else Report)(title="Check", findings=findings)

    of_machine = list(_health_findings(machine, idle))
    if machine.obstacle:  # nothing is known about the GPUs, so no need can be judged
        return report(of_machine)

    of_machine += [_driver_finding(machine, driver)] if driver else []
    of_machine += _idle_findings(machine) if idle else []
    of_machine += _acceptance_findings(machine) if full else []
    of_needs = [item for probe in machine.probes for item in _unmet_findings(needs, probe)]
    is_tested = selftest or full or seconds is not None
    against_machine, against_gpus = _under_load(load, rates, is_tested, seconds, of_machine)
    of_machine += against_machine
    of_log = _worth_showing(log_findings(machine))
    of_needs = _count_gpus(machine, needs.gpus, of_machine + of_log, of_needs + against_gpus)
    if strict:  # the kernel's log is exempt, since most users may not read it
        of_machine, of_needs = [*map(_as_strict, of_machine)], [*map(_as_strict, of_needs)]
    return report([*of_machine, *of_log, *of_needs])
