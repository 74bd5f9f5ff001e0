"""bench(), and its work in the child process."""

from __future__ import annotations

from itertools import permutations
from typing import Any

from gpuprobe import _child, _core, _selector
from gpuprobe._devices import select
from gpuprobe._errors import CudaError, Error
from gpuprobe._monitor.status import from_core
from gpuprobe._properties import DeviceProperties
from gpuprobe._stress import progress_bar, roster
from gpuprobe._stress.benchmark import TITLES, Benchmark, Measurement

_SECONDS_PER_STEP = 120  # with no timeout given: for the start, each GPU and each link
_BUSY = {2: "too little of its memory is free", 46: "its compute mode admits no further process"}
# Bytes a second on one lane of each PCIe generation, less the line code.
_LANE_RATES = {
    1: 250e6,
    2: 500e6,
    3: 1e9 * 128 / 130,
    4: 2e9 * 128 / 130,
    5: 4e9 * 128 / 130,
    6: 8e9,
}


def _host_link_peak(gpu: DeviceProperties) -> float | None:
    """None where the host is not reached over PCIe, as on Grace Hopper and on integrated GPUs."""
    if gpu.integrated or gpu.attributes.get("HostNativeAtomicSupported"):
        return None
    readings = from_core(_core.read_status()).gpus
    card = next((item.parent_uuid or item.uuid for item in readings if item.uuid == gpu.uuid), None)
    for item in readings:
        if item.uuid == card and item.max_pcie_generation in _LANE_RATES and item.max_pcie_width:
            return _LANE_RATES[item.max_pcie_generation] * item.max_pcie_width
    return None


def _measurement(
    name: str, rates: list[float], device: int | None, peer: int | None, peak: float | None
) -> Measurement:
    unit = {"fp32": "flops", "launch_latency": "seconds"}.get(name, "bytes_per_second")
    values = sorted(1 / rate for rate in rates) if unit == "seconds" else sorted(rates)
    spread = {"min": values[0], "median": values[len(values) // 2], "max": values[-1]}
    return Measurement(name=name, device=device, peer=peer, unit=unit, peak=peak, **spread)


def _measure_gpu(index: int, update: progress_bar.Update, notes: list[str]) -> list[Measurement]:
    gpu = select(index)
    rates = _core.bench_device(index, update)
    if not rates["read"]:
        notes.append(f"GPU {index}: too little memory is free to measure it past the L2 cache.")
    peaks = {
        **dict.fromkeys(("read", "write", "copy"), gpu.peak_memory_bytes_per_second),
        **dict.fromkeys(("host_to_device", "device_to_host"), _host_link_peak(gpu)),
        "fp32": gpu.peak_fp32_flops,
    }
    return [
        _measurement(name, rates[name], index, None, peaks.get(name))
        for name in TITLES
        if rates.get(name)
    ]


def _measure(emit: _child.Emit, selectors: list[_selector.Selector] | None) -> dict[str, Any]:
    gpus = {gpu.index or 0: gpu for gpu in roster.select_all(selectors)}
    update = progress_bar.emitting(emit)
    results: list[Measurement] = []
    notes: list[str] = []
    share = (0.7 if len(gpus) > 1 else 1) / len(gpus)
    for done, index in enumerate(gpus):
        emit({"step": roster.identify(gpus[index])})
        try:
            results += _measure_gpu(
                index, progress_bar.part(update, done * share, (done + 1) * share), notes
            )
        except CudaError as error:
            if error.code not in _BUSY or (not results and done + 1 == len(gpus)):
                raise
            notes.append(f"GPU {index} was not measured: {_BUSY[error.code]}.")
    pairs = list(permutations(dict.fromkeys(item.device for item in results), 2))
    for done, (source, target) in enumerate(pairs, 1):
        emit({"step": f"the link from GPU {source} to GPU {target}"})
        results.append(
            _measurement("peer_copy", _core.bench_link(source, target), source, target, None)
        )
        update(0.7 + 0.3 * done / len(pairs))
    names = [{"index": gpu.index, "name": gpu.name, "uuid": gpu.uuid} for gpu in gpus.values()]
    return Benchmark(results=results, devices=names, notes=notes).to_dict()


def bench(
    devices: object = None, *, progress: progress_bar.Progress = None, timeout: float | None = None
) -> Benchmark:
    """Memory, host and GPU-to-GPU bandwidth, the FP32 rate and the launch latency.

    Each figure is the median of several samples, beside the hardware's peak where that is known. The
    work happens in a child process.
    """
    selectors = roster.parse(devices)
    limit = _SECONDS_PER_STEP if timeout is None else _child.check_timeout(timeout)
    steps = ["CUDA's start"]
    with progress_bar.showing(progress, "Benchmark") as update:

        def on_event(event: dict[str, Any]) -> None:
            if "step" in event:
                steps.append(event["step"])
            else:
                update(event["done"])

        job = _child.Job(_measure, {"selectors": selectors}, on_event=on_event)
        _child.run_all([job], limit, renewed=timeout is None)
    if job.error and not job.finished:
        raise Error(f"The benchmark stopped at {steps[-1]}: {job.error}")
    return Benchmark._from_dict(job.value())
