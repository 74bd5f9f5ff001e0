"""The exceptions, each with a plain message. Finding out why CUDA fails is left to higher layers."""

from __future__ import annotations

from gpuprobe import _core

OUR_BUILD = (
    "This build of gpuprobe is at fault and not the GPU: its kernels are too new for this driver "
    "or GPU. Reinstall it with the default build, which uses CUDA 12."
)
_FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. Use the 'spawn' "
    "start method of multiprocessing, or fork before the first CUDA call."
)
_STICKY = "After this fault CUDA stays unusable in this process, until the process ends."
_ASK_DOCTOR = "Run `gpuprobe doctor` to find the cause."
_NEXT_STEPS = {
    _core.CUDA_OUT_OF_MEMORY: "The GPU is out of memory. `gpuprobe status` shows what holds it.",
    _core.CUDA_NOT_INITIALIZED: "If this process was forked after CUDA had started, use the "
    "'spawn' start method instead. Otherwise run `gpuprobe doctor`.",
    _core.CUDA_OPERATING_SYSTEM: "The system refused CUDA something, such as one more open file "
    "(`ulimit -n`). `gpuprobe doctor` looks for other causes.",
    _core.CUDA_TIMEOUT: "The driver does not answer. `gpuprobe doctor` looks for the cause.",
    _core.CUDA_NO_BINARY_FOR_GPU: OUR_BUILD,
    _core.CUDA_UNSUPPORTED_PTX_VERSION: OUR_BUILD,
}


class Error(Exception):
    """The base of gpuprobe's own exceptions."""

    __module__ = "gpuprobe"


class CudaError(Error):
    """A CUDA call failed."""

    __module__ = "gpuprobe"
    code: int = 0
    """CUDA's number for the error."""
    name: str = ""
    """CUDA's name for it, such as "cudaErrorMemoryAllocation"."""
    call: str = ""
    """The CUDA function that failed."""
    device: int | None = None
    _text: str = ""  # CUDA's own description

    def _what_failed(self, *, name_device: bool = True) -> str:
        """Say which call failed and how, without any advice."""
        where = f" on GPU {self.device}" if name_device and self.device is not None else ""
        return f"{self.call} failed{where} with {self.name} ({self.code}): {self._text}"


class NoDeviceError(CudaError):
    """There is no driver or no GPU, or all GPUs are hidden."""

    __module__ = "gpuprobe"


class NvmlError(Error):
    """An NVML call failed, or did not return in time. Users catch it as Error."""

    __module__ = "gpuprobe"
    name: str = ""
    """NVML's name for the error, such as "driver_not_loaded", or "hung" after a timeout."""


class InvalidDeviceError(Error, ValueError):
    """The argument names no device."""

    __module__ = "gpuprobe"


class LaunchError(Error, ValueError):
    """The kernel cannot be launched like this."""

    __module__ = "gpuprobe"


class FormatError(Error, ValueError):
    """A file is damaged, or is not what it should be."""

    __module__ = "gpuprobe"


class BuildError(FormatError):
    """A compiler's output reports that the build failed. Users catch it as FormatError."""

    __module__ = "gpuprobe"


class NoRegistersError(FormatError):
    """A binary holds only code that is not compiled for a GPU yet. Users catch it as FormatError."""

    __module__ = "gpuprobe"


class WrongResultError(Error):
    """The data read back from a GPU differs from what was written. Users catch it as Error."""

    __module__ = "gpuprobe"


class HelperError(Error):
    """Our own child process could not start or met a bug. The driver and the GPUs are not to blame."""

    __module__ = "gpuprobe"


class ArgumentError(ValueError):
    """The caller gave a bad value. Users catch it as ValueError.

    The command line needs this class, since any other ValueError would be a bug in gpuprobe.
    """

    __module__ = "gpuprobe"


def make_cuda_error(failure: _core.CudaFailure) -> CudaError:
    """Build the exception that the core raises for a failed CUDA call."""
    code = failure["code"]
    no_driver = code == _core.CUDA_INSUFFICIENT_DRIVER and not _core.versions()["driver"]
    error = (NoDeviceError if no_driver or code == _core.CUDA_NO_DEVICE else CudaError)()
    error.code, error.name, error._text = code, failure["name"], failure["text"]
    error.call, error.device = failure["call"], failure["device"]
    advice = _STICKY if failure["sticky"] else _NEXT_STEPS.get(code, _ASK_DOCTOR)
    # Leave out CUDA's text for a missing driver: it says that the driver is too old.
    what = "No NVIDIA driver was found" if no_driver else error._what_failed()
    error.args = (_FORKED if failure["forked"] else f"{what}. {advice}",)
    return error


def make_nvml_error(name: str, call: str) -> NvmlError:
    """Build the exception that the core raises for a failed NVML call."""
    hung = f"NVML is still waiting for {call}, so the driver may be hung. {_ASK_DOCTOR}"
    error = NvmlError(hung if name == "hung" else f"NVML's {call} failed ({name}).")
    error.name = name
    return error


_core.bind(ArgumentError, Error, FormatError, InvalidDeviceError, LaunchError)
_core.bind(make_cuda_error, make_nvml_error)
