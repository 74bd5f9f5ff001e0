"""tune beside an exhaustive search, Kernel Tuner and bench, on a real GPU: python benchmarks/tuning.py

Needs CuPy, Numba, PyTorch, pynvml, kernel_tuner and nvcc. Building the PyTorch extension takes a
minute; the GPU is then busy for about ten seconds.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import cupy
import numpy
import torch
from torch.utils.cpp_extension import load_inline

import gpuprobe
from timing import power_limit, report

SOURCE = Path(__file__).with_name("tuning_kernels.cu").read_text()
FLOATS = 32 << 20  # 128 MiB
BY_CUPY = {
    "copy": FLOATS // 4,
    "fill": FLOATS,
    "transpose": (4096, 4096),
    "reduce": FLOATS,
    "row_sums": 3000,  # a small problem
    "product": (512, 512),
}
BY_PYTORCH = {"blur": (4096, 4096), "gelu": FLOATS, "histogram": FLOATS // 8}
PLAIN_COPY = """extern "C" __global__ void copy(const float *in, float *out, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x < width) ((float4 *)out)[x] = ((const float4 *)in)[x];
}"""  # for Kernel Tuner, which reads a kernel's signature and knows no macros
LAUNCHER = """
void launch_NAME(torch::Tensor in, torch::Tensor out, int width, int height,
                 std::vector<int> grid, std::vector<int> block) {
    NAME<<<dim3(grid[0], grid[1]), dim3(block[0], block[1])>>>(
        in.data_ptr<float>(), out.data_ptr<float>(), width, height);
}
"""
Run = Callable[[gpuprobe.KernelConfig], object]


class Case(NamedTuple):
    label: str
    kernel: object
    run: Run
    keywords: dict[str, Any]


def sides(elements: int | tuple[int, int]) -> tuple[int, int]:
    return elements if isinstance(elements, tuple) else (elements, 1)


def cupy_cases(source: cupy.ndarray, target: cupy.ndarray) -> Iterator[Case]:
    def run(kernel: Any, arguments: tuple[object, ...], config: gpuprobe.KernelConfig) -> None:
        kernel(config.grid_dim, config.block_dim, arguments)

    module = cupy.RawModule(code=SOURCE)
    for name, elements in BY_CUPY.items():
        kernel = module.get_function(name)
        arguments = (source, target, *map(numpy.int32, sides(elements)))
        yield Case(f"CuPy {name}", kernel, partial(run, kernel, arguments), {"elements": elements})


def build_extension() -> Any:
    launchers = [LAUNCHER.replace("NAME", name) for name in BY_PYTORCH]
    declarations = [f"{launcher.partition(' {')[0]};" for launcher in launchers]
    functions = [f"launch_{name}" for name in BY_PYTORCH]
    return load_inline("tuning_kernels", declarations, [SOURCE, *launchers], functions=functions)


def pytorch_cases(source: cupy.ndarray, target: cupy.ndarray) -> Iterator[Case]:
    def run(launch: Any, width: int, height: int, config: gpuprobe.KernelConfig) -> None:
        launch(*tensors, width, height, config.grid_dim, config.block_dim)

    extension, tensors = build_extension(), [torch.from_dlpack(array) for array in (source, target)]
    for name, elements in BY_PYTORCH.items():
        launch = partial(run, getattr(extension, f"launch_{name}"), *sides(elements))
        keywords = {"name": name, "elements": elements}
        yield Case(f"PyTorch {name}", extension.__file__, launch, keywords)


def numba_cases(source: cupy.ndarray, target: cupy.ndarray) -> Iterator[Case]:
    vars(numpy).setdefault(
        "row_stack", numpy.vstack
    )  # numba-cuda 0.30 needs it; NumPy 2.5 lacks it
    from numba import cuda

    warnings.filterwarnings("ignore", ".*Grid size")  # Numba says so of each small grid

    compiled = cuda.jit("void(float32[::1], float32[::1])")

    @compiled
    def saxpy(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < FLOATS:
            y[i] += x[i] + x[i]

    @compiled
    def gather(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < FLOATS // 4:
            y[i] = x[i * 40503 % FLOATS]

    @compiled
    def logistic(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < 20_000:
            value = numpy.float64(x[i])
            for _ in range(10_000):
                value = 3.7 * value * (1 - value)
            y[i] = value

    def run(kernel: Any, config: gpuprobe.KernelConfig) -> None:
        kernel[config.grid_dim, config.block_dim](*arrays)

    arrays = [cuda.as_cuda_array(array, sync=False) for array in (source, target)]
    for kernel, elements in ((saxpy, FLOATS), (gather, FLOATS // 4), (logistic, 20_000)):
        label = f"Numba {kernel.py_func.__name__}"
        yield Case(label, kernel, partial(run, kernel), {"elements": elements})


def event_seconds(run: Run, config: gpuprobe.KernelConfig, launches: int) -> float:
    """Time one launch with CUDA's events, which tune does not use."""
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    run(config)
    start.record()
    for _ in range(launches):
        run(config)
    end.record()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / 1e3 / launches


def every_block(elements: int | tuple[int, int]) -> list[tuple[int, int]]:
    if isinstance(elements, int):
        return [(threads, 1) for threads in range(32, 1025, 32)]
    widths = (8, 16, 32, 64, 128, 256, 512, 1024)
    return [(x, y) for x in widths for y in range(1, 1024 // x + 1) if x * y % 32 == 0]


def row(ratios: Iterable[float]) -> str:
    return "".join(f"{ratio:>9.3f}" for ratio in ratios)


def slowdowns(case: Case) -> list[float]:
    """Return the time of CUDA's block, our default and tune's choice, over that of the fastest."""
    plan = partial(gpuprobe.kernel_config, case.kernel, **case.keywords)
    tuning = gpuprobe.tune(case.kernel, case.run, progress=False, **case.keywords)
    configs = [plan(block_size=block) for block in every_block(case.keywords["elements"])]
    configs.sort(key=lambda config: event_seconds(case.run, config, 5))
    # The finalists are timed anew, so that the winner is not merely the luckiest.
    finalists = [plan(max_block_size=1024), plan(), tuning.best, *configs[:4]]
    rounds = [[event_seconds(case.run, config, 20) for config in finalists] for _ in range(5)]
    times = list(map(median, zip(*rounds, strict=True)))
    ratios = [seconds / min(times) for seconds in times[:3]]
    print(
        f"  {case.label:<20}{min(times) * 1e6:>9.1f} us{row(ratios)}  {tuning.best.block_dim[:2]}"
    )
    return ratios


def rate_of_long_copy(kernel: Any) -> float:
    """Tune a copy of 2 GiB, as bench makes, in which the start and end of a launch weigh less."""

    def run(config: gpuprobe.KernelConfig) -> None:
        kernel(config.grid_dim, config.block_dim, arguments)

    source, target = (cupy.random.random(16 * FLOATS, dtype=cupy.float32) for _ in range(2))
    elements = source.size // 4
    arguments = (source, target, *map(numpy.int32, sides(elements)))
    tuning = gpuprobe.tune(kernel, run, elements=elements, bytes_moved=2 * source.nbytes)
    return tuning.bytes_per_second or 0


def beside_peers(copy: Case, source: cupy.ndarray, target: cupy.ndarray) -> None:
    from kernel_tuner import tune_kernel

    start = time.perf_counter()
    tuning = gpuprobe.tune(copy.kernel, copy.run, bytes_moved=8 * FLOATS, **copy.keywords)
    middle = time.perf_counter()
    arguments = [source, target, numpy.int32(FLOATS // 4)]
    sizes = {"block_size_x": list(range(32, 1025, 32))}
    tune_kernel("copy", PLAIN_COPY, FLOATS // 4, arguments, sizes, lang="cupy", quiet=True)
    seconds = {"tune": middle - start, "Kernel Tuner": time.perf_counter() - middle}
    report(f"Tuning a copy of 128 MiB, {power_limit()}", seconds, "s", 1, "Kernel Tuner")
    [by_bench] = (item for item in gpuprobe.bench(progress=False).results if item.name == "copy")
    rates = {
        "tune, 128 MiB": tuning.bytes_per_second or 0,
        "tune, 2 GiB": rate_of_long_copy(copy.kernel),
        "bench": by_bench.median,
    }
    report(f"The copy's bandwidth, {power_limit()}", rates, "GB/s", 1e-9, "bench")


if __name__ == "__main__":
    arrays = cupy.random.random(FLOATS, dtype=cupy.float32), cupy.zeros(FLOATS, cupy.float32)
    cases = [*cupy_cases(*arrays), *pytorch_cases(*arrays), *numba_cases(*arrays)]
    print(gpuprobe.get_gpu_info())
    beside_peers(cases[0], *arrays)
    print(f"\n  {'Kernel':<20}{'Fastest':>12}{'CUDA':>9}{'Default':>9}{'tune':>9}  Block")
    means = map(geometric_mean, zip(*map(slowdowns, cases), strict=True))
    print(f"  {'Geometric mean':<32}{row(means)}  {power_limit()}")
