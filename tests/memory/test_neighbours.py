"""Our probes beside each other and beside other processes."""

import json

import pytest

import gpuprobe
from fakes.codes import EXCLUSIVE, Nvml
from fakes.machine import (
    GIB,
    MIB,
    benchable_gpu,
    gpu,
)


def trial(host, change):
    """A process that is in the middle of a trial."""
    code = f"import gpuprobe; from fakes import inside; inside.change{change}; gpuprobe.max_alloc()"
    host.wait_for("cudaMalloc", process := host.start("-c", code))
    return process


def test_trials_on_one_gpu_take_turns(machine):
    host = machine(gpu(), **{"slow.cudaMalloc": 150})
    started = [host.start("-m", "gpuprobe", "max-alloc", "--json") for _ in range(4)]
    assert all(json.loads(process.communicate()[0])["measured"] for process in started)
    contexts = [call for call in host.calls() if call in ("cuCtxCreate_v2", "cuCtxDestroy_v2")]
    assert contexts == ["cuCtxCreate_v2", "cuCtxDestroy_v2"] * 4


@pytest.mark.parametrize(
    ("probe", "reading"),
    [
        ("memory_info", "nvmlDeviceGetMemoryInfo_v2"),
        ("bench", "cudaSetDevice"),
    ],
)
def test_another_probe_waits_for_a_trial(machine, probe, reading):
    host = machine(benchable_gpu())
    with trial(host, ("slow.cuCtxDestroy_v2", 1500)) as holder:
        host.run(call_by_name, probe)
        log = [line.split() for line in host.log.read_text().splitlines()]
        first = next(
            i for i, (pid, call) in enumerate(log) if call == reading and int(pid) != holder.pid
        )
        assert first > host.calls().index("cuCtxDestroy_v2")


def test_check_does_not_take_a_trial_for_a_job(machine):
    host = machine(gpu())
    with trial(host, ("slow.cuCtxDestroy_v2", 1500)):
        assert host.cli("check", "--idle").returncode == 0


def call_by_name(name):
    getattr(gpuprobe, name)()


@pytest.mark.sweep
def test_a_holder_that_hangs_or_dies_blocks_nobody(machine):
    host = machine(gpu(), gpu())
    with trial(host, ("fail.cudaMalloc", "hang")) as stuck:
        assert host.call("max_alloc", 1).measured
        beside = host.call("max_alloc", 0)
        stuck.kill()
    assert (beside > 78 * GIB, beside.measured, "for too long" in beside.reason) == (
        True,
        False,
        True,
    )
    assert host.call("max_alloc", 0).measured


@pytest.mark.parametrize(
    ("free", "least", "most"), [(319 * MIB, 0, 0), (10 * GIB, 9.4 * GIB, 10 * GIB - 523 * MIB)]
)
def test_an_estimate_beside_a_job_makes_no_context(machine, free, least, most):
    host = machine(gpu(neighbours=1, used=gpu()["memory"] - free))
    found = host.call("max_alloc")
    assert (least <= found <= most, found.measured, "context" in host.calls()) == (
        True,
        False,
        False,
    )


def test_an_mps_server_in_exclusive_mode_gets_no_further_client(machine):
    host = machine(gpu(mps=1, neighbours=1, attributes=EXCLUSIVE))
    found = host.call("max_alloc")
    assert (found > 0, found.measured, "context" in host.calls()) == (True, False, False)


def test_a_neighbour_is_seen_after_nvml_once_failed_to_start(machine):
    def twice():
        first = gpuprobe.max_alloc()
        inside.change("gpu0.neighbours", 1)
        return first.measured, gpuprobe.max_alloc().measured

    assert machine(gpu(), fail={"nvmlInit_v2": "10@1"}).run(twice) == (True, False)


def test_an_integrated_gpu_leaves_the_host_a_reserve_and_names_the_page_cache(machine):
    lacks = {
        "nvmlDeviceGetMemoryInfo": Nvml.NOT_SUPPORTED,
        "nvmlDeviceGetMemoryInfo_v2": Nvml.NOT_SUPPORTED,
    }
    host = machine(
        gpu(name="NVIDIA GB10", memory=120 * GIB, attributes={"Integrated": 1}, fail=lacks)
    )
    found = host.call("max_alloc")
    assert found.free_before - found >= 6 * GIB
    assert "page cache" in found.reason
    status = host.call("status")
    assert status.gpus[0].total_memory == status.gpus[0].free_memory + status.gpus[0].used_memory
    assert "MemAvailable" in str(status)


def test_check_spares_a_job_and_does_not_count_its_caller(machine):
    def verdicts(with_context):
        import functools

        from gpuprobe._check import under_load

        if with_context:
            inside.set_device(0)

        # The fake takes a minute for a board of the full size.
        under_load.selftest = functools.partial(gpuprobe.selftest, width=9, height=9, memory=0)
        report = gpuprobe.check(selftest=True)
        return [item.verdict for item in report.findings if item.id == "check.selftest"]

    assert machine(gpu(neighbours=1)).run(verdicts, False) == ["skip"]
    assert machine(gpu()).run(verdicts, True) == []


@pytest.mark.parametrize(
    ("keys", "owners", "shared"),
    [
        ({}, ["self"], False),
        ({"neighbours": 1}, [None, None], True),
        ({"hidden": GIB}, [None], True),
        ({"mps": 1}, ["other"], True),
        ({"viewers": 1}, ["self", "other"], False),
    ],
)
def test_a_process_under_the_hosts_pid_may_be_the_caller(machine, keys, owners, shared):
    def run():
        inside.set_device(0)
        return gpuprobe.status().gpus[0]

    card = machine(gpu(**keys), pids="host").run(run)
    assert ([process.owner for process in card.processes], card.shared) == (owners, shared)


def test_doctor_says_when_the_caller_itself_fills_the_gpu(machine):
    def run():
        import os

        with open(os.environ["FAKE_MACHINE"], "a") as description:
            print(f"gpu0.first_pid={os.getpid()}", file=description)
        return next(item for item in gpuprobe.doctor().findings if item.id == "gpu.full")

    full = machine(gpu(neighbours=1, used=gpu()["memory"])).run(run)
    assert "this process" in full.message
    assert "memory_breakdown" in full.fix
