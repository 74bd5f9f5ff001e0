import re
from xml.etree import ElementTree

import pytest

import gpuprobe
from fakes.codes import EXCLUSIVE, Clock, Nvml
from fakes.machine import (
    GIB,
    H100_MEMORY,
    MIB,
    benchable_gpu,
    generation,
    gpu,
    small_gpu,
)
from fakes.root import make_root, only

FULL = {"used": 80 * GIB, "neighbours": 1}
TAKEN = {"neighbours": 1, "attributes": EXCLUSIVE}


def failures(report):
    return [(item.id, item.device) for item in report.findings if item.verdict == "fail"]


def timed_gpu(rate, **keys):
    return benchable_gpu(**{"rate.memory": int(rate), **keys})


def test_every_need_met_and_a_kernel_run_on_each(machine):
    host = machine(gpu(), gpu())
    flags = "--gpus 2 --name h100 --min-memory 79GiB --min-free-memory 78GiB --min-capability 9.0"
    assert host.json(
        "check", *flags.split(), "--min-shared-memory=227k", "--min-driver=550", "--idle"
    )["ok"]
    assert host.calls().count("context") == 2
    assert "pattern_write" in host.calls()


def test_every_unmet_need_is_listed_wanted_beside_found(machine):
    report = machine(gpu(used=GIB)).call(
        "check", gpus=8, name="H200", min_memory="80GiB", min_free_memory="78GiB",
        min_shared_memory=232449, min_capability=(10, 0), min_driver="580.100",
    )  # fmt: skip
    assert not report
    assert {
        f.id: (f.evidence["wanted"], f.evidence["found"])
        for f in report.findings
        if f.verdict == "fail"
    } == {
        "check.gpus": (8, 0),
        "check.name": ("H200", "NVIDIA H100 80GB HBM3"),
        "check.min_memory": (80 * GIB, H100_MEMORY),
        "check.min_free_memory": (
            78 * GIB,
            pytest.approx(H100_MEMORY - GIB - 523 * MIB, abs=4 * MIB),
        ),
        "check.min_shared_memory": (232449, 232448),
        "check.min_capability": ("10.0", "9.0"),
        "check.min_driver": ("580.100", "580.65.06"),
    }
    assert "sold as 80 GB" in str(report)
    assert "232,449 bytes" in str(report)


@pytest.mark.parametrize(
    ("wanted", "name", "ok"),
    [("A100", "NVIDIA A100-SXM4-80GB", True), ("rtx4090", "NVIDIA GeForce RTX 4090", True),
     ("A10", "NVIDIA A100-SXM4-80GB", False), ("H200", "NVIDIA GH200 480GB", False)],
)  # fmt: skip
def test_names_match_by_whole_words(machine, wanted, name, ok):
    assert machine(gpu(name=name)).call("check", name=wanted).ok == ok


def test_enough_gpus_may_meet_the_needs_while_others_do_not(machine):
    host = machine(gpu(), gpu("h200"))
    assert host.call("check", min_memory="100GiB")
    assert failures(host.call("check", gpus=2, min_memory="100GiB")) == [
        ("check.min_memory", 0),
        ("check.gpus", None),
    ]


@pytest.mark.parametrize(
    ("keys", "id"),
    [({"stuck_word": 3}, "gpu.wrong_result"), ({"fail": {"context": 999}}, "gpu.error"),
     ({"uncorrected": 2}, "gpu.ecc"), ({"fail": {"pattern_write": "hang"}}, "gpu.hung")],
)  # fmt: skip
def test_one_broken_gpu_fails_the_node(machine, keys, id):
    timeout = 10 if id == "gpu.hung" else 100
    assert failures(machine(gpu(), gpu(**keys)).call("check", timeout=timeout)) == [(id, 1)]


@pytest.mark.parametrize("busy", [FULL, TAKEN, {"neighbours": 1, "used": 78 * GIB}])
def test_a_busy_gpu_does_not_drain_the_node_unless_idle_is_asked(machine, busy):
    host = machine(gpu(**busy))
    assert host.cli("check").returncode == 0
    report = host.call("check", selftest=True, min_bandwidth="80%")
    assert (report.ok, failures(report), report.unchecked[-2:]) == (
        False,
        [],
        ("selftest", "min_bandwidth"),
    )
    assert "skip" in {item.verdict for item in report.findings if item.device == 0}
    assert host.cli("check", "--idle").returncode == 4


@pytest.mark.parametrize(
    ("need", "slow"), [("80%", [1]), ("2.5TB/s", [1]), (1.9e12, []), ("3100 GB/s", [0, 1])]
)
def test_bandwidth(machine, need, slow):
    report = machine(timed_gpu(3e12), timed_gpu(2e12)).call("check", gpus=2, min_bandwidth=need)
    assert [device for id, device in failures(report) if id == "check.min_bandwidth"] == slow
    assert report.ok == (not slow)


def test_a_share_of_an_unknown_peak_is_not_a_pass(machine):
    unknown = timed_gpu(3e12, attributes={"L2CacheSize": MIB, "MemoryClockRate": 0})
    assert "not known" in str(machine(unknown).call("check", min_bandwidth="1%"))


@pytest.mark.parametrize(
    ("need", "slow"), [("80%", [1]), ("800TFLOP/s", [1]), ("0.5 PFLOPS", []), (9.1e14, [0, 1])]
)
def test_flops(machine, need, slow):
    gpus = (timed_gpu(1e12, **{"rate.bf16": int(rate)}) for rate in (9e14, 6e14))
    report = machine(*gpus).call("check", gpus=2, min_flops=need)
    assert [device for id, device in failures(report) if id == "check.min_flops"] == slow


def test_flops_that_the_card_lacks_fail_and_those_that_we_cannot_reach_do_not(machine):
    volta = timed_gpu(1e12, name="Tesla V100-SXM2-16GB", attributes=generation(7, 0))
    assert ("check.min_flops", 0) in failures(machine(volta).call("check", min_flops="1T"))
    host = machine(timed_gpu(1e12, name="NVIDIA B200", attributes=generation(10, 0)))
    report = host.call("check", min_flops="1500T")
    assert (report.ok, failures(report), report.unchecked[-1]) == (False, [], "min_flops")


def test_a_need_that_was_not_judged_is_in_the_last_line_and_exits_5(machine):
    host = machine(gpu(neighbours=1), gpu(**FULL))
    done = host.cli("check", "--selftest", "--min-bandwidth", "80%")
    last_line = done.stdout.splitlines()[-1]
    assert (done.returncode, last_line.partition(":")[0]) == (5, "COULD NOT TELL")
    assert last_line.endswith("selftest, min_bandwidth")
    assert "a kernel on GPU 1" in last_line
    assert [host.cli("check", *flags).returncode for flags in ([], ["--strict"])] == [0, 5]
    assert machine(gpu(used=GIB), nvml=False).cli("check", "--idle").returncode == 5


def test_a_need_is_met_if_enough_other_gpus_surely_meet_it(machine):
    host = machine(timed_gpu(3e12), timed_gpu(3e12, neighbours=1))
    asked = ("check", "--min-bandwidth", "80%")
    codes = [host.cli(*asked, *flags).returncode for flags in ([], ["--gpus=2"], ["--strict"])]
    assert codes == [0, 5, 5]


def test_a_selftest_that_misses_some_sms_is_not_a_whole_check(machine):
    def run(strict):
        import functools

        from gpuprobe._check import under_load

        under_load.selftest = functools.partial(gpuprobe.selftest, width=9, height=9, memory=0)
        return gpuprobe.check(selftest=True, strict=strict)

    host = machine(gpu(usable_sms=66))
    lenient, strict = host.run(run, False), host.run(run, True)
    assert (lenient.ok, lenient.unchecked[-1]) == (True, "GPU 0's other SMs")
    assert (strict.ok, ("selftest.compute", 0) in failures(strict)) == (False, True)


@pytest.mark.parametrize("need", [{"selftest": True}, {"min_flops": "1T"}])
def test_a_need_of_a_full_gpu_is_not_passed_over_in_silence(machine, need):
    host = machine(gpu(**FULL))
    assert (
        "Not checked" in str(host.call("check", **need)),
        bool(host.call("check", strict=True, **need)),
    ) == (True, False)


@pytest.mark.parametrize(
    "keys",
    [
        {"nvml": False},
        {"fail": {"nvmlInit_v2": Nvml.VERSION_MISMATCH}},
        {"fail": {"nvmlDeviceGetTotalEccErrors": Nvml.NO_PERMISSION}},
    ],
    ids=["no NVML", "a broken NVML", "ECC refused"],
)
def test_health_that_was_not_read_is_in_the_last_line_and_strict_fails_it(machine, keys):
    host = machine(gpu(uncorrected=2), **keys)
    lenient, strict = host.cli("check"), host.cli("check", "--strict")
    assert (lenient.returncode, strict.returncode) == (0, 5)
    assert re.search(
        "Not checked: (the GPUs' health|GPU 0's ECC errors)", lenient.stdout.splitlines()[-1]
    )


def test_an_unreadable_kernel_log_is_said_and_fails_nothing(machine):
    def check_in(root):
        import functools

        from gpuprobe._check import run_check

        run_check.survey = functools.partial(run_check.survey, root=root)
        return gpuprobe.check(strict=True)

    host = machine(gpu())
    report = host.run(check_in, make_root(host.folder / "root"))
    assert report.ok
    assert only(report, "log").verdict == "skip"
    assert "Xids were not looked for" in str(report)


def test_a_slow_rate_comes_with_what_the_benchmark_noted(machine):
    hot = timed_gpu(1e12, clock_events=Clock.HARDWARE_THERMAL)
    report = machine(hot, timed_gpu(1e12)).call("check", gpus=2, min_bandwidth="80%")
    slowed, unexplained = (item for item in report.findings if item.id == "check.min_bandwidth")
    assert "by hardware thermal" in slowed.message
    assert unexplained.message.endswith("found 1,000 GB/s")


def test_a_rate_that_an_unused_gpu_has_no_room_for_is_not_blamed_on_its_use(machine):
    report = machine(small_gpu()).call("check", min_bandwidth="80%")
    unmeasured = only(report, "check.min_bandwidth")
    assert unmeasured.verdict == "skip"
    assert "too little memory is free" in unmeasured.message
    assert "in use" not in unmeasured.message


def test_a_job_that_nvml_hides_is_not_idle(machine):
    assert ("check.idle", 0) in failures(machine(gpu(used=30 * GIB)).call("check", idle=True))


@pytest.mark.sweep
def test_the_selftest_is_part_of_the_verdict(machine):
    host = machine(small_gpu(stuck_word=100_000, fail={"life_step": 719}))
    assert host.call("check")
    assert ("selftest.memory", 0) in failures(host.call("check", selftest=True))


def test_no_gpu_is_a_no_with_the_cause(machine):
    report = machine(gpu(), env={"CUDA_VISIBLE_DEVICES": ""}).json("check", exit_code=4)
    assert [item["id"] for item in report["findings"] if item["verdict"] == "fail"] == [
        "mask.hides_all",
        "check.gpus",
    ]


def test_junit(machine):
    host = machine(gpu(name="<b>&\x1b"), gpu(**FULL))
    assert host.cli("check", "--name", "H100", "--gpus", 2, "--junit", "out.xml").returncode == 4
    [suite] = ElementTree.parse(host.folder / "out.xml").getroot()
    skipped = [case.get("name") for case in suite.iterfind("testcase[skipped]")]
    assert [name for name in skipped if name != "log"] == ["gpu.full[1]"]  # root can read the log
    assert (suite.get("tests"), suite.get("failures")) == (str(len(suite)), "2")
    assert suite.get("skipped") == str(len(skipped))
    assert (
        suite.find("testcase[@name='check.name[0]']/failure")
        .get("message")
        .endswith("found <b>&\\x1b")
    )


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("gpus", 0, ValueError), ("gpus", "8", TypeError), ("name", 100, TypeError), ("name", " ", ValueError),
        ("min_memory", "big", ValueError), ("min_capability", "Hopper", ValueError),
        ("min_capability", 8.6, TypeError), ("min_driver", "12.4", ValueError), ("min_driver", [550], TypeError),
        ("min_bandwidth", 0.8, ValueError), ("min_bandwidth", "120%", ValueError), ("min_bandwidth", "nan%", ValueError),
        ("min_bandwidth", "fast", ValueError), ("timeout", -1, ValueError), ("min_flops", 800, ValueError), ("min_flops", "800GB", ValueError),
    ],
)  # fmt: skip
def test_bad_arguments_are_named(name, value, error):
    with pytest.raises(error, match=name):
        gpuprobe.check(**{name: value})


def test_a_gpu_that_our_build_cannot_test_is_not_called_broken(machine):
    host = machine(gpu(fail={"cudaLaunchKernel": 222}))
    assert [host.cli(command).returncode for command in ("check", "doctor")] == [5, 5]
