"""bench(), and its work in the child process."""

from __future__ import annotations

from itertools import permutations
from typing import Any

from gpuprobe import _core
from gpuprobe._base.deadline import check_timeout
from gpuprobe._base.errors import CudaError, Error, HelperError
from gpuprobe._base.jobs import Emit, Job, run_all
from gpuprobe._devices import device_properties
from gpuprobe._machine.properties import DeviceProperties
from gpuprobe._machine.selection import Selector, parse_devices
from gpuprobe._machine.status import from_readings
from gpuprobe._stress import progress_bar, roster
from gpuprobe._stress.measurements import Benchmark, Measurement

_SECONDS_PER_STEP = 120  # with no timeout given: for the start, each GPU and each link
_BUSY = {
    _core.CUDA_OUT_OF_MEMORY: "too little of its memory is free",
    _core.CUDA_DEVICE_UNAVAILABLE: "its compute mode admits no further process",
}


def _host_link_peak(gpu: DeviceProperties) -> float | None:
    """Return the peak of the PCIe link to the host. Grace Hopper and integrated GPUs have none."""
    if gpu.integrated or gpu.attributes.get("HostNativeAtomicSupported"):
        return None
    readings = from_readings(_core.read_status()).gpus
    card = next((item.parent_uuid or item.uuid for item in readings if item.uuid == gpu.uuid), None)
    for item in readings:
        if item.uuid == card and item.max_pcie_generation and item.max_pcie_width:
            return _core.pcie_bytes_per_second(item.max_pcie_generation, item.max_pcie_width)
    return None


def _measurement(
    timed: _core.Timed, device: int | None, peer: int | None, peak: float | None
) -> Measurement:
    workload, values = timed["workload"], sorted(timed["samples"])
    spread = {"min": values[0], "median": values[len(values) // 2], "max": values[-1]}
    return Measurement(
        name=workload["name"], device=device, peer=peer, unit=workload["unit"], peak=peak, **spread
    )


def _measure_gpu(index: int, update: progress_bar.Update, notes: list[str]) -> list[Measurement]:
    gpu = device_properties(index)
    found = [timed for timed in _core.bench_device(index, update) if timed["samples"]]
    if not any(timed["workload"]["peak"] == "memory" for timed in found):
        notes.append(f"GPU {index}: too little memory is free to measure it past the L2 cache.")
    peaks = {
        "memory": gpu.peak_memory_bytes_per_second,
        "host_link": _host_link_peak(gpu),
        "fp32": gpu.peak_fp32_flops,
        None: None,
    }
    return [_measurement(timed, index, None, peaks[timed["workload"]["peak"]]) for timed in found]


def _measure(emit: Emit, selectors: list[Selector] | None) -> dict[str, Any]:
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
        results += [_measurement(t, source, target, None) for t in _core.bench_link(source, target)]
        update(0.7 + 0.3 * done / len(pairs))
    names = [{"index": gpu.index, "name": gpu.name, "uuid": gpu.uuid} for gpu in gpus.values()]
    return Benchmark(results=results, devices=names, notes=notes).to_dict()


def bench(
    devices: object = None, *, progress: progress_bar.Progress = None, timeout: float | None = None
) -> Benchmark:
    """Measure memory, host and GPU-to-GPU bandwidth, the FP32 rate and the launch latency.

    Each figure is the median of several samples, beside the hardware's peak where that is known. The
    work happens in a child process.
    """
    selectors = parse_devices(devices)
    limit = _SECONDS_PER_STEP if timeout is None else check_timeout(timeout)
    steps = ["CUDA's start"]
    with progress_bar.showing(progress, "Benchmark") as update:

        def on_event(event: dict[str, Any]) -> None:
            if "step" in event:
                steps.append(event["step"])
            else:
                update(event["done"])

        job = Job(_measure, {"selectors": selectors}, on_event=on_event)
        run_all([job], limit, renewed=timeout is None)
    if job.error and not job.finished and not isinstance(job.error, HelperError):
        raise Error(f"The benchmark stopped at {steps[-1]}: {job.error}")
    return Benchmark._from_dict(job.value())
