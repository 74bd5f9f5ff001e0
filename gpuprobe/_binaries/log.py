"""Reads kernels from the output of `ptxas -v`, `nvlink -v` and `cuobjdump -res-usage`.

Each tool prints a kernel's name and its figures on different lines. Where it is not certain which
belong together, nothing is guessed.
"""

from __future__ import annotations

import re

from gpuprobe import _core
from gpuprobe._base.errors import FormatError
from gpuprobe._binaries import log_lines
from gpuprobe._binaries.log_compiler import Compiler
from gpuprobe._binaries.log_dump import Dump

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Fields = dict[str, Any]
    ArchHint = Callable[[], str | None]


def _merge_link(kernels: list[Fields]) -> list[Fields]:
    """Prefer a device link's figures, with the spills and architectures that only the compiler names."""
    compiled = {(k["name"], k["arch"]): k for k in kernels if k["tool"] == "ptxas"}
    archs = {arch for _, arch in compiled}
    replaced = set()
    for kernel in kernels:
        if kernel["tool"] == "nvlink":
            if kernel["arch"] is None and len(archs) == 1:
                (kernel["arch"],) = archs
            replaced.add(key := (kernel["name"], kernel["arch"]))
            earlier = compiled.get(key, {})
            kernel.update({f: earlier.get(f) for f in ("spill_stores", "spill_loads", "own_frame")})
            kernel["relocatable"] = False
    return [k for k in kernels if k["tool"] != "ptxas" or (k["name"], k["arch"]) not in replaced]


def _doubt_callers(kernels: list[Fields]) -> bool:
    """Mark the spills as unknown in each kernel that calls a function with a stack frame.

    Return whether there was any such kernel.
    """
    callers = [k for k in kernels if (k.get("stack") or 0) > (k.get("own_frame") or 0)]
    for kernel in callers:
        if not kernel.get("spill_stores"):
            kernel["spill_stores"] = kernel["spill_loads"] = None
    return bool(callers)


def _remove_reserve(kernel: Fields, likely_arch: ArchHint) -> bool:
    """Take out the 1 KiB that the system reserves for a block.

    Return False if it is not known to be in.
    """
    if kernel["tool"] == "ptxas" or kernel["static_shared_memory"] < _core.RESERVED_SHARED:
        return True
    arch = kernel["arch"] or likely_arch()
    if arch is None:
        return False
    major, _ = _core.parse_capability(arch) or (0, 0)
    if major == 9 or (major > 9 and kernel["tool"] == "cuobjdump"):
        kernel["static_shared_memory"] -= _core.RESERVED_SHARED
    return True


def _finish(kernel: Fields) -> Fields:
    name = kernel["name"]
    if kernel["registers"] > _core.MAX_REGISTERS or kernel.get("barriers", 0) > _core.MAX_BARRIERS:
        raise FormatError(f"{name} has an impossible count of registers or barriers")
    demangled = re.search(r"[(<:\s]", name)
    fields = {
        key: value for key, value in kernel.items() if key not in ("tool", "late", "own_frame")
    }
    return {**fields, "mangled_name": None if demangled else name}


def read_log(text: str, likely_arch: ArchHint) -> tuple[list[Fields], list[str]]:
    """Return the fields of each kernel, and what the user should be warned of.

    `likely_arch` is asked only how to read shared memory where the output names no architecture.
    """
    if not any(word in text for word in ("egisters", "EGISTERS", "SHARED")):
        return [], []  # spares a large file of another kind the slow way
    jobs = [tool(lines) for lines in log_lines.jobs(text) for tool in (Compiler, Dump)]
    kernels = _merge_link([kernel for job in jobs for kernel in job.kernels])
    doubts = []
    if strays := sum(job.strays for job in jobs):
        cause = "figures without their kernel's name, or a name without its figures"
        if not kernels:
            raise FormatError(f"it has only {cause}: give the whole output, not cut or filtered")
        doubts.append(f"the output is cut off or filtered: left out {cause} ({strays})")
    functions = (job.spilling_function for job in jobs if isinstance(job, Compiler))
    if (function := next(filter(None, functions), None)) and not _doubt_callers(kernels):
        doubts.append(
            f"the function {function[:200]} spills, and only a device link shows which kernels call "
            "it: add -Xnvlink -v"
        )
    if [kernel for kernel in kernels if not _remove_reserve(kernel, likely_arch)]:
        doubts.append(
            "the output names no architecture, and from sm_90 its shared memory may include the "
            "reserved 1,024 bytes: give the binary itself, or one device"
        )
    return [_finish(kernel) for kernel in kernels], doubts
