"""What runs in a framework's child process: its import, and then its operations on a GPU.

The parent is told before each step begins, so that it knows which step crashed or hung. Whatever
needs no GPU runs meanwhile in forks.
"""

from __future__ import annotations

import os
import site
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from traceback import walk_tb
from typing import Any

from gpuprobe._base.jobs import Emit
from gpuprobe._base.worker import receive_message
from gpuprobe._doctor.frameworks import forks
from gpuprobe._doctor.frameworks.dry_load import missing_libraries
from gpuprobe._doctor.frameworks.exercises import PACKAGES, Operation, operations_of
from gpuprobe._memory.oom_errors import read_error

WRONG_RESULT = "the result was wrong"
# What a mistake in our own calls would raise. CompilationError is Triton rejecting a kernel's source.
_MISUSE = {"TypeError", "AttributeError", "NameError", "NotImplementedError", "CompilationError"}
_OLDEST_GPU_OF_TRITON = (8, 0)


class _CannotTell(Exception):
    """A step failed, and that shows no fault of the user's installation."""


def error_messages(error: BaseException | None) -> list[str]:
    """List an exception and its causes. The root cause is often the dynamic loader's error."""
    messages: list[str] = []
    while error and (message := f"{type(error).__name__}: {error}") not in messages:
        messages.append(message)
        error = error.__cause__ or error.__context__
    return messages


def _remove_trace_folder() -> None:
    """Leave nothing behind if doctor is killed. The loader and the parent have the trace open."""
    os.environ.pop("LD_DEBUG", None)  # do not trace a framework's own compilers
    with suppress(OSError):
        folder = os.path.dirname(os.environ.pop("LD_DEBUG_OUTPUT"))
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)


def restore_import_paths(path: list[str], python_path: str | None) -> None:
    """Make imports work as in the user's process. This child was started without `site`."""
    if python_path is not None:
        os.environ["PYTHONPATH"] = python_path
    sys.path[:] = path
    site.main()  # .pth files can install import hooks, as editable installs do
    sys.path[:] = path


def _run_step(emit: Emit, step: str, work: Callable[..., object], *arguments: object) -> bool:
    """Report the outcome of `work`, and say whether it is worth going on."""
    emit({"begun": step, "at": time.monotonic(), "pid": os.getpid()})
    try:
        work(*arguments)
    except _CannotTell as reason:
        emit({"step": step, "cannot_tell": str(reason)})
    except BaseException as error:  # an import may call sys.exit()
        emit({"step": step, "errors": error_messages(error)})
        return False
    else:
        emit({"step": step, "errors": []})
    return True


def _check_provider(emit: Emit, runtime: Any) -> None:
    """Check that ONNX Runtime's CUDA library can load. Only a session on a GPU may really load it."""
    provider = f"{runtime.__path__[0]}/capi/libonnxruntime_providers_cuda.so"
    with suppress(FileNotFoundError):  # there is no ldd
        missing = missing_libraries(provider) if os.path.exists(provider) else []
        if missing and hasattr(runtime, "preload_dlls"):
            runtime.preload_dlls()
            if not (missing := missing_libraries(provider)):
                emit({"needs_preload": True})
        if missing:
            raise OSError(f"{missing[0]}: cannot open shared object file")


def _works_on_cpu(operation: Operation, module: Any) -> bool:
    with suppress(Exception):
        return operation(module, "cpu")
    return False


def _triton_excuse(error: Exception, torch: Any) -> str | None:
    """Say why a failure of Triton is no fault to report here, if it is none."""
    files = (frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__))
    if any(
        file.endswith(("/triton/runtime/build.py", "/triton/common/build.py")) for file in files
    ):
        return "Triton could not build its launcher, which takes a C compiler and Python.h"
    with suppress(Exception):
        if torch.cuda.get_device_capability() < _OLDEST_GPU_OF_TRITON:
            return "Triton does not support a GPU this old"
    return None


def _excuse(step: str, operation: Operation, module: Any, error: Exception) -> str | None:
    """Say why the failure of an operation is not the installation's fault, or return None."""
    message = error_messages(error)[0]
    if read_error(error):
        return "the GPU ran out of memory"
    if step == "gpu":  # the plainest operation, which works in every release
        return None
    if step == "triton" and (excuse := _triton_excuse(error, module)):
        return excuse
    is_misuse = not _MISUSE.isdisjoint(kind.__name__ for kind in type(error).__mro__)
    # Code that is right also runs on the CPU. Triton has no CPU device to show that.
    if is_misuse or (step != "triton" and not _works_on_cpu(operation, module)):
        return f"gpuprobe's own test does not fit this release ({message})"
    return None


def _run_on_gpu(step: str, operation: Operation, module: Any) -> None:
    try:
        if not operation(module, "cuda"):
            raise ArithmeticError(WRONG_RESULT)
    except Exception as error:
        if excuse := _excuse(step, operation, module, error):
            raise _CannotTell(excuse) from None
        raise


def _use_gpu(emit: Emit, module: Any, uuid: str | None) -> None:
    is_onnx = module.__name__ == "onnxruntime"
    if (is_onnx and not _run_step(emit, "provider", _check_provider, emit, module)) or not uuid:
        return
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    for step, operation in operations_of(module).items():
        if not _run_step(emit, step, _run_on_gpu, step, operation, module):
            return  # after one CUDA error, the other operations may fail for that alone


def _import_companions(emit: Emit, companions: list[str]) -> None:
    for name in companions:
        fork = forks.start_fork(partial(_run_step, emit, name, import_module, name))
        emit({"ended": name, "how": forks.describe_exit(forks.wait_for_fork(fork))})


def _run_side_task(emit: Emit, module: str, task: str, arguments: dict[str, object]) -> None:
    getattr(import_module(module), task)(lambda event: emit({"side": event}), **arguments)


def run_steps(
    emit: Emit,
    name: str | None,
    companions: list[str],
    path: list[str],
    python_path: str | None,
    is_traced: bool,
) -> None:
    """Import the framework `name`, if there is one, and then act on the parent's two messages.

    The first names a task to run in a fork, and the second is the UUID of a GPU. Each may be None.
    """
    if is_traced:
        _remove_trace_folder()
    forks.die_with_parent()
    emit = forks.shared_between_forks(emit)
    restore_import_paths(path, python_path)
    if name and not _run_step(emit, PACKAGES[name], import_module, PACKAGES[name]):
        return
    importer = companions and forks.start_fork(partial(_import_companions, emit, companions))
    side_task = receive_message()
    side_fork = side_task and forks.start_fork(partial(_run_side_task, emit, **side_task))
    if name:
        _use_gpu(emit, sys.modules[PACKAGES[name]], receive_message())
    if importer:
        forks.wait_for_fork(importer)
    emit({"all_steps_ended": True})
    if side_fork:
        forks.wait_for_fork(side_fork)
