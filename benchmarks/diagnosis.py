"""status beside pynvml, and doctor, on a real GPU: python benchmarks/diagnosis.py

Each figure is a whole process, and the commands take turns. Needs pynvml, nvidia-smi, PyTorch, JAX
and CuPy.
"""

import os
import sys

import gpuprobe
from timing import calls, processes, python, report

PYNVML = "pynvml one-liner"
READ_MEMORY = (
    "import pynvml as n; n.nvmlInit(); "
    "print(n.nvmlDeviceGetMemoryInfo(n.nvmlDeviceGetHandleByIndex(0)).free)"
)
FLOOR = """
import ctypes
nvml, handle, memory = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint64 * 3)()
assert nvml.nvmlInit_v2() == 0
assert nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle)) == 0
assert nvml.nvmlDeviceGetMemoryInfo(handle, memory) == 0
print(memory[1])
"""
STATUS = {
    "python -c pass": python("pass"),
    "floor: three NVML calls through ctypes": python(FLOOR),
    PYNVML: python(READ_MEMORY),
    "gpuprobe.status() one-liner": python(
        "import gpuprobe; print(gpuprobe.status().gpus[0].free_memory)"
    ),
    "python -m gpuprobe status": [sys.executable, "-m", "gpuprobe", "status"],
    "nvidia-smi": ["nvidia-smi"],
}
PRODUCT = "ones = {}; (ones @ ones).sum().item()"
FRAMEWORKS = {
    "PyTorch, torchvision and torchaudio": python(
        "import torch, torchvision, torchaudio; "
        + PRODUCT.format("torch.ones(8, 8, device='cuda')")
    ),
    "JAX": python("import jax.numpy; " + PRODUCT.format("jax.numpy.ones((8, 8))")),
    "CuPy": python("import cupy; " + PRODUCT.format("cupy.ones((8, 8), 'float32')")),
}
DOCTOR = {
    name: [sys.executable, "-m", "gpuprobe", *name.split()]
    for name in ("doctor", "doctor --no-imports")
}


def main() -> None:
    now = gpuprobe.status()
    print(f"{now.gpus[0].name}, driver {now.driver}, {os.cpu_count()} cores")
    seconds = processes(STATUS, 21)
    report("A fresh process", {name: s for name, (s, _) in seconds.items()}, "ms", 1e3, PYNVML)
    report("A warm call", calls({"status()": gpuprobe.status}, 1), "ms", 1e3, "status()")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    trials = {name: s for name, (s, _) in processes(FRAMEWORKS | DOCTOR, 3).items()}
    report(
        "An import and a first operation", trials, "s", 1, max(FRAMEWORKS, key=trials.__getitem__)
    )


if __name__ == "__main__":
    main()
