"""status beside pynvml, and doctor, on a real GPU: python benchmarks/diagnosis.py

Each figure is a whole process, and the commands take turns. Needs pynvml and nvidia-smi.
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
STATUS = {
    "python -c pass": python("pass"),
    PYNVML: python(READ_MEMORY),
    "gpuprobe.status() one-liner": python(
        "import gpuprobe; print(gpuprobe.status().gpus[0].free_memory)"
    ),
    "python -m gpuprobe status": [sys.executable, "-m", "gpuprobe", "status"],
    "nvidia-smi": ["nvidia-smi"],
}
DOCTOR = {"python -m gpuprobe doctor": [sys.executable, "-m", "gpuprobe", "doctor"]}


def main() -> None:
    now = gpuprobe.status()
    print(f"{now.gpus[0].name}, driver {now.driver}, {os.cpu_count()} cores")
    seconds = processes(STATUS, 21) | processes(DOCTOR, 5)
    report("A fresh process", {name: s for name, (s, _) in seconds.items()}, "ms", 1e3, PYNVML)
    report("A warm call", calls({"status()": gpuprobe.status}, 1), "ms", 1e3, "status()")


if __name__ == "__main__":
    main()
