"""What bench expects of a card, how it explains a slow rate, and the verdicts that follow."""

import json
from pathlib import Path

import pytest

import gpuprobe
from fakes.codes import Clock
from fakes.machine import MIB, generation, healthy_gpu
from gpuprobe._check.rate_verdicts import rate_verdicts
from gpuprobe._readings.card_faults import Health, Machine
from gpuprobe._stress.expected_rates import with_expected, with_expected_of_like_links
from gpuprobe._stress.slow_causes import with_cause

OLD_SNAPSHOT = Path(__file__).parents[1] / "data/snapshot-format-1.json"
# What bench measured on a real H100.
HEALTHY = {
    "read": 3218e9,
    "write": 3292e9,
    "copy": 3037e9,
    "host_to_device": 55.5e9,
    "device_to_host": 54.2e9,
    "fp64": 66e12,
    "fp32": 66.5e12,
    "tf32": 484e12,
    "fp16": 885e12,
    "bf16": 924e12,
    "fp8": 1805e12,
    "int8": 1952e12,
}
TYPES = ("fp64", "tf32", "fp16", "bf16", "fp8", "int8")


def figure(name, median, peak, **fields):
    unit = "flops" if name in (*TYPES, "fp32") else "bytes_per_second"
    usual = {"name": name, "device": 0, "unit": unit, "median": median, "peak": peak}
    return gpuprobe.Measurement._from_dict({**usual, "min": median, "max": median, **fields})


def peak_of(gpu, name):
    if name in ("read", "write", "copy"):
        return gpu.peak_memory_bytes_per_second
    return 63e9 if "host" in name else gpu.peak_flops[name]


def verdicts(benchmark):
    findings = rate_verdicts(benchmark)
    assert {item.id for item in findings} == {"check.rate"}
    return [(item.device, item.verdict, item.evidence.get("rate")) for item in findings]


@pytest.mark.parametrize(
    "model", ["H100 SXM", "H200", "H100 PCIe", "H100 NVL", "H200 NVL", "H800", "H20", "GH200 480GB"]
)
def test_on_hopper_any_rate_at_60_percent_is_slow_and_none_at_85(model):
    gpu, h100 = gpuprobe.device_properties(model), gpuprobe.device_properties("H100 SXM")
    for name in filter(lambda name: peak_of(gpu, name), HEALTHY):
        peak = peak_of(gpu, name)
        healthy = HEALTHY[name] / peak_of(h100, name) * peak
        judged = with_expected(figure(name, healthy, peak), gpu, None)
        assert 0.6 * healthy < judged.expected < 0.85 * healthy, name
        is_measured = model in ("H100 SXM", "H200") and "host" not in name
        assert judged.basis == ("measured" if is_measured else "peak")
    # The lowest rate that a healthy card had on a shared host.
    assert not with_expected(figure("host_to_device", 43.4e9, 63e9), gpu, None)._is_slow()


def test_no_rate_is_expected_where_none_would_be_sound():
    h100 = gpuprobe.device_properties("H100 SXM")
    item = figure("bf16", 1e12, 989e12)
    assert with_expected(item, h100._replace(attributes={"MpsEnabled": 1}), None) == item
    assert with_expected(item, h100._replace(integrated=True), None) == item
    assert with_expected(item._replace(reason="mma.sync"), h100, None).expected is None
    assert with_expected(item._replace(peak=None), h100, None).expected is None
    assert with_expected(item, h100._replace(name=f"{h100.name} MIG 1g.10gb"), None).basis == "peak"
    laptop = h100._replace(name="NVIDIA GeForce RTX 4070 Laptop GPU")
    assert with_expected(figure("host_to_device", 1e9, 32e9), laptop, None).expected is None
    assert not with_expected(figure("fp32", 6e12, 20e12), laptop, None)._is_slow()


def test_links_are_compared_only_with_their_like():
    gpus = dict.fromkeys(range(4), gpuprobe.device_properties("H100 PCIe"))
    pairs = [(a, b) for a in gpus for b in gpus if a != b]
    bridged = {(a, b): "NV12" if a // 2 == b // 2 else "SYS" for a, b in pairs}

    def slow(changes, routes):
        rates = {
            pair: 260e9 if kind == "NV12" else 35e9 for pair, kind in bridged.items()
        } | changes
        links = [
            figure("peer_copy", rates[a, b], None, device=a, peer=b, direct=True) for a, b in pairs
        ]
        judged = with_expected_of_like_links(links, gpus, routes)
        return {(item.device, item.peer) for item in judged if item._is_slow()}

    assert slow({}, bridged) == slow({}, {}) == set()
    assert slow({(2, 3): 150e9, (3, 2): 150e9}, bridged) == {(2, 3), (3, 2)}
    assert slow({(0, 3): 10e9}, bridged) == slow({(0, 3): 10e9}, {}) == {(0, 3)}


def test_each_slow_rate_is_named_with_its_cause(machine):
    gpus = (
        healthy_gpu(),
        healthy_gpu({"bf16": 0.6 * 924e12}, limit_milliwatts=200_000),
        healthy_gpu({"host": 27e9}, pcie_width=8),
        healthy_gpu({"host": 27e9}, pcie_generation=4),
        healthy_gpu({"fp8": 900e12}, neighbours=1, first_pid=1),
        healthy_gpu({"flops": 30e12}, clock_events=Clock.HARDWARE_THERMAL, name="NVIDIA H800"),
    )
    quick = [{**gpu, "no_peers": 1, "skips_copies_from": MIB} for gpu in gpus]
    benchmark = machine(*quick, log=None).call("bench")
    assert verdicts(benchmark) == [
        (0, "pass", None),
        (1, "fail", "bf16"),
        *((index, "warn", name) for index in (2, 3) for name in HEALTHY if "host" in name),
        (4, "skip", "fp8"),
        (5, "warn", "fp32"),
    ]
    _, power, width, _, generation, _, shared, hot = rate_verdicts(benchmark)
    assert "BF16 gave 554.4 TFLOP/s, where 736.1 TFLOP/s is expected" in power.message
    assert "power limit of 200 W" in power.message
    assert "-pl 700" in power.fix
    assert width.evidence["cause"] == "it has a PCIe link of x8, where x16 is possible"
    assert "generation 4 under load, where 5 is possible" in generation.message
    assert "another process" in shared.message
    assert shared.required
    assert shared.unchecked
    assert "a cautious share of the peak" in hot.message
    assert "by heat" in hot.message
    assert [gpu["power_limit_watts"] for gpu in benchmark.devices[:2]] == [700, 200]
    marked = [line.split()[0] for line in str(benchmark).splitlines() if line.endswith("SLOW")]
    assert marked == ["BF16", "Host", "GPU", "Host", "GPU", "FP8", "FP32"]


def test_a_slow_link_and_rates_that_cannot_be_judged_are_named(machine):
    blackwell = {"L2CacheSize": MIB, **generation(10, 0)}
    gpus = (
        healthy_gpu(nvlinks=18),
        healthy_gpu({"peer": 100e9}, nvlinks=18),
        healthy_gpu(name="NVIDIA B200", attributes=blackwell, no_peers=1),
        healthy_gpu(used=63 * MIB),
    )
    benchmark = machine(*gpus).call("bench")
    assert verdicts(benchmark) == [
        *((0, "pass", None), (1, "warn", "peer_copy")),
        *((2, "pass", None), (2, "skip", None), (3, "skip", None)),
    ]
    _, link, _, partly, full = rate_verdicts(benchmark)
    assert "(1 to 0) gave 100.0 GB/s" in link.message
    assert "! 100.0" in str(benchmark)
    assert not partly.required
    assert all(name in partly.unchecked for name in ("FP4", "BF16"))
    assert (full.required, full.unchecked) == (True, "GPU 3's rates")


def test_an_old_snapshot_marks_its_slow_rates(machine, tmp_path):
    assert "SLOW" not in str(gpuprobe.load_snapshot(OLD_SNAPSHOT))
    document = json.loads(OLD_SNAPSHOT.read_text())
    for item in document["benchmark"]["results"]:
        if item["device"] == 0 and item["peak"]:
            item["median"] /= 10 if "host" in item["name"] else 2
    path = tmp_path / "slow.json"
    path.write_text(json.dumps(document))
    for text in str(gpuprobe.load_snapshot(path)), machine().cli("info", "--from", path).stdout:
        assert sum(line.endswith("SLOW") for line in text.splitlines()) == 6
        assert "Host to GPU gave 5.0 GB/s, where 34.7 GB/s is expected" in text


def test_placement_and_a_set_clock_are_told_from_no_cause():
    card = gpuprobe.load_snapshot(OLD_SNAPSHOT).status.gpus[0]._replace(near_cpus="48-95")

    def explain(name, is_near=None, **readings):
        health = Health(card._replace(**readings), Machine())
        item = with_cause(figure(name, 1, 9, expected=5), {"shared": False}, health, is_near)
        return f"{item.cause}. {item.fix}"

    assert explain("host_to_device", False).endswith("Give the job some of the CPUs 48-95.")
    assert "other traffic on the host is likely" in explain("host_to_device", True)
    assert "may be far from the GPU" in explain("host_to_device")
    assert "no throttling" in explain("bf16")  # an idle card's low clock explains nothing
    locked = {"slowdown_reasons": ("application_clocks",), "sm_clock_khz": 1_200_000}
    assert "its SM clock was 1,200 of 1,980 MHz" in explain("bf16", **locked)


def test_compare_ignores_the_pageable_rate():
    old = gpuprobe.load_snapshot(OLD_SNAPSHOT)

    def with_pageable(rate):
        results = (*old.benchmark.results, figure("pageable_to_device", rate, None))
        return old._replace(benchmark=old.benchmark._replace(results=results))

    unchanged = gpuprobe.compare(old, old)
    assert gpuprobe.compare(old, with_pageable(3e9)) == unchanged
    assert gpuprobe.compare(with_pageable(9e9), with_pageable(3e9)) == unchanged
