"""The message of a CudaError: the cause, and the next step."""

from __future__ import annotations

import _thread

from gpuprobe._errors import CudaError, NoDeviceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._report import Finding

_FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. Use the 'spawn' "
    "start method of multiprocessing, or fork before the first CUDA call."
)
_STICKY = "After this fault CUDA stays unusable in this process, until the process ends."
OUR_BUILD = (
    "This build of gpuprobe is at fault and not the GPU: its kernels are too new for this driver "
    "or GPU. Reinstall it with the default build, which uses CUDA 12."
)
_PERHAPS_FROZEN = (
    " If another library started CUDA here before CUDA_VISIBLE_DEVICES was changed, restart the "
    "process."
)
_NEXT_STEPS = {
    2: "The GPU is out of memory. `gpuprobe status` shows what holds it.",
    3: "If this process was forked after CUDA had started, use the 'spawn' start method instead. "
    "Otherwise run `gpuprobe doctor`.",
    46: "Another process has the GPU in exclusive mode, or the GPU admits none. "
    "`gpuprobe status` shows which.",
    209: OUR_BUILD,
    222: OUR_BUILD,
}
# Only a fresh process can tell a fork after another library's start from a broken driver.
_PERHAPS_FORKED = 3

_undiagnosed_threads: list[int] = []
# By code. CUDA starts once, so the first cause stays right even if the environment changes later.
_causes: dict[int, Finding | None] = {}


class undiagnosed:
    """Within this, the thread's errors get no diagnosis: one is under way, here or in the parent."""

    def __enter__(self) -> None:
        _undiagnosed_threads.append(_thread.get_ident())

    def __exit__(self, *_: object) -> None:
        _undiagnosed_threads.remove(_thread.get_ident())


def _diagnose(error: CudaError) -> Finding | None:
    """The cause, if the error is that of a failed start."""
    at_start = error.call == "cudaGetDeviceCount" and error.code != _PERHAPS_FORKED
    if not at_start or _thread.get_ident() in _undiagnosed_threads:
        return None
    if error.code not in _causes:
        try:
            from gpuprobe._diagnosis.here import why_no_start

            with undiagnosed():
                _causes[error.code] = why_no_start(error)
        except Exception:  # whatever goes wrong here, the caller must get CUDA's error
            _causes[error.code] = None
    return _causes[error.code]


def has_unusable_hardware(error: NoDeviceError) -> bool:
    """False where the machine has no NVIDIA GPU, or all are hidden."""
    from gpuprobe._diagnosis.ids import NO_GPU

    found = _diagnose(error)
    return found is not None and found.id not in NO_GPU


def explain(error: CudaError, forked: bool, sticky: bool) -> str:
    if forked:
        return _FORKED
    step = (
        _STICKY
        if sticky
        else _NEXT_STEPS.get(error.code, "Run `gpuprobe doctor` to find the cause.")
    )
    if (found := _diagnose(error)) and found.id != "cuda.error":
        from gpuprobe._diagnosis.chain import one_line
        from gpuprobe._view import printable

        step = printable(one_line(found))
        if found.id == "cuda.no_device":
            step += _PERHAPS_FROZEN
        if isinstance(error, NoDeviceError):  # whose own text misleads: 35 blames the version
            return step
    where = "" if error.device is None else f" on GPU {error.device}"
    return f"{error.call} failed{where} with {error.name} ({error.code}): {error._text}. {step}"
