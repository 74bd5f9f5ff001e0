"""The exceptions."""

from gpuprobe import _core

_INSUFFICIENT_DRIVER = 35
_NO_DEVICE = 100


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


class NoDeviceError(CudaError):
    """There is no driver or no GPU, or all GPUs are hidden."""

    __module__ = "gpuprobe"


class InvalidDeviceError(Error, ValueError):
    """The argument names no device."""

    __module__ = "gpuprobe"


class LaunchError(Error, ValueError):
    """The kernel cannot be launched like this."""

    __module__ = "gpuprobe"


class FormatError(Error, ValueError):
    """A file is damaged, or is not what it should be."""

    __module__ = "gpuprobe"


class WrongResultError(Error):
    """A GPU gave back other data than it was given. Users catch it as Error."""


def _make_cuda_error(
    code: int, name: str, text: str, call: str, device: int | None, forked: bool, sticky: bool
) -> CudaError:
    from gpuprobe._explain import explain

    no_driver = code == _INSUFFICIENT_DRIVER and not _core.versions()["driver"]
    error = (NoDeviceError if no_driver or code == _NO_DEVICE else CudaError)()
    error.code, error.name, error.call, error.device, error._text = code, name, call, device, text
    error.args = (explain(error, forked, sticky),)
    return error


_core.bind(Error, LaunchError, FormatError, _make_cuda_error)
