"""gpuprobe beside its peers, on a real GPU: python benchmarks/peers.py [--quick]

Needs cuda.bindings, cuda.core, CuPy, Numba, PyTorch and pynvml. --quick skips the slow starters.
"""

import statistics
import subprocess
import sys

from timing import calls, processes, python, report

FLOOR = """
import ctypes
cudart, count, properties = ctypes.CDLL("libcudart.so.13"), ctypes.c_int(), ctypes.create_string_buffer(4096)
assert cudart.cudaGetDeviceCount(ctypes.byref(count)) == 0
assert cudart.cudaGetDeviceProperties(properties, 0) == 0
print(properties.value)
"""
FAST_STARTERS = {
    "python -c pass": python("pass"),
    "floor: two cudart calls through ctypes": python(FLOOR),
    "python -m gpuprobe": [sys.executable, "-m", "gpuprobe"],
    "cuda.bindings": python(
        "from cuda.bindings import runtime as r; print(r.cudaGetDeviceProperties(0)[1].name)"
    ),
    "pynvml (NVML only)": python(
        "import pynvml as n; n.nvmlInit(); print(n.nvmlDeviceGetName(n.nvmlDeviceGetHandleByIndex(0)))"
    ),
}
SLOW_STARTERS = {
    "cuda.core": python("from cuda.core import Device; print(Device(0).name)"),
    "CuPy": python("import cupy; print(cupy.cuda.runtime.getDeviceProperties(0)['name'])"),
    "Numba": python("from numba import cuda; print(cuda.list_devices()[0].name)"),
    "PyTorch": python("import torch; print(torch.cuda.get_device_name(0))"),
}
IMPORT = "import time; t = time.perf_counter(); import gpuprobe; print(time.perf_counter() - t)"


def cold(quick: bool) -> None:
    found = processes(FAST_STARTERS, 31) | ({} if quick else processes(SLOW_STARTERS, 3))
    floor = list(FAST_STARTERS)[1]
    report(
        "A fresh process that names the GPU", {k: v[0] for k, v in found.items()}, "ms", 1e3, floor
    )
    report("Its peak memory", {k: v[1] for k, v in found.items()}, "MiB", 1, floor)
    imports = [float(subprocess.check_output(python(IMPORT))) for _ in range(9)]
    print(f"\nimport gpuprobe: {statistics.median(imports) * 1e3:.2f} ms")


def warm() -> None:
    import cupy
    import pynvml
    import torch
    from cuda.bindings import runtime

    import gpuprobe

    print("\n" + gpuprobe.get_gpu_info())
    torch.zeros(1, device="cuda")
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByIndex(0)
    kernel = cupy.RawKernel('extern "C" __global__ void k() {}', "k").kernel.ptr
    best_block, size = cupy.cuda.driver.occupancyMaxPotentialBlockSize, gpuprobe.max_alloc()

    properties = {
        "PyTorch": lambda: torch.cuda.get_device_properties(0),
        "gpuprobe": lambda: gpuprobe.device_properties(0),
    }
    report("Properties, warm", calls(properties, 20000), "us", 1e6, "PyTorch")
    memory = {
        "PyTorch": lambda: torch.cuda.mem_get_info(),
        "pynvml": lambda: pynvml.nvmlDeviceGetMemoryInfo(handle),
        "gpuprobe": lambda: gpuprobe.memory_info(),
    }
    report("Free memory, with a context", calls(memory, 3000), "us", 1e6, "PyTorch")
    launch = {
        "CuPy's bare driver call": lambda: best_block(kernel, 0, 0),
        "gpuprobe": lambda: gpuprobe.kernel_config(registers=64),
    }
    report("A block size", calls(launch, 20000), "us", 1e6, "CuPy's bare driver call")
    largest = {
        "one cudaMalloc and cudaFree of that size": lambda: runtime.cudaFree(
            runtime.cudaMalloc(size)[1]
        ),
        "gpuprobe": lambda: gpuprobe.max_alloc(),
    }
    report("Largest allocation, with a context", calls(largest, 1), "ms", 1e3, next(iter(largest)))


if __name__ == "__main__":
    cold("--quick" in sys.argv)
    warm()
