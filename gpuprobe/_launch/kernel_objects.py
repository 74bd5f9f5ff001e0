"""Reads the kernel objects of CuPy, Triton, Numba and cuda.core by their attributes, so that none
of those libraries is imported."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError, FormatError
from gpuprobe._binaries import Kernel, load_kernels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Described = tuple[Kernel, dict[str, Any]]
    """A kernel, and the keywords of kernel_config that its object settles."""

_ATTRIBUTES = ("num_regs", "shared_size_bytes", "max_threads_per_block", "binary_version")


def _from_attributes(name: str, values: dict[str, int]) -> Kernel:
    registers, largest = values["num_regs"], values["max_threads_per_block"]
    # The driver gives the lower of the launch bounds and what the registers allow. Only the bounds
    # may outlive an override of the registers.
    known = {arch.arch: arch for arch in _core.architectures()}
    arch = known.get(f"sm_{values['binary_version']}", known["sm_90"])
    unbounded = _core.plan_launch(arch, registers=registers).max_launchable_block_size
    return Kernel._from_dict(
        {
            "name": name,
            "arch": f"sm_{values['binary_version']}",
            "registers": registers,
            "static_shared_memory": values["shared_size_bytes"],
            "max_block_size": largest if largest < unbounded else None,
        }
    )


def _from_cubin(cubin: bytes, entry: str) -> Kernel:
    """Read a kernel from its cubin, which also has the barriers that the driver's attributes lack."""
    for kernel in load_kernels(cubin, f"the cubin of {entry}"):
        if kernel.mangled_name == entry:
            found: Kernel = kernel
            return found
    raise FormatError(f"the cubin of {entry} has no kernel of that name")


def _cuda_core(attributes: Any) -> Described:
    values = {name: getattr(attributes, name) for name in _ATTRIBUTES}
    # Before version 1.0 they are methods.
    values = {name: value() if callable(value) else value for name, value in values.items()}
    return _from_attributes("kernel", values), {}


def _triton(compiled: Any) -> Described:
    if "cubin" not in compiled.asm:
        raise ArgumentError("this Triton kernel was not compiled for an NVIDIA GPU")
    metadata = compiled.metadata
    threads = metadata.num_warps * _core.WARP_SIZE
    kernel = _from_cubin(compiled.asm["cubin"], metadata.name)
    fixed = kernel._replace(max_block_size=threads, required_block_size=threads)
    return fixed, {"dynamic_shared_memory": metadata.shared}


def _numba_overload(overload: Any) -> Described:
    cubin = overload.library.get_cubin()
    kernel = _from_cubin(getattr(cubin, "code", cubin), overload.entry_name)
    # One that was loaded from Numba's cache has no Python function.
    function = getattr(overload, "py_func", None)
    return kernel._replace(name=getattr(function, "__name__", kernel.name)), {}


def _numba(dispatcher: Any) -> Described:
    overloads = list(dispatcher.overloads.values())
    if not overloads:
        raise ArgumentError(
            "this Numba kernel is not compiled yet: launch it once, or give cuda.jit a signature"
        )
    if not hasattr(overloads[0], "entry_name"):
        raise TypeError("this Numba function is not a CUDA kernel")
    if len(overloads) > 1:
        raise ArgumentError(
            f"this Numba kernel is compiled for {len(overloads)} signatures: give "
            "kernel.specialize(*arguments), or one of kernel.overloads.values()"
        )
    return _numba_overload(overloads[0])


def describe(kernel: Any) -> Described:
    if hasattr(kernel, "asm") and hasattr(kernel, "metadata"):
        return _triton(kernel)
    if hasattr(kernel, "overloads"):
        return _numba(kernel)
    if hasattr(kernel, "entry_name") and hasattr(kernel, "library"):
        return _numba_overload(kernel)
    if hasattr(kernel, "dispatcher") and hasattr(kernel, "blockdim"):  # Numba's kernel[grid, block]
        launch = {"block_size": tuple(kernel.blockdim), "dynamic_shared_memory": kernel.sharedmem}
        return _numba(kernel.dispatcher)[0], launch
    attributes = getattr(kernel, "attributes", None)  # CuPy compiles the kernel here
    if isinstance(attributes, dict) and attributes.keys() >= set(_ATTRIBUTES):
        return _from_attributes(getattr(kernel, "name", "kernel"), attributes), {}
    if hasattr(attributes, "num_regs"):
        return _cuda_core(attributes)
    if hasattr(kernel, "warmup"):
        raise TypeError(
            "this Triton function is not compiled: give what its launch or its warmup() returns"
        )
    hint = ". To give a register count, write registers=" if isinstance(kernel, int) else ""
    raise TypeError(
        "kernel must be a CuPy RawKernel, a compiled Triton kernel, a Numba or cuda.core kernel, "
        f"a gpuprobe.Kernel, a path or bytes, not {type(kernel).__name__}{hint}"
    )
