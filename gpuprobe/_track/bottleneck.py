"""What limited a run, and what to try.

Either the GPU had work nearly all the time, and then its busiest unit was the limit. Or it waited,
and then the process that feeds it was copying, computing, or itself waiting.
"""

from __future__ import annotations

from gpuprobe._render.units import scaled
from gpuprobe._track.usage import Bottleneck, GpuUsage

Verdict = tuple[Bottleneck | None, str]

_SHORTEST_BUSY_SECONDS = 0.5
# The activity, in percent, of a program that one unit limits. Streaming through memory comes near
# the peak. A model's matrix products alternate with other kernels, and get about half as far.
_MEMORY_LIMIT, _ARITHMETIC_LIMIT = 90, 45
_NEAR_LIMIT = 0.4  # a unit below this share of its limit explains too little of the time
# The bytes a second that an H200 on PCIe 5 copies from pageable and from pinned memory.
_PAGEABLE_RATE, _PINNED_RATE = 6e9, 47e9
# A copy from the GPU mostly goes to new memory, as with .cpu(), and waits for each page of it.
_NEW_PAGES_RATE = 2e9
_BUSY_WORKERS_PERCENT = 50


def _obstacle(gpu: GpuUsage) -> str | None:
    """Return the reason why the figures allow no verdict."""
    if gpu.error:
        return "the GPU stopped answering"
    if gpu.shared:
        return "another process shared the GPU, and the figures include its work"
    if gpu.shared is None:
        return "another process may have shared the GPU"
    if gpu.busy_seconds is None:
        return "NVML does not say when this GPU is busy"
    if gpu.busy_seconds == 0:
        return "no sample saw a kernel on this GPU"
    if gpu.busy_seconds < _SHORTEST_BUSY_SECONDS:
        return f"the GPU was busy for less than {_SHORTEST_BUSY_SECONDS} s"
    counters = (
        *(gpu.sm_activity_percent, gpu.tensor_activity_percent, gpu.fp32_activity_percent),
        *(gpu.memory_activity_percent, gpu.to_gpu_bytes_per_second, gpu.from_gpu_bytes_per_second),
    )
    if None in counters:
        return "NVML gave no activity counters, which GPUs before Hopper do not have"
    return None


def _cannot_tell(reason: str) -> Verdict:
    return None, f"Cannot tell what limited the run: {reason}."


def _busiest_unit(gpu: GpuUsage, kernel: float) -> Verdict:
    tensor, fp32 = gpu.tensor_activity_percent or 0, gpu.fp32_activity_percent or 0
    memory = gpu.memory_activity_percent or 0
    loads = tensor / _ARITHMETIC_LIMIT, fp32 / _ARITHMETIC_LIMIT, memory / _MEMORY_LIMIT
    if max(loads) < _NEAR_LIMIT * kernel / 100:
        return _cannot_tell(
            "the SMs were busy, but not with tensor work, FP32 or memory, so look for FP64, "
            "integer work or stalls with Nsight Compute"
        )
    if max(loads) == loads[0]:
        return "tensor_cores", (
            f"The tensor cores limited the run ({tensor:.0f}% active), as they should: to go "
            "faster, try torch.compile or a narrower number type."
        )
    if max(loads) == loads[1]:
        return "fp32", (
            f"FP32 arithmetic limited the run ({fp32:.0f}% active, the tensor cores {tensor:.0f}%): "
            "for matrix products, try BF16 with torch.autocast, or allow TF32."
        )
    return "memory", (
        f"The GPU's memory limited the run ({memory:.0f}% of its bandwidth): try to move fewer "
        "bytes, by fusing kernels as torch.compile does, or with a narrower number type."
    )


def _waiting_for_input(gpu: GpuUsage, idle: float) -> Verdict:
    workers = gpu.workers_cpu_percent
    lead = f"Waiting for input limited the run (the GPU was idle {idle:.0f}% of the time"
    if workers is None:
        return "input", f"{lead}): try more workers to load the data, or faster storage."
    if workers >= _BUSY_WORKERS_PERCENT:
        return "input", (
            f"{lead}, while workers used {workers:.0f}% of a core): try more workers "
            "and cores, or less work for each item."
        )
    return "input", (
        f"{lead}, and the CPU did little): try faster storage, or more workers that read ahead, "
        "unless the program waits for the network or sleeps."
    )


def _copying_percent(gpu: GpuUsage, host_works: bool) -> float:
    """Estimate the share of the time that copies took.

    A pageable copy keeps the CPU busy, so without that the copies were of the faster kind.
    """
    to_gpu, from_gpu = gpu.to_gpu_bytes_per_second or 0, gpu.from_gpu_bytes_per_second or 0
    if not host_works:
        return 100 * (to_gpu + from_gpu) / _PINNED_RATE
    # Each direction also carries the other's requests, so only the busier one counts.
    return 100 * (to_gpu / _PAGEABLE_RATE if to_gpu > from_gpu else from_gpu / _NEW_PAGES_RATE)


def judge(gpu: GpuUsage) -> Verdict:
    """Return the bottleneck, and one sentence that says it with what to try."""
    if obstacle := _obstacle(gpu):
        return _cannot_tell(obstacle)
    kernel, sm = gpu.mean_utilization_percent or 0, gpu.sm_activity_percent or 0
    kernels_are_small = sm < kernel / 2  # they leave most SMs without work
    if not gpu._mostly_waited() and not kernels_are_small:
        return _busiest_unit(gpu, kernel)
    if gpu.main_cpu_percent is None:
        return _cannot_tell("the GPU had too little work, and the run's CPU time is not known")

    # A thread spins while it waits for the GPU, so only CPU time beyond the kernels' time is work.
    idle = 100 - kernel
    host_works = gpu.main_cpu_percent - kernel > idle / 2
    if _copying_percent(gpu, host_works) > (100 - sm) / 2:
        copied = (gpu.to_gpu_bytes_per_second or 0) + (gpu.from_gpu_bytes_per_second or 0)
        return "copies", (
            f"Copies limited the run ({scaled(copied, 1e9, 'GB/s', 1)} over PCIe): try to keep the "
            "data on the GPU, or use pinned memory and non_blocking=True."
        )
    if not gpu._mostly_waited():
        return _cannot_tell(
            f"kernels ran {kernel:.0f}% of the time but used {sm:.0f}% of the SMs, so either they "
            "are too small and need larger batches, or they wait for another GPU"
        )
    if not host_works:
        return _waiting_for_input(gpu, idle)
    lead = f"The host limited the run (the GPU was idle {idle:.0f}% of the time"
    if kernels_are_small:
        return "host", (
            f"{lead}, between small kernels): try larger batches, or fewer launches with "
            "CUDA graphs or torch.compile."
        )
    return "host", (
        f"{lead}, while the main process computed): try to load the data in workers, or find "
        "the slow code with a profiler such as py-spy."
    )
