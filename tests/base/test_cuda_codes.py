"""Our table of CUDA's errors against NVIDIA's headers."""

import re
from importlib import metadata

from fakes.machine import TESTS
from gpuprobe import _core

TABLE = (TESTS.parent / "gpuprobe_c/model/cuda_codes.h").read_text()
ROWS = re.findall(r"X\((\w+), +(\d+), +(true|false)\)", TABLE)


def header(name):
    path = metadata.distribution("nvidia-cuda-runtime").locate_file(f"nvidia/cu13/include/{name}")
    return path.read_text(errors="replace")


def test_each_name_has_cudas_number():
    theirs = dict(re.findall(r"CUDA_ERROR_(\w+) += (\d+)", header("cuda.h")))
    (theirs["INSUFFICIENT_DRIVER"],) = re.findall(
        r"cudaErrorInsufficientDriver += +(\d+)", header("driver_types.h")
    )
    assert len(ROWS) > 30
    for name, _, _ in ROWS:
        assert getattr(_core, f"CUDA_{name}") == int(theirs[name]), name


def test_sticky_errors_are_those_of_the_header():
    pattern = r"/\*\*((?:(?!/\*\*).)*?)\*/\s*cudaError\w+\s*=\s*(\d+)"
    entries = re.findall(pattern, header("driver_types.h"), re.S)
    documented = {int(code) for text, code in entries if "relaunched" in text}
    ours = {int(code) for _, code, sticky in ROWS if sticky == "true"}
    assert ours == documented | {_core.CUDA_ECC_UNCORRECTABLE}
