"""What GPUs you have, how much you can allocate, how to launch a kernel, and why CUDA fails.

PYTEST_DONT_REWRITE: pytest would warn if this was imported before it loads the plugin.
"""

import sys as _sys

__version__ = "0.1.0"

# Each name is imported on first use, so that `import gpuprobe` stays instant.
_HOMES = {
    "Benchmark": "_stress.benchmark",
    "CudaError": "_errors",
    "DeviceProperties": "_properties",
    "Error": "_errors",
    "Finding": "_report",
    "FormatError": "_errors",
    "GpuProcess": "_monitor.status",
    "GpuStatus": "_monitor.status",
    "InvalidDeviceError": "_errors",
    "Kernel": "_kernels.kernel",
    "KernelConfig": "_kernels.launch",
    "LaunchError": "_errors",
    "MaxAlloc": "_memory",
    "Measurement": "_stress.benchmark",
    "MemoryInfo": "_memory",
    "NoDeviceError": "_errors",
    "Report": "_report",
    "Snapshot": "_snapshots.snapshot",
    "Status": "_monitor.status",
    "Targets": "_kernels.targets",
    "bench": "_stress.bench",
    "binary_targets": "_kernels.targets",
    "check": "_gate.check",
    "compare": "_snapshots.compare",
    "device_count": "_devices",
    "device_properties": "_devices",
    "devices": "_devices",
    "doctor": "_diagnosis.doctor",
    "get_gpu_info": "_devices",
    "kernel_config": "_kernels.launch",
    "load_snapshot": "_snapshots.load",
    "max_alloc": "_memory",
    "memory_info": "_memory",
    "read_kernels": "_kernels.read",
    "selftest": "_stress.selftest",
    "snapshot": "_snapshots.snapshot",
    "status": "_monitor.status",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = f"{__name__}.{_HOMES[name]}"
    __import__(home)
    value = globals()[name] = getattr(_sys.modules[home], name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _load_core() -> None:
    try:
        __import__("gpuprobe._core")
    except ModuleNotFoundError:
        # In a checkout this folder hides the installed package, which has the compiled half.
        from pkgutil import extend_path

        __path__[:] = extend_path(__path__, __name__)
        try:
            __import__("gpuprobe._core")
        except ModuleNotFoundError:
            raise ImportError(
                f"{__path__[0]} is gpuprobe's source, and this Python has no build of it. "
                "Install it first: python -m pip install ."
            ) from None
    __import__("gpuprobe._errors")  # which hands the exceptions to the core


_load_core()
