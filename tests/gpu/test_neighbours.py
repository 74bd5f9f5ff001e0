"""Our probes beside each other, and beside a job that has little memory to spare."""

import json
import subprocess

import pytest

import gpuprobe

# Each step takes 8 GiB and gives it back. The rest of the GPU is held, but for the spare bytes.
JOB = """
import ctypes, select, sys, time
driver, step = ctypes.CDLL("libcuda.so.1"), 8 << 30
context, block, free = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
assert not (driver.cuInit(0) or driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0))
driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
def take(size):
    return driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(size)) == 0
assert take(free.value - step - int(sys.argv[1]))
print(flush=True)
steps = []
while not select.select([sys.stdin], [], [], 0.005)[0]:
    steps.append(take(step) and (time.sleep(0.005) or driver.cuMemFree_v2(block) == 0))
print(len(steps), steps.count(False))
"""


def test_eight_trials_at_once_all_get_the_whole_gpu(host):
    alone = host.json("max-alloc")["bytes"]
    started = [host.start("-m", "gpuprobe", "max-alloc", "--json") for _ in range(8)]
    answers = [json.loads(process.communicate()[0]) for process in started]
    print(alone, [(answer["bytes"], answer["measured"]) for answer in answers])
    assert all(answer["measured"] and answer["bytes"] > 0.99 * alone for answer in answers)


def test_a_check_waits_for_a_trial(host):
    trial = host.start("-m", "gpuprobe", "max-alloc", "--verify")
    findings = host.json("check", "--selftest")["findings"]
    trial.communicate()
    assert trial.returncode == 0
    assert ("selftest.life", "pass") in {(item["id"], item["verdict"]) for item in findings}


@pytest.mark.parametrize(
    ("spare", "commands"),
    [
        (300 << 20, ["max-alloc", "track -- sleep 0.5", "status", "status --pick 1"] * 2),
        (1 << 30, ["check --selftest"] * 3),
    ],
)
def test_a_job_loses_no_step(host, spare, commands):
    job = host.start("-c", JOB, spare, stdin=subprocess.PIPE)
    job.stdout.readline()
    codes = [host.cli(*command.split()).returncode for command in commands]
    found = host.run(ask_for_half)
    steps, lost = map(int, job.communicate("")[0].split())
    print(steps, "steps;", found.reason)
    assert (set(codes), lost, steps > 20) == ({0}, 0, True)
    assert (found.fits, f"PID {job.pid}" in found.reason) == (False, True)


def ask_for_half():
    return gpuprobe.memory_breakdown(size=gpuprobe.device_properties().total_memory // 2)
