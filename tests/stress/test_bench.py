"""The fake's clock runs at set rates, so the right figures are known."""

import os
from unittest.mock import ANY

import pytest

import gpuprobe
from fakes.codes import Clock, Nvml
from fakes.machine import (
    GIB,
    MIB,
    benchable_gpu,
    generation,
)
from fakes.root import write

TYPES = ("fp64", "tf32", "fp16", "bf16", "fp8", "int8")
NO_PROCESS_LIST = {"nvmlDeviceGetComputeRunningProcesses_v3": Nvml.NO_PERMISSION}
RATES = {
    "memory": 3 * 10**12,
    "host": 5 * 10**10,
    "peer": 4 * 10**11,
    "flops": 6 * 10**13,
    "launch": 400_000,
    **{name: (number + 1) * 10**14 for number, name in enumerate(TYPES)},
}


def timed_gpu(**keys):
    rates = {f"rate.{kind}": rate for kind, rate in RATES.items()}
    return benchable_gpu(**{**rates, **keys})


def test_figures_are_the_rates_of_the_machine(machine):
    results = machine(timed_gpu()).call("bench").results
    assert {item.name: (item.median, item.unit) for item in results} == {
        "pageable_to_device": (ANY, "bytes_per_second"),
        **dict.fromkeys(["read", "write", "copy"], (pytest.approx(3e12), "bytes_per_second")),
        **dict.fromkeys(
            ["host_to_device", "device_to_host"], (pytest.approx(5e10), "bytes_per_second")
        ),
        "fp32": (pytest.approx(6e13), "flops"),
        **{name: (pytest.approx(RATES[name]), "flops") for name in TYPES},
        "launch_latency": (pytest.approx(2.5e-6), "seconds"),
    }
    peaks = {item.name: item.peak for item in results}
    assert peaks["copy"] == pytest.approx(3.35e12, rel=0.01)  # NVIDIA's data sheet for the H100 SXM
    assert peaks["fp32"] == pytest.approx(67e12, rel=0.01)
    assert peaks["host_to_device"] == pytest.approx(63e9, rel=0.01)  # PCIe 5.0 x16
    assert peaks["bf16"] == pytest.approx(989e12, rel=0.01)
    assert peaks["launch_latency"] is None


def test_the_matrix_has_every_directed_link(machine):
    benchmark = machine(timed_gpu(), timed_gpu(), timed_gpu(no_peers=1)).call("bench")
    links = {
        (m.device, m.peer): round(m.median / 1e9)
        for m in benchmark.results
        if m.name == "peer_copy"
    }
    assert links == {(0, 1): 400, (1, 0): 400, (0, 2): 50, (2, 0): 50, (1, 2): 50, (2, 1): 50}
    detours = {(m.device, m.peer) for m in benchmark.results if m.direct is False}
    assert detours == {pair for pair, rate in links.items() if rate == 50}
    assert (str(benchmark).count("* 50.0"), "* 400" in str(benchmark)) == (4, False)
    assert "width:89.5%" in benchmark._repr_html_()


def test_buffers_that_would_fit_in_l2_are_not_timed(machine):
    benchmark = machine(timed_gpu(attributes={})).call("bench")
    assert {"read", "write", "copy"}.isdisjoint(item.name for item in benchmark.results)
    assert "L2" in benchmark.notes[0]


def test_a_full_gpu_is_noted_and_the_rest_measured(machine):
    document = machine(timed_gpu(used=63 * MIB), timed_gpu()).json("bench")
    assert {item["device"] for item in document["results"]} == {1}
    assert "GPU 0 was not measured" in document["notes"][0]
    assert machine(timed_gpu(used=63 * MIB)).json("bench", exit_code=1)["error"]["code"] == 2


@pytest.mark.sweep
def test_a_hang_names_the_gpu(machine):
    with pytest.raises(gpuprobe.Error, match=r"stopped at GPU 1 .*no answer within 4 s"):
        machine(timed_gpu(), timed_gpu(fail={"bench_fma": "hang"})).call("bench", timeout=4)


def test_bars_are_ascii_in_a_pipe(machine):
    assert (
        "90%  ##################.."
        in machine(timed_gpu(**{"rate.flops": 602 * 10**11})).cli("bench").stdout
    )


@pytest.mark.parametrize(
    ("name", "capability", "kernels", "note"),
    [
        ("Tesla P100-PCIE-16GB", (6, 0), {"fp64": "fma"}, None),
        ("NVIDIA GeForce GTX 1660", (7, 5), {"fp64": "fma"}, None),
        ("Tesla V100-SXM2-16GB", (7, 0), {"fp64": "fma", "fp16": "mma.sync"}, None),
        ("Tesla T4", (7, 5), {"fp64": "fma", "fp16": "mma.sync", "int8": "mma.sync"}, None),
        ("NVIDIA L4", (8, 9), {"fp64": "fma", "fp8": "mma.sync"}, None),
        ("NVIDIA H100 80GB HBM3", (9, 0), {"fp64": "mma.sync", "fp8": "wgmma"}, None),
        ("NVIDIA B200", (10, 0), {"bf16": "mma.sync"}, "no kernel for its FP8 and FP4."),
    ],
)
def test_each_generation_gets_its_own_instruction(machine, name, capability, kernels, note):
    attributes = {"L2CacheSize": MIB, **generation(*capability)}
    benchmark = machine(timed_gpu(name=name, attributes=attributes)).call("bench")
    used = {item.name: item.instruction for item in benchmark.results if item.name in TYPES}
    assert kernels.items() <= used.items()
    assert capability >= (8, 0) or used == kernels
    assert [text for text in benchmark.notes if note and note in text] or not note
    excused = {item.name for item in benchmark.results if item.reason}
    assert excused == (set(TYPES) - {"fp8"} if "B200" in name else set())
    assert ("is no fault" in str(benchmark)) == bool(excused)


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({}, None),
        ({"neighbours": 1}, "another process had it open"),
        ({"memory": GIB, "used": 900 * MIB, "process_memory": 0}, "another process had it open"),
        ({"clock_events": Clock.POWER_CAP}, "s, by power cap."),
        ({"limit_milliwatts": 200_000}, "has a power limit of 200 W, where the default is 700 W"),
        ({"fail": NO_PROCESS_LIST}, None),  # the memory in use shows that nobody else is there
    ],
)
def test_what_lowers_the_figures_is_noted(machine, keys, note):
    notes = machine(timed_gpu(first_pid=1, **keys)).call("bench").notes
    assert [note in text for text in notes] == ([True] if note else [])


def test_heat_is_noted_with_the_time_throttled_and_as_a_fault(machine):
    hot = timed_gpu(clock_events=Clock.POWER_CAP | Clock.HARDWARE_THERMAL)
    throttled, fault = machine(hot).call("bench").notes
    assert throttled.endswith("s, by power cap and hardware thermal.")
    assert fault == "GPU 0: it is slowed down by heat."


def test_without_nvml_a_neighbour_is_not_ruled_out(machine):
    notes = machine(timed_gpu(), nvml=False).call("bench").notes
    assert notes == ("GPU 0: NVML could not tell whether another process used it.",)


def test_a_gpu_that_admits_no_further_process_is_noted(machine):
    taken = timed_gpu(neighbours=1, attributes={"ComputeMode": 3})
    benchmark = machine(taken, timed_gpu()).call("bench")
    assert benchmark.notes == ("GPU 0 was not measured: it admits no further process.",)
    assert {item.device for item in benchmark.results} == {1}


def test_peers_are_released_so_that_ten_gpus_all_copy_directly(machine):
    def copy_all():
        from itertools import permutations

        from gpuprobe import _core

        pairs = list(permutations(range(10), 2))
        timed = [_core.bench_link(*pair)[0]["direct"] for pair in pairs]
        return timed, [_core.test_link(0, peer, False)["direct"] for peer in range(1, 10)]

    gpus = [timed_gpu(memory=32 * MIB)] * 10
    assert machine(*gpus, log=None).run(copy_all) == ([True] * 90, [True] * 9)


def test_pinned_memory_is_taken_on_the_cpus_near_the_gpu(machine, tmp_path):
    def measure(root):
        import os

        from gpuprobe import _core
        from gpuprobe._host import locality
        from gpuprobe._readings import status
        from gpuprobe._stress import bench_steps

        seen, allowed, real = [], os.sched_getaffinity(0), _core.bench_device
        status.read_locality = lambda address: locality.read_locality(address, root)
        _core.bench_device = lambda *given: seen.append(os.sched_getaffinity(0)) or real(*given)
        bench_steps.measure(lambda event: None, None, False)
        return seen, allowed, os.sched_getaffinity(0)

    cpu = max(os.sched_getaffinity(0))
    lists = {"0000:01:00.0": f"{cpu}-{cpu},9000-9007", "0000:02:00.0": "9008"}
    write(tmp_path, {f"sys/bus/pci/devices/{at}/local_cpulist": text for at, text in lists.items()})
    seen, before, after = machine(timed_gpu(), timed_gpu()).run(measure, str(tmp_path))
    assert (seen, after) == ([{cpu}, before], before)


def test_the_table_fits_in_80_columns(machine):
    lines = machine(timed_gpu(), env={"COLUMNS": "80"}).cli("bench").stdout.splitlines()
    assert lines[1].split() == ["Test", "Median", "Spread", "Peak", "Share"]
    assert max(map(len, lines)) <= 80
