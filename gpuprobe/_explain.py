"""The message of a CudaError: the cause, and the next step."""

import os

from gpuprobe._errors import CudaError, NoDeviceError

_FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. Use the 'spawn' "
    "start method of multiprocessing, or fork before the first CUDA call."
)
_STICKY = (
    "A kernel has faulted in this process, and CUDA stays unusable here until the process ends."
)
_OUR_BUILD = (
    "This build of gpuprobe is at fault and not the GPU: its kernels are too new for this driver "
    "or GPU. Reinstall it with the default build, which uses CUDA 12."
)
_NEXT_STEPS = {
    2: "The GPU is out of memory. `gpuprobe status` shows what holds it.",
    3: "If this process was forked after CUDA had started, use the 'spawn' start method instead. "
    "Otherwise run `gpuprobe doctor`.",
    46: "Another process has the GPU in exclusive mode, or the GPU admits none. "
    "`gpuprobe status` shows which.",
    209: _OUR_BUILD,
    222: _OUR_BUILD,
    **dict.fromkeys((700, 702, 710, 714, 715, 716, 717, 718, 719), _STICKY),
}


def explain(error: CudaError, forked: bool) -> str:
    if forked:
        return _FORKED
    if isinstance(error, NoDeviceError):
        return _why_no_device(error.code)
    where = "" if error.device is None else f" on GPU {error.device}"
    step = _NEXT_STEPS.get(error.code, "Run `gpuprobe doctor` to find the cause.")
    return f"{error.call} failed{where} with {error.name} ({error.code}): {error._text}. {step}"


def _why_no_device(code: int) -> str:
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    if code == 35:
        return "No NVIDIA driver is installed: libcuda.so.1 was not found."
    if mask is not None:
        return f"CUDA_VISIBLE_DEVICES={mask!r} hides every GPU. Unset it to see them."
    return "The NVIDIA driver finds no GPU."
