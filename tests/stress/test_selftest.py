import os
import select
import signal

import pytest

import gpuprobe
from fakes.machine import GIB, MIB, small_gpu, uuid

SMALL = {"width": 70, "height": 45, "repetitions": 12, "memory": "3MiB", "seed": 5}
FLAGS = [text for name, value in SMALL.items() for text in (f"--{name}", value)]


def of(report, name, verdict=None):
    return [
        f for f in report.findings if f.id == f"selftest.{name}" and verdict in (None, f.verdict)
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_healthy_gpus_pass(machine, count):
    report = machine(*[small_gpu()] * count).call("selftest", **SMALL)
    assert report
    assert [f.evidence["bytes"] for f in of(report, "memory", "pass")] == [3 * MIB] * count
    assert [len(f.evidence["devices"]) for f in of(report, "life", "pass")] == list(
        range(1, count + 1)
    )
    links = {
        (f.device, f.evidence["peer"]) for f in of(report, "peer", "pass") if f.evidence["direct"]
    }
    assert links == {(a, b) for a in range(count) for b in range(count) if a != b}
    assert "seed 5" in str(report)


def test_the_caller_makes_no_cuda_call(machine):
    def run(small):
        assert gpuprobe.selftest(["cuda"], **small)
        assert gpuprobe.bench(0).results
        return inside.calls("cuInit"), inside.calls("cudaGetDeviceCount")

    assert machine(small_gpu()).run(run, SMALL) == (0, 0)


def test_indices_mean_what_they_mean_in_the_caller(machine):
    def run(small):
        import os

        inside.set_device(1)
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        return [gpuprobe.selftest(d, **small).findings[0].evidence["uuid"] for d in (0, "cuda")]

    host = machine(*[small_gpu()] * 3, env={"CUDA_VISIBLE_DEVICES": "2,1"})
    assert host.run(run, SMALL) == [uuid(2), uuid(1)]


@pytest.mark.parametrize("keys", [{"no_peers": 1}, {"fail": {"cudaDeviceEnablePeerAccess": 711}}])
def test_without_peer_access_copies_go_through_the_host(machine, keys):
    report = machine(small_gpu(**keys), small_gpu(**keys)).call("selftest", **SMALL)
    assert report
    assert [f.evidence["direct"] for f in of(report, "peer", "pass")] == [False, False]


def test_a_link_that_delivers_zeros_is_named_with_its_direction(machine):
    host = machine(small_gpu(), small_gpu(), small_gpu(broken_link_to=1))
    report = host.call("selftest", **SMALL)
    [link] = of(report, "peer", "fail")
    assert (link.device, link.evidence["peer"]) == (2, 1)
    assert link.message.index(uuid(2)) < link.message.index(uuid(1))
    [life] = of(report, "life", "fail")
    assert "suspect the links" in life.message
    assert ("IOMMU" in life.fix, "out of service" in life.fix) == (True, False)
    assert host.cli("selftest", *FLAGS).returncode == 4


def test_one_bad_gpu_is_named_though_its_errors_spread(machine):
    gpus = [small_gpu(miscomputes=1 if number == 2 else None) for number in range(4)]
    [life] = of(machine(*gpus).call("selftest", startwith=4, **SMALL), "life")
    assert sum(map(bool, life.evidence["wrong_cells"])) > 1
    assert (life.verdict, life.device, life.evidence["suspects"]) == ("fail", 2, (2,))
    assert f"GPU 2 ({uuid(2)}, PCI 0000:03:00.0)" in life.message


def test_all_memory_is_gathered_from_pieces(machine):
    report = machine(small_gpu(largest_block=10 * MIB)).call(
        "selftest", **{**SMALL, "memory": "all"}
    )
    assert (
        of(report, "memory", "pass")[0].evidence["bytes"] == 58 * MIB
    )  # less a context and a page


def test_an_integrated_gpu_never_gets_all_memory(machine):
    report = machine(small_gpu(attributes={"Integrated": 1})).call(
        "selftest", **{**SMALL, "memory": "all"}
    )
    assert of(report, "memory", "warn")[0].evidence["bytes"] == 16 * MIB


def test_less_memory_than_asked_for_is_a_warning(machine):
    report = machine(small_gpu()).call("selftest", **{**SMALL, "memory": GIB})
    assert report
    assert "no more was free" in of(report, "memory", "warn")[0].message


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fail": {"pattern_check": "hang"}}, "no answer within"),
        ({"fail": {"pattern_check": "crash"}}, "process died"),
        ({"fail": {"pattern_check": 214}}, "ECC"),
    ],
)
def test_one_lost_gpu_does_not_hide_the_others(machine, keys, cause):
    host = machine(small_gpu(), small_gpu(**keys), small_gpu())
    report = host.json(
        "selftest", *FLAGS, "--timeout", 14 if "answer" in cause else 100, exit_code=1
    )
    [lost] = [item for item in report["findings"] if item["verdict"] == "fail"]
    assert (lost["id"], lost["device"]) == ("selftest.error", 1)
    assert cause in lost["message"]
    assert report["findings"][-1]["evidence"]["devices"] == [0, 2]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"used": 63 * MIB}, "too little of its memory is free"),
        ({"neighbours": 1, "attributes": {"ComputeMode": 3}}, "admits no further process"),
        ({"neighbours": 1}, "another process computes on this GPU, and may need the"),
    ],
)
def test_a_busy_gpu_exits_5_and_the_others_are_tested(machine, keys, cause):
    host = machine(small_gpu(), small_gpu(**keys), small_gpu())
    report = host.json("selftest", *FLAGS, exit_code=5)
    [busy] = [item for item in report["findings"] if item["verdict"] != "pass"]
    assert (busy["id"], busy["verdict"], busy["device"]) == ("selftest.error", "skip", 1)
    assert cause in busy["message"]
    assert (report["ok"], report["unchecked"]) == (False, ["GPU 1"])
    assert report["findings"][-1]["evidence"]["devices"] == [0, 2]


def test_a_wrong_result_outranks_a_busy_gpu(machine):
    host = machine(small_gpu(stuck_word=1000), small_gpu(used=63 * MIB))
    assert host.cli("selftest", *FLAGS).returncode == 4


@pytest.mark.parametrize(
    ("neighbour", "nvml", "words"),
    [
        ({"neighbours": 1, "used": 7 * GIB}, True, "another process computes"),
        ({"hidden": 7 * GIB}, True, "another process computes"),
        ({"hidden": 7 * GIB}, False, "another process may be computing"),
    ],
)
@pytest.mark.parametrize(("memory", "ok"), [(GIB, True), ("all", False)])
def test_a_neighbour_keeps_three_quarters_of_the_free_memory(
    machine, neighbour, nvml, words, memory, ok
):
    host = machine(small_gpu(7 * GIB + 132 * MIB, **neighbour), nvml=nvml)
    report = host.call("selftest", **{**SMALL, "memory": memory})
    [tested] = of(report, "memory", "warn")
    assert tested.evidence["bytes"] == 32 * MIB  # of the 128 MiB that the context leaves
    assert words in tested.message
    assert (report.ok, tested.unchecked) == (ok, "part of GPU 0's memory")


@pytest.mark.parametrize(("memory", "ok"), [("1GiB", True), ("2GiB", False)])
def test_beside_a_job_little_is_taken_however_much_is_free(machine, memory, ok):
    report = machine(small_gpu(8 * GIB, neighbours=1)).call(
        "selftest", **{**SMALL, "memory": memory}
    )
    assert (of(report, "memory", "warn")[0].evidence["bytes"], report.ok) == (256 * MIB, ok)


def test_an_empty_gpu_without_nvml_is_tested_whole_and_its_health_is_unchecked(machine):
    report = machine(small_gpu(), nvml=False).call("selftest", **{**SMALL, "memory": "all"})
    assert of(report, "memory", "pass")[0].evidence["bytes"] == 58 * MIB
    assert (report.ok, report.unchecked) == (True, ("GPU 0's health",))


@pytest.mark.parametrize(
    ("keys", "id", "verdict", "code"),
    [
        ({"uncorrected": 2}, "gpu.ecc", "fail", 4),
        ({"limit_milliwatts": 200_000}, "gpu.power_limit", "warn", 0),
    ],
)
def test_a_fault_of_the_card_is_reported_though_every_test_passes(machine, keys, id, verdict, code):
    report = machine(small_gpu(), small_gpu(**keys)).json("selftest", *FLAGS, exit_code=code)
    [fault] = [item for item in report["findings"] if item["verdict"] != "pass"]
    assert (fault["id"], fault["verdict"], fault["device"]) == (id, verdict, 1)


@pytest.mark.sweep
def test_a_life_kernel_that_hangs_is_blamed_on_the_gpu_that_joined(machine):
    host = machine(small_gpu(), small_gpu(fail={"life_step": "hang"}))
    report = host.call("selftest", timeout=8, **SMALL)
    [hung] = of(report, "error")
    assert (hung.device, hung.evidence["timed_out"], bool(report)) == (1, True, False)
    assert len(of(report, "life", "pass")) == 1


@pytest.mark.parametrize("fault", ["life", "memory", "peer", "compute"])
@pytest.mark.parametrize("count", [1, 2])
def test_an_injected_fault_exits_4(machine, fault, count):
    report = machine(*[small_gpu()] * count).json(
        "selftest", *FLAGS, "--inject-fault", fault, exit_code=4
    )
    [failure] = [item for item in report["findings"] if item["verdict"] == "fail"]
    assert failure["id"] == f"selftest.{fault}"
    assert "on purpose" in failure["message"]


@pytest.mark.parametrize(
    ("flags", "keys", "code"),
    [
        (["--num_gpus", 1, "--random_seed", 3], {}, 0),
        (["--gpus", -1, "--startwith", 2], {}, 0),
        ([], {"no_driver": 1}, 1),
        ([], {"fail": {"cuInit": 999}}, 1),
        (["--gpus", 3], {}, 1),
        (["--startwith", 3], {}, 2),
        (["--startwith", 0], {}, 2),
        (["--gpus", 1, "--startwith", 2], {}, 2),
        (["--height", 1], {}, 2),
        (["--device", "0,5"], {}, 2),
        ([], {"fail": {"cudaEventDestroy": 999}}, 3),
        (["--inject-fault", "life"], {"fail": {"cudaEventDestroy": 999}}, 4),
    ],
)
def test_exit_codes(machine, flags, keys, code):
    done = machine(small_gpu(), small_gpu(), **keys).cli("selftest", *FLAGS, *flags)
    assert done.returncode == code, done.stdout + done.stderr


def test_a_repeated_device_tests_no_link(machine):
    done = machine(small_gpu()).cli("selftest", *FLAGS, "--device", "0,0,0,0")
    assert done.returncode == 0
    assert "Life on 4 slabs" in done.stdout
    assert "No link was tested" in done.stdout


def test_progress_reaches_a_function_and_a_bar(machine):
    def run(small):
        shares = []
        gpuprobe.selftest(progress=shares.append, **small)
        return shares

    host = machine(small_gpu())
    shares = host.run(run, SMALL)
    assert (shares, shares[-1], len(shares) > 5) == (sorted(shares), 1, True)
    assert "%|" in host.cli("selftest", *FLAGS, "--progress").stderr
    assert host.cli("selftest", *FLAGS).stderr == ""


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_child_outlives_the_caller(machine, sent, code):
    host = machine(small_gpu(fail={"life_step": "hang"}))
    with host.start("-m", "gpuprobe", "selftest", *FLAGS) as process:
        host.wait_for("life_step", process)
        child = os.pidfd_open(int(host.log.read_text().split()[-2]))
        process.send_signal(sent)
        assert (process.wait(30), process.stderr.read()) == (code, "")
    assert select.select([child], [], [], 30)[0]
    os.close(child)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("width", 0, ValueError),
        ("height", 2**70, ValueError),
        ("repetitions", "9", TypeError),
        ("seed", -1, ValueError),
        ("memory", "most", ValueError),
        ("seconds", float("nan"), ValueError),
        ("timeout", 0, ValueError),
        ("inject_fault", "disk", ValueError),
        ("progress", "yes", TypeError),
        ("devices", [], ValueError),
    ],
)
def test_bad_arguments_are_named(name, value, error):
    with pytest.raises(error, match=name):
        gpuprobe.selftest(**{name: value})
