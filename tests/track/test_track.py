"""track(): the sampler and its figures."""

import json
import re

import pytest

import gpuprobe
from fakes.codes import Clock, Nvml
from fakes.machine import GIB, gpu, uuid


def during(*changes, **keywords):
    """Tracks while each change to GPU 0 lasts for some samples."""
    import time

    with gpuprobe.track(interval=0.01, **keywords) as tracker:
        for change in changes:
            for key, value in change.items():
                inside.change(f"gpu0.{key}", value)
            seen = inside.calls("nvmlDeviceGetPowerUsage")
            while inside.calls("nvmlDeviceGetPowerUsage") < seen + 15:
                time.sleep(0.01)
    assert (inside.held(), inside.count_held("nvml")) == ({}, 0)
    return tracker.usage


def test_peaks_counters_and_xids_without_cuda(machine):
    host = machine(gpu(sm_activity=40, tensor_activity=25, utilization=90))
    spike = {"used": 4 * GIB, "temperature": 80, "clock_events": Clock.SOFTWARE_THERMAL, "xid": 31}
    usage = host.run(
        during,
        spike,
        {"used": 0, "temperature": 40, "clock_events": Clock.IDLE, "millijoules": 1012500},
    )
    (card,) = usage.gpus
    assert (card.peak_memory, card.max_temperature_celsius, card.xids) == (4 * GIB, 80, (31,))
    assert card.energy_joules == 12.5
    means = card.mean_utilization_percent, card.sm_activity_percent, card.tensor_activity_percent
    assert means == pytest.approx((90, 40, 25))
    assert 0 < card.throttled_seconds < usage.seconds
    assert usage._repr_html_().count("<polyline") == 3
    assert not [call for call in host.calls() if not call.startswith("nvml")]


def test_what_cannot_be_read_is_none(machine):
    calls = (
        "nvmlDeviceRegisterEvents",
        "nvmlGpmSampleGet",
        "nvmlDeviceGetCurrentClocksEventReasons",
    )
    usage = machine(gpu(fail=dict.fromkeys(calls, Nvml.NOT_SUPPORTED))).run(during, {})
    (card,) = usage.gpus  # its energy counter answers, and stands still
    assert (card.energy_joules, card.xids, card.sm_activity_percent, card.throttled_seconds) == (
        None,
    ) * 4
    assert str(usage).count("not reported") == 5


@pytest.mark.parametrize(
    ("keys", "own", "shared"),
    [
        ({}, 0, False),
        ({"neighbours": 1, "first_pid": 1}, 0, True),
        ({"used": GIB}, 0, True),  # by a process that NVML does not list
        ({"neighbours": 1}, None, None),  # by a PID of the host, which may be ours
    ],
)
def test_company_is_labelled(machine, keys, own, shared):
    usage = machine(gpu(**keys)).run(during, {})
    assert (usage.gpus[0].peak_process_memory, usage.gpus[0].shared) == (own, shared)
    assert ("(whole GPU)" in str(usage)) == (shared is not False)


@pytest.mark.parametrize(("pids", "shared"), [([7] * 9, True), (range(9), None)])
def test_only_one_lasting_unknown_process_is_surely_company(machine, pids, shared):
    """Several that are each seen once may be the run's own children, which have just ended."""

    def run(pids):
        from gpuprobe import _core

        inside.set_device(0)
        with gpuprobe.track(interval=100) as tracker:
            inside.change("gpu0.neighbours", 1)
            for pid in pids:
                inside.change("gpu0.first_pid", 4_000_000 + pid)
                _core.read_tracker(tracker._sampler)
        return tracker.usage.gpus[0].shared

    assert machine(gpu()).run(run, pids) is shared


def test_descendants_are_counted(machine):
    def run():

        import subprocess

        command = ["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            inside.change("gpu0.first_pid", int(child.stdout.readline()))
            inside.change("gpu0.neighbours", 1)
            with gpuprobe.track() as tracker:
                return tracker.usage.gpus[0]

    card = machine(gpu(process_memory=3 * GIB)).run(run)
    assert (card.peak_process_memory, card.shared) == (3 * GIB, False)


def test_a_long_run_keeps_its_peak_in_a_bounded_timeline(machine):
    def run():
        from gpuprobe import _core

        with gpuprobe.track(interval=100) as tracker:
            for count in range(1500):
                inside.change("gpu0.used", 777 if count == 100 else 5)
                _core.read_tracker(tracker._sampler)
        return tracker.usage.samples

    samples = machine(gpu()).run(run)
    assert 256 <= len(samples) <= 512
    assert [sample.used_memory for sample in samples].count(777) == 1


def test_it_samples_while_python_holds_the_gil_and_survives_a_fork(machine):
    def run():
        import ctypes
        import os

        with gpuprobe.track(interval=0.01) as tracker:
            ctypes.PyDLL(None).usleep(500000)
            count, child = len(tracker.usage.samples), os.fork()
        if not child:
            del tracker
            os._exit(7)
        return count > 5, os.waitstatus_to_exitcode(os.wait()[1])

    assert machine(gpu()).with_env(PYTHONWARNINGS="ignore").run(run) == (True, 7)


def test_devices_are_cudas(machine):
    host = machine(gpu(), gpu(), gpu()).with_env(CUDA_VISIBLE_DEVICES="2,1")
    assert [card.uuid for card in host.run(during).gpus] == [uuid(1), uuid(2)]
    assert [card.uuid for card in host.run(during, devices=0).gpus] == [uuid(2)]
    with pytest.raises(gpuprobe.InvalidDeviceError):
        host.run(during, devices=2)
    with pytest.raises(ValueError, match="interval"):
        gpuprobe.track(interval=0)


def test_each_process_has_its_peak_beside_the_size_of_the_card(machine):
    def run():
        import os
        import subprocess
        import sys

        code = "import gpuprobe; from fakes import inside; inside.set_device(0); inside.allocate(3 << 30); print(flush=True); input()"
        with gpuprobe.track(interval=100) as tracker:
            inside.set_device(0)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
                child.stdout.readline()
                assert tracker.usage  # which takes a sample
                child.communicate(b"\n")
        return tracker.usage, child.pid, os.getpid()

    usage, child, parent = machine(
        gpu(memory=80 * GIB, reserved=0, context_bytes=GIB, unlisted_bytes=0)
    ).run(run)
    (card,) = usage.gpus
    assert [(p.pid, p.peak_memory) for p in card.processes] == [(child, 4 * GIB), (parent, GIB)]
    assert re.search(rf"python\S* \(PID {child}\) +4 GiB of 80 GiB", str(usage))
    assert gpuprobe.Usage._from_dict(json.loads(json.dumps(usage.to_dict()))) == usage


def test_of_very_many_processes_the_largest_are_kept(machine):
    def run():
        import subprocess

        inside.change("gpu0.neighbours", 1)
        with gpuprobe.track(interval=100) as tracker:
            for megabytes in (*range(10, 80), 1):
                with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
                    inside.change("gpu0.first_pid", child.pid)
                    inside.change("gpu0.process_memory", megabytes << 20)
                    gpuprobe._core.read_tracker(tracker._sampler)
        return tracker.usage

    usage = machine(gpu()).run(run)
    assert [p.peak_memory >> 20 for p in usage.gpus[0].processes] == list(range(79, 15, -1))
    assert re.search("56 more +at most 71 MiB each", str(usage))


def test_a_lost_gpu_says_so(machine):
    calls = ("MemoryInfo_v2", "MemoryInfo", "ComputeRunningProcesses_v3", "UtilizationRates")
    lost = {f"fail.nvmlDeviceGet{call}": int(Nvml.GPU_IS_LOST) for call in calls}
    usage = machine(gpu(), gpu()).run(during, {}, lost)
    card, other = usage.gpus
    assert (card.error, card.peak_memory, card.peak_process_memory) == ("gpu_is_lost", None, None)
    assert 0 < card.error_seconds < usage.seconds
    assert ("stopped answering" in str(card), " 0 B" in str(card)) == (True, False)
    assert (other.error, other.error_seconds) == (None, None)


def test_a_gpu_that_answers_again_is_not_lost(machine):
    calls = ("fail.nvmlDeviceGetMemoryInfo_v2", "fail.nvmlDeviceGetMemoryInfo")
    changes = dict.fromkeys(calls, int(Nvml.UNKNOWN)), dict.fromkeys(calls)
    assert machine(gpu()).run(during, *changes).gpus[0].error is None


def test_the_costly_sensors_are_not_read_in_every_sample(machine):
    host = machine(gpu())
    usage = host.run(during, {}, {})
    assert None not in [sample.temperature_celsius for sample in usage.samples]
    # One reading is of status(), and one at each end. The others are five intervals apart.
    for call in ("nvmlDeviceGetTemperature", "nvmlDeviceGetCurrentClocksEventReasons"):
        assert host.calls().count(call) <= 3 + usage.seconds / 0.05
