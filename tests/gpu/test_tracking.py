"""track against NVML's own counter, a known allocation, a real fault and known workloads."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import gpuprobe
from gpu_programs import WRITE_TO_NOWHERE

GIB = 1 << 30
HOLD = """
import ctypes, time
driver, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not (driver.cuInit(0) or driver.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0))
assert not driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(4 << 30))
time.sleep(0.5)
driver.cuMemFree_v2(block)
time.sleep(0.3)
"""


def tracked(host, code, exit_code):
    """The usage of a grandchild that runs `code`."""
    command = ["sh", "-c", '"$0" -c "$1"; exit $?', sys.executable, code]
    done = host.python("-m", "gpuprobe", "track", "-o", "usage.json", "--", *command)
    print(done.stderr[-900:])
    assert done.returncode == exit_code
    return json.loads((host.folder / "usage.json").read_text())["gpus"][0]


def test_a_brief_allocation_shows_in_the_peak(host):
    gpu = tracked(host, HOLD, 0)
    assert 4 * GIB < gpu["peak_process_memory"] <= gpu["peak_memory"] < 5 * GIB
    assert (gpu["xids"], gpu["shared"]) == ([], False)


def test_an_illegal_access_shows_as_xid_31(host, needs):
    needs("cupy")
    assert 31 in tracked(host, WRITE_TO_NOWHERE, 1)["xids"]


@pytest.mark.full_power
def test_energy_and_activity_over_five_seconds_of_load(host, needs):
    needs("torch", "pynvml")

    def run():
        import time

        import pynvml
        import torch

        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(gpuprobe.device_properties().uuid)
        a = torch.ones(4096, 4096, dtype=torch.float16, device="cuda")
        (a @ a).sum().item()
        before = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
        with gpuprobe.track(0) as tracker:
            end = time.monotonic() + 5
            while time.monotonic() < end:
                [a @ a for _ in range(20)][-1].sum().item()
        joules = (pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) - before) / 1000
        return tracker.usage, joules, torch.cuda.get_device_capability()[0]

    usage, joules, major = host.run(run)
    (gpu,) = usage.gpus
    print(usage, f"NVML's counter: {joules} J", sep="\n")
    assert abs(gpu.energy_joules / joules - 1) < 0.03
    assert gpu.mean_utilization_percent > 60
    if major >= 9:
        assert 100 >= gpu.sm_activity_percent >= gpu.tensor_activity_percent > 30


@pytest.mark.full_power
def test_what_limited_a_run(host, needs):
    needs("torch")
    shutil.copy(Path(__file__).with_name("slow_runs.py"), host.folder)

    def run():
        import slow_runs

        return slow_runs.track_each(), slow_runs.torch.cuda.get_device_capability()[0]

    runs, major = host.run(run)
    print(*(f"{name}\n{gpu}" for name, _, gpu in runs), sep="\n\n")
    expected = {name: bottleneck if major >= 9 else None for name, bottleneck, _ in runs}
    assert {name: gpu.bottleneck for name, _, gpu in runs} == expected
    assert all(0.9 < gpu.busy_seconds < 1.8 for _, _, gpu in runs if gpu.bottleneck == "memory")
