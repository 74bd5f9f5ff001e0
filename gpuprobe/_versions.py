"""The versions of the driver and of what gpuprobe was built with."""

from __future__ import annotations

from gpuprobe import __version__, _core
from gpuprobe._units import cuda_version


def _driver_release() -> str | None:
    """Such as "580.82.07", from the name of the loaded library. NVML would take longer to start."""
    try:
        with open("/proc/self/maps", errors="replace") as maps:
            releases = (
                line.rpartition("/libcuda.so.")[2].strip()
                for line in maps
                if "/libcuda.so." in line
            )
            release = next(releases, "")
    except OSError:
        return None
    major, dot, _ = release.partition(".")
    return release if dot and major.isdecimal() and int(major) >= 100 else None  # WSL2's is "1.1"


def versions() -> dict[str, str | None]:
    """This loads the driver."""
    cuda = _core.versions()
    return {
        "gpuprobe": __version__,
        "driver": _driver_release(),
        "cuda_driver": cuda_version(cuda["driver"]),
        "cuda_runtime": cuda_version(cuda["runtime"]),
    }
