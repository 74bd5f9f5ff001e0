"""The calls that run in the caller's own process: devices, memory and status."""

from gpuprobe._devices.failed_start import count_or_explain, why_no_gpu
from gpuprobe._devices.lookup import (
    device_count,
    device_properties,
    devices,
    get_gpu_info,
    live_device,
    peer_access,
)
from gpuprobe._devices.memory import MaxAlloc, MemoryInfo, max_alloc, memory_info
from gpuprobe._devices.read_status import status

__all__ = [
    "MaxAlloc",
    "MemoryInfo",
    "count_or_explain",
    "device_count",
    "device_properties",
    "devices",
    "get_gpu_info",
    "live_device",
    "max_alloc",
    "memory_info",
    "peer_access",
    "status",
    "why_no_gpu",
]
