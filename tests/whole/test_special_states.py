"""States of a machine that are no row of test_machine_states.py, since each concerns few commands."""

import os

import pytest

import gpuprobe
from fakes.codes import EXCLUSIVE
from fakes.machine import GIB, H100_MEMORY, MIB, gpu
from fakes.root import with_driver_copy


def test_track_sees_a_hidden_neighbour_that_comes_in_bursts(machine):
    def run():
        import time

        def wait_for_samples():
            seen = inside.calls("nvmlEventSetWait_v2")
            while inside.calls("nvmlEventSetWait_v2") < seen + 2:
                time.sleep(0.01)

        with gpuprobe.track() as tracker:
            wait_for_samples()
            inside.change("gpu0.hidden", 20 << 30)  # for a burst of far less than 1.6 s
            wait_for_samples()
            inside.change("gpu0.hidden", None)
            wait_for_samples()
        return tracker.usage.gpus[0]

    usage = machine(gpu()).run(run)
    assert (usage.shared, usage.peak_memory) == (True, 20 * GIB)


@pytest.mark.parametrize("neighbours", [1, 0], ids=["listed", "hidden"])
def test_the_default_selftest_leaves_a_job_the_little_that_is_free(machine, neighbours):
    context, spare = 523 * MIB, 174 * MIB
    host = machine(gpu(neighbours=neighbours, used=H100_MEMORY - context - spare))
    report = host.json("selftest", exit_code=5)
    [skipped] = [item for item in report["findings"] if item["unchecked"]]
    assert "another process" in skipped["message"]
    assert "174 MiB" in skipped["message"]
    assert host.calls().count("cudaMalloc") == 1  # the few bytes of the kernel that tries the GPU


def test_a_compat_library_is_not_recorded_as_the_driver(machine, tmp_path):
    host = with_driver_copy(machine(gpu()), tmp_path / "compat", "595.45.04")
    assert host.call("snapshot").versions["driver"] == "580.65.06"
    (host.folder / "pytest.ini").touch()
    (host.folder / "test_it.py").write_text(
        "import pytest\n@pytest.mark.gpu\ndef test_it(): pass\n"
    )
    printed = host.python("-m", "pytest", "--junitxml=out.xml", "-p", "no:hypothesispytest").stdout
    assert "driver 580.65.06" in printed
    assert 'name="gpu_driver" value="580.65.06"' in (host.folder / "out.xml").read_text()


def test_a_desktop_may_hold_memory_that_is_not_listed(machine):
    sees_every_process = os.readlink("/proc/self/ns/pid") == "pid:[4026531836]"
    [card] = machine(gpu(viewers=2, hidden=400 * MIB)).call("status").gpus
    assert (card.unlisted_memory, card.shared) == (400 * MIB, not sees_every_process)


def test_a_job_that_arrives_between_the_reading_and_the_probe_is_no_fault(machine):
    def run():
        import os

        from gpuprobe._doctor import gather

        try_gpus = gather._with_probes

        def after_a_job_has_come(*arguments):
            with open(os.environ["FAKE_MACHINE"], "a") as description:
                print("gpu0.neighbours=1", file=description)
            return try_gpus(*arguments)

        gather._with_probes = after_a_job_has_come
        return gpuprobe.check()

    report = machine(gpu(attributes=EXCLUSIVE)).run(run)
    assert (report.ok, "gpu.taken" in {item.id for item in report.findings}) == (True, True)


def test_a_job_that_arrives_before_the_benchmark_is_no_fault(machine):
    def run():
        import os

        from gpuprobe._check import under_load

        def bench(*arguments, **keywords):
            with open(os.environ["FAKE_MACHINE"], "a") as description:
                print("gpu0.neighbours=1", file=description)
            return gpuprobe.bench(*arguments, **keywords)

        under_load.bench = bench
        return gpuprobe.check(min_bandwidth="10%")

    report = machine(gpu(attributes=EXCLUSIVE)).run(run)
    assert (report.ok, report._failures(), report.unchecked[-1]) == (False, [], "min_bandwidth")


def test_the_callers_own_exclusive_context_is_no_other_process(machine):
    def run():
        inside.set_device(0)
        return gpuprobe.check(idle=True)

    assert machine(gpu(attributes=EXCLUSIVE)).run(run).ok


@pytest.mark.sweep
def test_a_finished_tracker_keeps_its_figures_when_nvml_hangs_later(machine):
    def run():
        import contextlib

        with gpuprobe.track() as tracker:
            pass
        inside.change("fail.nvmlDeviceGetCount_v2", "hang")
        with contextlib.suppress(gpuprobe.Error):
            gpuprobe.status()
        return tracker.usage

    assert len(machine(gpu()).run(run).gpus) == 1


@pytest.mark.sweep
def test_check_gives_a_slow_nvml_the_users_timeout(machine):
    report = machine(gpu(), **{"slow.nvmlDeviceGetCount_v2": 11000}).call("check", timeout=100)
    assert (report.ok, "nvml.hung" in {item.id for item in report.findings}) == (True, False)


def test_ecc_errors_need_a_reset_whatever_else_the_driver_asks_for(machine):
    report = machine(gpu(uncorrected=2, recovery_action=3)).call("check")
    fixes = {item.id: item.fix for item in report.findings}
    assert ("--gpu-reset" in fixes["gpu.ecc"], "--gpu-reset" in fixes["gpu.needs_reset"]) == (
        True,
        False,
    )
