"""bench beside its peers, on a real GPU: python benchmarks/rates.py [PATH_OF_NVBANDWIDTH]

Needs PyTorch and pynvml. It exits 1 if a figure misses its goal.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable

import gpuprobe
from timing import calls, power_limit, processes

ROUNDS = 5
PAGEABLE_BYTES = 64 << 20  # as in bench
# For each of our rates, the tests of nvbandwidth whose figures add up to it.
NVBANDWIDTH_TESTS = {
    "host_to_device": ["host_to_device_memcpy_ce"],
    "device_to_host": ["device_to_host_memcpy_ce"],
    "host_both_ways": [
        "host_to_device_bidirectional_memcpy_ce",
        "device_to_host_bidirectional_memcpy_ce",
    ],
    "host_read": ["host_to_device_memcpy_sm"],
    "host_write": ["device_to_host_memcpy_sm"],
    "copy": ["device_local_copy"] * 2,  # it counts a byte once, and we count the read and the write
    "host_latency": ["host_device_latency_sm"],
    "host_to_all": ["host_to_all_memcpy_ce"],
    "all_to_host": ["all_to_host_memcpy_ce"],
    "peer_copy": ["device_to_device_memcpy_write_ce"],
    "peer_both_ways": ["device_to_device_bidirectional_memcpy_write_ce"] * 2,
    "peer_read": ["device_to_device_memcpy_read_sm"],
    "peer_write": ["device_to_device_memcpy_write_sm"],
    "peer_latency": ["device_to_device_latency_sm"],
}

Figures = dict[str, float]
misses: list[str] = []


def show(name: str, text: str, meets_goal: bool | None) -> None:
    """Print a figure with the enforced power limit. `meets_goal` is None if it has no goal."""
    verdict = {True: "ok", False: "MISSED", None: ""}[meets_goal]
    print(f"  {name:<20}{text:<52}{verdict:<8}{power_limit()}")
    if meets_goal is False:
        misses.append(name)


def our_figures() -> Figures:
    """Return each figure in GB/s or ns, as the median over the GPUs or the links."""
    values: dict[str, list[float]] = {}
    for item in gpuprobe.bench(all=True, progress=False).results:
        scale = 1e9 if item.unit == "seconds" else 1e-9
        values.setdefault(item.name, []).append(item.median * scale)
    return {name: statistics.median(each) for name, each in values.items()}


def nvbandwidth_figures(path: str, names: list[str]) -> Figures:
    tests = {test for name in names for test in NVBANDWIDTH_TESTS[name]}
    printed = subprocess.check_output([path, "--json", "--skipVerification", "-t", *tests])
    figures = {}
    for case in json.loads(printed)["nvbandwidth"]["testcases"]:
        test, matrix = case["name"], case["bandwidth_matrix"]
        # A test of both ways lists three matrices: one for each direction, and their total.
        first_matrix = matrix[: len(matrix[0])]
        cells = [float(cell) for row in first_matrix for cell in row if cell != "N/A"]
        figures[test] = statistics.median(cells)
    return {name: sum(figures[test] for test in NVBANDWIDTH_TESTS[name]) for name in names}


def pytorch_figures() -> Figures:
    import torch

    on_host = torch.randint(1, 255, (PAGEABLE_BYTES,), dtype=torch.uint8)
    on_gpu = on_host.cuda()  # a copy without non_blocking waits for its end
    copies: dict[str, Callable[[], object]] = {
        "pageable_to_device": lambda: on_gpu.copy_(on_host),
        "device_to_pageable": lambda: on_host.copy_(on_gpu),
    }
    # As in bench, each direction is repeated on its own: a copy changes what the CPU has cached.
    seconds = {name: calls({name: copy}, 1)[name] for name, copy in copies.items()}
    return {name: PAGEABLE_BYTES / each / 1e9 for name, each in seconds.items()}


def compare(peer: str, measure: Callable[[], Figures], least: float, most: float) -> None:
    """The two take turns, since other machines share the link to the host."""
    print(f"\nbench beside {peer}")
    rounds = [(our_figures(), measure()) for _ in range(ROUNDS)]
    for name in rounds[0][1]:
        ours, theirs = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
        is_latency = name.endswith("latency")
        text = (
            f"{ours:,.1f} and {theirs:,.1f} {'ns' if is_latency else 'GB/s'}: {ours / theirs:.3f}"
        )
        show(name, text, None if is_latency else least <= ours / theirs <= most)


def whole_commands() -> None:
    print("\nWhole commands")
    module = [sys.executable, "-m", "gpuprobe"]
    commands = {name: module + name.split() for name in ("bench --device 0", "bench --all")}
    for name, (seconds, _) in processes(commands, 3).items():
        show(name, f"{seconds:.2f} s", None if "--all" in name else seconds < 2)


def false_alarms() -> None:
    print("\nThe lowest of ten runs, against the expected rate")
    runs = [item for _ in range(10) for item in gpuprobe.bench(progress=False).results]
    for name in dict.fromkeys(item.name for item in runs if item.expected):
        lowest = min(i.median / i.expected for i in runs if i.name == name and i.expected)
        show(name, f"{lowest:.3f}", lowest >= 1)


def main(nvbandwidth: str | None = None) -> None:
    benchmark = gpuprobe.bench(all=True, progress=False)
    print(f"{benchmark}\n{power_limit()}\n\nShared memory against its limit")
    for item in benchmark.results:
        if item.name == "shared_read" and item.peak:
            share = item.median / item.peak
            show(f"GPU {item.device}", f"{item.median / 1e9:,.0f} GB/s: {share:.3f}", share >= 0.95)
    whole_commands()
    false_alarms()
    if nvbandwidth:
        measured = {item.name for item in benchmark.results if item.direct is not False}
        names = [name for name in NVBANDWIDTH_TESTS if name in measured]
        compare("nvbandwidth", lambda: nvbandwidth_figures(nvbandwidth, names), 0.97, float("inf"))
    compare("PyTorch", pytorch_figures, 0.9, 1.1)  # last, since its context stays on the GPU
    sys.exit(f"Missed: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
