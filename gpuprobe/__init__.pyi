from gpuprobe._base.errors import (
    CudaError,
    Error,
    FormatError,
    InvalidDeviceError,
    LaunchError,
    NoDeviceError,
)
from gpuprobe._base.report import Finding, Report
from gpuprobe._binaries import Kernel, Targets, binary_targets, read_kernels
from gpuprobe._devices import (
    MaxAlloc,
    MemoryInfo,
    device_count,
    device_properties,
    devices,
    get_gpu_info,
    max_alloc,
    memory_info,
    status,
)
from gpuprobe._devices.breakdown import MemoryBreakdown, memory_breakdown
from gpuprobe._devices.tracking import Usage, track
from gpuprobe._diagnosis import doctor
from gpuprobe._gate import check
from gpuprobe._launch import KernelConfig, kernel_config
from gpuprobe._machine.gpu_status import GpuProcess, GpuStatus
from gpuprobe._machine.properties import DeviceProperties
from gpuprobe._machine.status import Status
from gpuprobe._snapshots import Snapshot, compare, load_snapshot, snapshot
from gpuprobe._stress import Benchmark, Measurement, bench, selftest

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
    "MemoryBreakdown",
    "MemoryInfo",
    "NoDeviceError",
    "Report",
    "Snapshot",
    "Status",
    "Targets",
    "Usage",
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
    "memory_breakdown",
    "memory_info",
    "read_kernels",
    "selftest",
    "snapshot",
    "status",
    "track",
]
