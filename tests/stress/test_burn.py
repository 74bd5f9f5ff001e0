"""selftest(seconds=...) on fake GPUs."""

import json
import os
import signal
import time

import pytest

import gpuprobe
from fakes.codes import Clock
from fakes.machine import (
    MIB,
    generation,
    small_gpu,
    uuid,
)
from fakes.root import only, problems

QUICK = {"width": 9, "height": 4, "repetitions": 1, "memory": "1MiB", "seed": 5}
FLAGS = [text for name, value in QUICK.items() for text in (f"--{name}", value)]
IN_THE_BURN = {"trouble_from": "cudaSetDeviceFlags"}  # only the burn-in makes that call
SLOWDOWN = ("selftest.slowdown", "warn", 0)
LONG = 600  # seconds, for a burn-in that something must end early


def volta(**keys):
    """It has few units, so that the fake has little to compute."""
    return small_gpu(**{"name": "Volta", "attributes": generation(7, 0), "real_time": 1, **keys})


def test_a_healthy_burn_reports_its_figures_and_the_power_cap_is_no_warning(machine):
    hot = volta(
        milliwatts=690_000,
        temperature=71,
        sm_mhz=1500,
        clock_events=Clock.POWER_CAP,
        pcie_replays=99,
    )
    report = machine(hot, log=None).call("selftest", seconds=1.5, **QUICK)
    burn = only(report, "selftest.burn")
    assert (problems(report), burn.verdict) == ([], "pass")
    assert list(burn.evidence["flops_by_type"]) == ["fp16", "fp32", "fp64"]
    assert "TFLOP/s of FP64, 690 W of 700, up to 71 C, 1,500 MHz, throttled for " in burn.message
    assert 1e11 < burn.evidence["flops"] <= 1e13  # the fake's own rate
    assert min(burn.evidence["link_bytes"], burn.evidence["throttled_seconds"]) > 0
    soak = only(report, "selftest.soak")
    assert (soak.verdict, soak.evidence["seconds"] >= 1.5) == ("pass", True)
    assert report._repr_html_().count("<polyline") == 4
    assert isinstance(report, gpuprobe.Report)


@pytest.mark.parametrize(
    ("keys", "id", "words"),
    [
        ({"wrong.volta_fp16": 7, "wrong_from": 8}, "compute", "tensor fp16 results on SM 7"),
        ({"wrong.scalar_fp64": 9, "wrong_from": 2}, "compute", "fp64 results on SM 9"),
        ({"wrong.fma_fp32": 3}, "compute", "fp32 results on SM 3"),
        ({"wrong.fma_fp64": 4}, "compute", "fp64 results on SM 4"),
        ({"garbles_uploads_from": 2 << 20}, "host_link", "to the host and back"),
        ({"xid": 48}, "xid", "Xid 48, a double-bit ECC error"),
        ({"xid": 94}, "xid", "Xid 94"),
        ({"xid": 9999}, "xid", "Xid 9999"),
    ],
)
def test_a_fault_ends_the_burn_and_exits_4(machine, keys, id, words):
    report = machine(volta(**keys, **IN_THE_BURN), log=None).json(
        "selftest", *FLAGS, "--seconds", LONG, exit_code=4
    )
    verdicts = {item["id"]: item["verdict"] for item in report["findings"]}
    [failure] = [item for item in report["findings"] if item["verdict"] == "fail"]
    assert (failure["id"], words in failure["message"]) == (f"selftest.{id}", True)
    assert uuid(0) in failure["message"]
    assert (verdicts["selftest.burn"], verdicts["selftest.soak"]) == ("skip", "skip")


@pytest.mark.parametrize(
    "change", [("gpu0.stuck_word", 5), ("gpu0.stuck_word", 130_000), ("gpu0.broken_link_to", 1)]
)
def test_memory_and_links_that_go_bad_meanwhile_are_found(machine, change):
    def burn(change):
        from gpuprobe import _core

        def watch(states):
            inside.change(*change)
            last[:] = states
            state = states[0]
            return not (
                state["bad_words_by_peer"] if "link" in change[0] else state["memory"]["bad_words"]
            )

        last = []
        _core.burn_in([(0, 1 << 20), (1, 0)], 1, 600, watch, None)
        return last[0]["has_failed"], inside.held().keys() - {"context", "current", "reference"}

    assert machine(volta(), volta(), log=None).run(burn, change) == (True, set())


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({"xid": 31, "nvlinks": 2, "nvlink_errors": 40}, []),
        ({"grows.uncorrected": 1}, [("selftest.ecc", "fail", 0)]),
        ({"clock_events": Clock.SOFTWARE_THERMAL}, [("gpu.thermal", "warn", 0), SLOWDOWN]),
        (
            {"clock_events": Clock.HARDWARE | Clock.POWER_BRAKE},
            [("gpu.power_brake", "warn", 0), SLOWDOWN],
        ),
        ({"grows.corrected": 1}, [("selftest.corrected_ecc", "warn", 0)]),
        ({"grows.corrected_rows": 1}, [("selftest.remapped_rows", "warn", 0)]),
        ({"grows.pcie_replays": 100}, [("selftest.link_errors", "warn", 0)]),
        ({"nvlinks": 2, "grows.nvlink_errors": 1}, [("selftest.link_errors", "warn", 0)]),
        (
            {"xid": 8, "neighbours": 1, "first_pid": 1, "memory": 256 * MIB},
            [("selftest.xid", "warn", 0)],
        ),
    ],
)
def test_counters_count_by_growth_and_xids_by_their_kind(machine, keys, found):
    assert (
        problems(machine(volta(**keys), log=None).call("selftest", seconds=0.3, **QUICK)) == found
    )


def test_a_card_with_old_ecc_errors_fails_though_its_burn_in_passes(machine):
    report = machine(volta(uncorrected=3), log=None).call("selftest", seconds=1, **QUICK)
    assert problems(report) == [("gpu.ecc", "fail", 0)]
    assert only(report, "selftest.soak").verdict == "pass"


def test_a_fault_that_the_load_brings_out_fails_the_burn(machine):
    card = volta(**{"grows.remap_failed": 1}, **IN_THE_BURN)
    report = machine(card, log=None).call("selftest", seconds=0.3, **QUICK)
    assert problems(report) == [("gpu.remap_failed", "fail", 0)]
    assert only(report, "selftest.burn").verdict == "skip"


@pytest.mark.parametrize("seconds", [None, LONG])
def test_errors_during_the_memory_test_fail_and_no_burn_in_begins(machine, seconds):
    card = volta(xid=48, trouble_from="pattern_check", **{"grows.uncorrected": 1})
    report = machine(card, log=None).call("selftest", seconds=seconds, **QUICK)
    assert problems(report) == [("selftest.xid", "fail", 0), ("selftest.ecc", "fail", 0)]
    assert "selftest.burn" not in {item.id for item in report.findings}


def test_the_cards_errors_are_reported_beside_the_step_that_they_ended(machine):
    card = volta(xid=48, trouble_from="pattern_check", fail={"pattern_check": "214@3"})
    report = machine(card, log=None).call("selftest", **QUICK)
    assert problems(report) == [("selftest.error", "fail", 0), ("selftest.xid", "fail", 0)]


@pytest.mark.sweep
def test_the_load_pauses_and_the_pause_is_no_part_of_any_rate(machine):
    def burn():
        from gpuprobe import _core

        seen = []
        _core.burn_in([(0, 4096)], 1, 4, lambda states: seen.append(states[0]) or True, None)
        return seen[-1]["seconds"] - sum(heat["seconds"] for heat in seen[-1]["heat"])

    # On a busy CPU, one round of the fake can outlast the whole pause.
    host = machine(volta(), log=None)
    assert any(0.001 < host.run(burn) <= 0.5 for _ in range(4))


@pytest.mark.sweep
def test_time_in_which_the_burn_in_is_suspended_does_not_count(machine):
    host = machine(volta())
    arguments = "selftest", *FLAGS, "--seconds", 2.5, "--json"
    with host.start("-m", "gpuprobe", *arguments) as process:
        host.wait_for("cudaSetDeviceFlags", process)
        while host.calls().count("fma_fp32") < 3:  # two launches only choose the product's length
            time.sleep(0.02)
        child = int(host.log.read_text().splitlines()[-2].split()[0])
        os.kill(child, signal.SIGSTOP)
        time.sleep(4)
        os.kill(child, signal.SIGCONT)
        report = json.loads(process.communicate(timeout=30)[0])
    [soak] = (item for item in report["findings"] if item["id"] == "selftest.soak")
    assert (soak["verdict"], 2.5 <= soak["evidence"]["seconds"] < 4) == ("pass", True)


def test_a_pcie_link_may_replay_once_in_a_trillion_bits():
    allowed = gpuprobe._core.pcie_allowed_replays
    assert allowed(1, 1, 500) == pytest.approx(1)  # 2 Gbit/s
    assert allowed(5, 16, 60) == pytest.approx(30.2, abs=0.1)  # 63 GB/s
    assert allowed(0, 0, 60) == 0


def test_replays_are_judged_by_the_whole_time_and_a_counter_that_stops_is_named(machine):
    def judge():
        from gpuprobe._stress import card_changes

        gpu, status = gpuprobe.device_properties(), gpuprobe.status()

        def facts(seconds, **readings):
            now = status._replace(gpus=[status.gpus[0]._replace(**readings)])
            healths = (each._health_of(gpu.uuid) for each in (status, now))
            return card_changes.CardFacts(gpu, {}, *healths, seconds)

        warnings = [len(card_changes.judge(facts(s, pcie_replays=100))) for s in (1, 3600)]
        return warnings, facts(1, pcie_replays=None).growth_of_known_counters()

    assert machine(volta()).run(judge) == ([1, 0], {"ECC errors": 0, "link errors": None})


def test_only_a_like_gpu_is_a_sibling(machine):
    def judge(rates):
        from gpuprobe._stress.burn_rules import BurnFacts, _behind_siblings
        from gpuprobe._stress.card_changes import CardFacts

        states = ({"heat": [{"type": "fp16", "operations": rate, "seconds": 1}]} for rate in rates)
        everyone = [
            BurnFacts(CardFacts(gpu, {}, None, None), gpu, state)
            for gpu, state in zip(gpuprobe.devices(), states, strict=True)
        ]
        return [item.device for facts in everyone for item in _behind_siblings(facts, everyone)]

    host = machine(volta(), volta(), volta(), volta(name="Another"))
    assert [host.run(judge, rates) for rates in ([100, 89, 100, 20], [100, 91, 100, 20])] == [
        [1],
        [],
    ]


def test_without_nvml_the_answer_says_what_was_not_watched(machine):
    report = machine(volta(), nvml=False, log=None).call("selftest", seconds=0.3, **QUICK)
    assert "Xids, ECC errors, slowdowns and link errors" in only(report, "selftest.sensors").message
    assert only(report, "selftest.burn").evidence["xids"] is None


def test_without_nvml_the_chart_still_has_the_rate(machine):
    report = machine(volta(), nvml=False, log=None).call("selftest", seconds=1.5, **QUICK)
    evidence = only(report, "selftest.burn").evidence
    times, rates = zip(*evidence["timeline"]["flops"], strict=True)
    assert list(times) == sorted(set(times))
    assert 0 < times[0] <= times[-1] <= evidence["seconds"]
    assert 1e10 < min(rates) <= max(rates) <= 1e13  # the fake's own rate
    assert report._repr_html_().count("<polyline") == 1


def test_nvlinks_whose_errors_are_not_counted_are_named(machine):
    cards = volta(nvlinks=2), volta(nvlinks=2, nvlink_replays="absent")
    report = machine(*cards, log=None).call("selftest", seconds=0.3, **QUICK)
    sensors = only(report, "selftest.sensors")
    assert (sensors.device, sensors.evidence["unseen"]) == (1, ("NVLink errors",))


def test_an_error_of_cuda_names_its_gpu(machine):
    host = machine(volta(), volta(fail={"cudaSetDeviceFlags": 719}), log=None)
    error = only(host.call("selftest", seconds=LONG, **QUICK), "selftest.error")
    assert (error.device, error.evidence["code"]) == (1, 719)


def test_an_error_in_a_thread_ends_the_burn(machine):
    host = machine(volta(fail={"volta_fp16": "719@9"}), log=None)
    report = host.call("selftest", seconds=LONG, **QUICK)
    assert only(report, "selftest.error").evidence["code"] == 719
    assert only(report, "selftest.burn").verdict == "skip"


@pytest.mark.sweep
@pytest.mark.parametrize("call", ["life_step", "cudaMemcpyPeerAsync", "cudaSetDeviceFlags"])
def test_a_hang_is_reported_soon_however_long_the_burn(machine, call):
    def run(quick, seconds):
        from gpuprobe._stress import step_log

        step_log.STALL_SECONDS, step_log.SILENCE_SECONDS = 3, 5
        return gpuprobe.selftest(seconds=seconds, **quick)

    # The tests before the burn-in make six such copies.
    fault = "hang@40" if call == "cudaMemcpyPeerAsync" else "hang"
    keys = {"fail": {call: fault}}
    host = machine(volta(**keys), volta(**keys), log=None)
    hung = only(host.run(run, QUICK, LONG), "selftest.error")
    assert (hung.evidence["timed_out"], "may be hung" in hung.message) == (True, True)
    assert len(hung.evidence["suspects"]) == (2 if call == "cudaSetDeviceFlags" else 1)


def test_the_limits_for_a_hang_add_up_to_under_a_minute():
    from gpuprobe._stress import step_log

    assert step_log.STALL_SECONDS + step_log.SILENCE_SECONDS < 60


@pytest.mark.sweep
def test_a_timeout_that_is_too_short_blames_no_gpu(machine):
    host = machine(volta(), log=None)
    refusal = host.cli("selftest", "--seconds", 5, "--timeout", 3)
    assert (refusal.returncode, "longer than seconds" in refusal.stderr) == (2, True)
    error = only(host.call("selftest", seconds=7.99, timeout=8, **QUICK), "selftest.error")
    assert (error.evidence["suspects"], "hung" in error.message) == ((), False)


def test_ctrl_c_prints_what_was_found_so_far(machine):
    arguments = "selftest", *FLAGS, "--seconds", LONG, "--progress", "--json"
    with machine(volta(clock_events=Clock.HARDWARE_THERMAL), log=None).start(
        "-m", "gpuprobe", *arguments
    ) as process:
        while " W, 31 C, 345 MHz" not in (line := process.stderr.readline()):
            assert line
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=30)[0])
    verdicts = {item["id"]: item["verdict"] for item in report["findings"]}
    assert (process.returncode, report["ok"]) == (130, False)
    assert {
        "selftest.memory": "pass",
        "selftest.burn": "skip",
        "selftest.slowdown": "warn",
    }.items() <= verdicts.items()


def test_in_python_the_interrupt_carries_the_report(machine):
    def run(quick, seconds):
        def interrupt_in_the_burn(done):
            if done > 0.05:
                raise KeyboardInterrupt

        try:
            gpuprobe.selftest(seconds=seconds, progress=interrupt_in_the_burn, **quick)
        except KeyboardInterrupt as interrupt:
            return str(interrupt), interrupt.report

    text, report = machine(volta(), log=None).run(run, QUICK, LONG)
    assert ("and cut short" in text, report.findings[-1].id) == (True, "selftest.interrupted")
