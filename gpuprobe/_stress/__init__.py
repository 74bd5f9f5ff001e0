"""The self-test and the benchmark, which put the GPUs to work in child processes."""

from gpuprobe._stress.measurements import WORKLOADS, Benchmark, Measurement, show_figure, title_of
from gpuprobe._stress.run_bench import bench
from gpuprobe._stress.run_selftest import FAULTS, selftest

__all__ = [
    "FAULTS",
    "WORKLOADS",
    "Benchmark",
    "Measurement",
    "bench",
    "selftest",
    "show_figure",
    "title_of",
]
