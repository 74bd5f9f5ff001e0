"""When CUDA fails to start, finds the cause and adds it to the error that the user sees."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import CudaError, NoDeviceError
from gpuprobe._render.blocks import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._base.report import Finding

_MASK_CHANGED_HINT = (
    " If another library started CUDA here before CUDA_VISIBLE_DEVICES was changed, restart the "
    "process."
)
# With these findings nothing is broken: there is no GPU, or all are hidden from this process.
_NO_GPU = ("hardware.none", "hardware.wsl1", "mask.hides_all", "mask.slurm")

# The cause of each of CUDA's error codes. CUDA starts only once, so a cause never changes.
_causes: dict[int, Finding | None] = {}


def _cause_of(error: CudaError) -> Finding | None:
    # Only a fresh process can tell a fork after another library's start from a broken driver.
    if error.call != "cudaGetDeviceCount" or error.code == _core.CUDA_NOT_INITIALIZED:
        return None
    if error.code == _core.CUDA_TIMEOUT:  # a search for the cause would wait on the driver again
        return None
    if error.code not in _causes:
        try:
            from gpuprobe._cuda_start.in_process import why_no_start

            _causes[error.code] = why_no_start(error)
        except Exception:  # whatever goes wrong here, the caller must get CUDA's error
            _causes[error.code] = None
    return _causes[error.code]


def add_cause(error: CudaError) -> None:
    """If `error` says that CUDA did not start, put the reason and the fix into its message."""
    reason = _cause_of(error)
    if reason is None or reason.id == "cuda.error":  # which means that no cause is known
        return
    cause = printable(reason._one_line()) + (
        _MASK_CHANGED_HINT if reason.id == "cuda.no_device" else ""
    )
    error.args = (
        cause if isinstance(error, NoDeviceError) else f"{error._what_failed()}. {cause}",
    )


def count_or_explain() -> int:
    """Start CUDA and count its GPUs. If there is no GPU, raise an error that says why."""
    try:
        return _core.device_count()
    except CudaError as error:
        add_cause(error)
        raise


def why_no_gpu() -> str | None:
    """Return the reason if the machine has no GPU or hides all. Raise if CUDA is broken."""
    try:
        count_or_explain()
    except NoDeviceError as error:
        if (reason := _cause_of(error)) and reason.id not in _NO_GPU:
            raise
        return str(error)
    return None
