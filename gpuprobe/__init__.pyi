from gpuprobe._devices import device_count, device_properties, devices, get_gpu_info
from gpuprobe._diagnosis.doctor import doctor
from gpuprobe._errors import (
    CudaError,
    Error,
    FormatError,
    InvalidDeviceError,
    LaunchError,
    NoDeviceError,
)
from gpuprobe._gate.check import check
from gpuprobe._kernels.kernel import Kernel
from gpuprobe._kernels.launch import KernelConfig, kernel_config
from gpuprobe._kernels.read import read_kernels
from gpuprobe._kernels.targets import Targets, binary_targets
from gpuprobe._memory import MaxAlloc, MemoryInfo, max_alloc, memory_info
from gpuprobe._monitor.status import GpuProcess, GpuStatus, Status, status
from gpuprobe._properties import DeviceProperties
from gpuprobe._report import Finding, Report
from gpuprobe._snapshots.compare import compare
from gpuprobe._snapshots.load import load_snapshot
from gpuprobe._snapshots.snapshot import Snapshot, snapshot
from gpuprobe._stress.bench import bench
from gpuprobe._stress.benchmark import Benchmark, Measurement
from gpuprobe._stress.selftest import selftest

__version__: str
__all__ = [
    "Benchmark",
    "CudaError",
    "DeviceProperties",
    "Error",
    "Finding",
    "FormatError",
    "GpuProcess",
    "GpuStatus",
    "InvalidDeviceError",
    "Kernel",
    "KernelConfig",
    "LaunchError",
    "MaxAlloc",
    "Measurement",
    "MemoryInfo",
    "NoDeviceError",
    "Report",
    "Snapshot",
    "Status",
    "Targets",
    "bench",
    "binary_targets",
    "check",
    "compare",
    "device_count",
    "device_properties",
    "devices",
    "doctor",
    "get_gpu_info",
    "kernel_config",
    "load_snapshot",
    "max_alloc",
    "memory_info",
    "read_kernels",
    "selftest",
    "snapshot",
    "status",
]
