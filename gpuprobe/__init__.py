"""What GPUs you have, how much you can allocate, how to launch a kernel, and why CUDA fails.

PYTEST_DONT_REWRITE: pytest would warn if this package was imported before it loads the plugin.
"""

import sys as _sys

__version__ = "0.3.0"

# The module of each public name. A name is imported on first use, so that `import gpuprobe`
# stays instant.
_HOMES = {
    "Benchmark": "_stress.measurements",
    "CudaError": "_base.errors",
    "DeviceProperties": "_properties.properties",
    "Error": "_base.errors",
    "Finding": "_base.report",
    "FormatError": "_base.errors",
    "GpuProcess": "_readings.gpu_status",
    "GpuStatus": "_readings.gpu_status",
    "InvalidDeviceError": "_base.errors",
    "Kernel": "_binaries.kernel",
    "KernelConfig": "_launch.config",
    "LaunchError": "_base.errors",
    "MaxAlloc": "_memory.allocation",
    "Measurement": "_stress.measurements",
    "MemoryBreakdown": "_memory.breakdown_result",
    "MemoryInfo": "_memory.allocation",
    "NoDeviceError": "_base.errors",
    "Report": "_base.report",
    "Snapshot": "_snapshots.snapshot",
    "Status": "_readings.status",
    "Targets": "_binaries.targets",
    "Tuning": "_launch.tuning",
    "Usage": "_track.usage",
    "bench": "_stress.run_bench",
    "binary_targets": "_binaries.target_reader",
    "check": "_check.run_check",
    "compare": "_snapshots.comparison",
    "device_count": "_devices.lookup",
    "device_properties": "_devices.lookup",
    "devices": "_devices.lookup",
    "doctor": "_doctor.run_doctor",
    "explain_oom": "_memory.explain_oom",
    "get_gpu_info": "_devices.lookup",
    "kernel_config": "_launch.kernel_config",
    "load_snapshot": "_snapshots.snapshot_file",
    "max_alloc": "_memory.allocation",
    "memory_breakdown": "_memory.breakdown",
    "memory_info": "_memory.allocation",
    "read_kernels": "_binaries.kernel_reader",
    "selftest": "_stress.run_selftest",
    "snapshot": "_snapshots.snapshot",
    "status": "_devices.read_status",
    "track": "_track.tracker",
    "tune": "_launch.tune",
}

# Classes that are not public, but occur in pickles. A pickle names each class as `gpuprobe.NAME`,
# so that it still loads after the class has moved. No name may ever be removed.
_UNLISTED_HOMES = {
    "Allocator": "_memory.breakdown_result",
    "ArgumentError": "_base.errors",
    "Build": "_binaries.builds",
    "BuildError": "_base.errors",
    "BurnReport": "_stress.burn_report",
    "Devices": "_properties.device_list",
    "FrozenDict": "_base.result",
    "FullReport": "_check.full_report",
    "GpuUsage": "_track.usage",
    "HelperError": "_base.errors",
    "Holder": "_memory.holders.holder",
    "HostResources": "_host.resources",
    "Kernels": "_binaries.kernel",
    "NoRegistersError": "_base.errors",
    "NvmlError": "_base.errors",
    "Part": "_binaries.builds",
    "ProcessUsage": "_track.usage",
    "Sample": "_track.timeline",
    "Timing": "_launch.tuning",
    "WrongResultError": "_base.errors",
    # IPython looks these two up for `%load_ext gpuprobe`.
    "load_ipython_extension": "_memory.explain_oom",
    "unload_ipython_extension": "_memory.explain_oom",
}

__all__ = list(_HOMES)


def _home_of(name: str) -> str | None:
    home = _HOMES.get(name) or _UNLISTED_HOMES.get(name)
    return home and f"{__name__}.{home}"


def __getattr__(name: str) -> object:
    if not (home := _home_of(name)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    __import__(home)
    value = getattr(_sys.modules[home], name)
    if name in _HOMES:
        globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


class _OldModuleFinder:
    """Lets old pickles import modules that have gone. Python asks it only after a failed search."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if not name.startswith("gpuprobe._"):
            return None
        from gpuprobe._base.old_pickles import stand_in_spec

        return stand_in_spec(name)


def _why_no_core() -> str:
    if archive := getattr(__spec__.loader, "archive", None):
        return (
            f"gpuprobe is inside the archive {archive}, and Python cannot load a "
            "compiled module from a zip file. Install gpuprobe beside the app, or pack the app with "
            "a tool that unpacks itself, such as shiv or pex."
        )
    return (
        f"{__path__[0]} is gpuprobe's source, and this Python has no build of it. "
        "Install it first: python -m pip install ."
    )


def _load_core() -> None:
    try:
        __import__("gpuprobe._core")
    except ModuleNotFoundError:
        # In a checkout this folder hides the installed package, which has the compiled module.
        from pkgutil import extend_path

        __path__[:] = extend_path(__path__, __name__)
        try:
            __import__("gpuprobe._core")
        except ModuleNotFoundError:
            raise ImportError(_why_no_core()) from None


_load_core()
_sys.meta_path.append(_OldModuleFinder)  # type: ignore[arg-type]
