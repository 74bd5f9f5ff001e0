from gpuprobe._bench import bench
from gpuprobe._benchmark import Benchmark, Measurement
from gpuprobe._check import check
from gpuprobe._comparison import compare
from gpuprobe._devices import device_count, device_properties, devices, get_gpu_info
from gpuprobe._doctor import doctor
from gpuprobe._errors import (
    CudaError,
    Error,
    FormatError,
    InvalidDeviceError,
    LaunchError,
    NoDeviceError,
)
from gpuprobe._kernel import Kernel
from gpuprobe._launch import KernelConfig, kernel_config
from gpuprobe._load_snapshot import load_snapshot
from gpuprobe._memory import MaxAlloc, MemoryInfo, max_alloc, memory_info
from gpuprobe._properties import DeviceProperties
from gpuprobe._read_kernels import read_kernels
from gpuprobe._report import Finding, Report
from gpuprobe._selftest import selftest
from gpuprobe._snapshot import Snapshot, snapshot
from gpuprobe._status import GpuProcess, GpuStatus, Status, status
from gpuprobe._targets import Targets, binary_targets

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
