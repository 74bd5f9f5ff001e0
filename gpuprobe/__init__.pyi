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
from gpuprobe._memory import MaxAlloc, MemoryInfo, max_alloc, memory_info
from gpuprobe._properties import DeviceProperties
from gpuprobe._read_kernels import read_kernels
from gpuprobe._report import Finding, Report
from gpuprobe._status import GpuProcess, GpuStatus, Status, status
from gpuprobe._targets import Targets, binary_targets

__version__: str
__all__ = [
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
    "MemoryInfo",
    "NoDeviceError",
    "Report",
    "Status",
    "Targets",
    "binary_targets",
    "device_count",
    "device_properties",
    "devices",
    "doctor",
    "get_gpu_info",
    "kernel_config",
    "max_alloc",
    "memory_info",
    "read_kernels",
    "status",
]
