"""The fake's clock runs at set rates, so the right figures are known."""

import pytest

import gpuprobe
from fakes.machine import MIB, small_gpu

RATES = {
    "memory": 3 * 10**12,
    "host": 5 * 10**10,
    "peer": 4 * 10**11,
    "flops": 6 * 10**13,
    "launch": 400_000,
}


def timed_gpu(**keys):
    rates = {f"rate.{kind}": rate for kind, rate in RATES.items()}
    return small_gpu(**{"attributes": {"L2CacheSize": MIB}, **rates, **keys})


def test_figures_are_the_rates_of_the_machine(machine):
    results = machine(timed_gpu()).call("bench").results
    assert {item.name: (item.median, item.unit) for item in results} == {
        **dict.fromkeys(["read", "write", "copy"], (pytest.approx(3e12), "bytes_per_second")),
        **dict.fromkeys(
            ["host_to_device", "device_to_host"], (pytest.approx(5e10), "bytes_per_second")
        ),
        "fp32": (pytest.approx(6e13), "flops"),
        "launch_latency": (pytest.approx(2.5e-6), "seconds"),
    }
    peaks = {item.name: item.peak for item in results}
    assert peaks["copy"] == pytest.approx(3.35e12, rel=0.01)  # NVIDIA's data sheet for the H100 SXM
    assert peaks["fp32"] == pytest.approx(67e12, rel=0.01)
    assert peaks["host_to_device"] == pytest.approx(63e9, rel=0.01)  # PCIe 5.0 x16
    assert peaks["launch_latency"] is None


def test_the_matrix_has_every_directed_link(machine):
    benchmark = machine(timed_gpu(), timed_gpu(), timed_gpu(no_peers=1)).call("bench")
    links = {
        (m.device, m.peer): round(m.median / 1e9)
        for m in benchmark.results
        if m.name == "peer_copy"
    }
    assert links == {(0, 1): 400, (1, 0): 400, (0, 2): 50, (2, 0): 50, (1, 2): 50, (2, 1): 50}
    assert "from 2" in str(benchmark)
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


def test_a_hang_names_the_gpu(machine):
    with pytest.raises(gpuprobe.Error, match=r"stopped at GPU 1 .*no answer within 4 s"):
        machine(timed_gpu(), timed_gpu(fail={"bench_fma": "hang"})).call("bench", timeout=4)


def test_bars_are_ascii_in_a_pipe(machine):
    assert (
        "90%  ##################.."
        in machine(timed_gpu(**{"rate.flops": 602 * 10**11})).cli("bench").stdout
    )
