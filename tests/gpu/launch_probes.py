"""Clusters, carve-outs, stacks and Triton's caches, for gpuprobe and for the driver.

It is run as kernel_probes.py is: python launch_probes.py PROBE [PATH...]
"""

import ctypes
import itertools
import json
import math
import os
import struct
import sys
from pathlib import Path

from kernel_probes import MAX_DYNAMIC_SHARED, NAMES, STATIC_SHARED, Driver, compare
from kernel_probes import SOURCE as PLAIN_SOURCE

import gpuprobe

LOCAL_SIZE, LARGE_CLUSTERS = 3, 14
CLUSTER_DIMENSION = 4
STACKS = (512, *range(1032, 1288, 16), 1500, 4096, 5000, 7768, 20000, 32768)

# Each thread that has an element counts it, and the first tells the size of its cluster.
SOURCE = r"""
__device__ void count(unsigned *out, unsigned width, unsigned height) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) atomicAdd(out, 1);
    if (!x && !y) out[1] = __clusterSizeInBlocks();
}
#define TEAM(name, dims) extern "C" __global__ void dims \
    name(unsigned *out, unsigned width, unsigned height) { count(out, width, height); }
TEAM(any_team, )
TEAM(team_2, __cluster_dims__(2))
TEAM(team_4, __cluster_dims__(4))
TEAM(team_8, __cluster_dims__(8))
TEAM(team_16, __cluster_dims__(16))
TEAM(team_4x2, __cluster_dims__(4, 2))
#define STACK(bytes) extern "C" __global__ void stack_##bytes(unsigned *out, unsigned a, unsigned b) { \
    volatile unsigned char own[bytes]; own[a] = 1; out[0] = own[b]; }
""" + "".join(f"STACK({size})\n" for size in STACKS)
TEAMS = {"team_2": 2, "team_4": 4, "team_8": 8, "team_16": 16, "team_4x2": (4, 2)}


class Launch:
    """The CUlaunchConfig of what gpuprobe suggests."""

    def __init__(self, config, block):
        grid = config.grid_dim or config.cluster_size or (1, 1, 1)
        cluster = struct.pack("I4x3I52x", CLUSTER_DIMENSION, *config.cluster_size or (1, 1, 1))
        self.attribute = ctypes.create_string_buffer(cluster)
        shape = *grid, *block, 1, config.dynamic_shared_memory
        attributes = ctypes.addressof(self.attribute), int(bool(config.cluster_size))
        self._as_parameter_ = ctypes.create_string_buffer(
            struct.pack("7IPPI4x", *shape, 0, *attributes)
        )


def run(driver, function, launch, out, width, height):
    """The two numbers that the kernel writes."""
    driver.call("cuMemsetD8_v2", out, 0, ctypes.c_size_t(8))
    values = out, ctypes.c_uint(width), ctypes.c_uint(height)
    arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    driver.call("cuLaunchKernelEx", launch, function, arguments, None)
    driver.call("cuCtxSynchronize")
    return list(driver.ask("cuMemcpyDtoH_v2", out, ctypes.c_size_t(8), kind=ctypes.c_uint * 2))


def active_clusters(driver, function, launch):
    return driver.ask("cuOccupancyMaxActiveClusters", function, launch, kind=ctypes.c_int).value


def follow_advice(driver, function, config):
    driver.opt_in(function, config.dynamic_shared_memory)
    opts_in = any("NonPortableClusterSizeAllowed" in line for line in config.advice)
    driver.call("cuFuncSetAttribute", function, LARGE_CLUSTERS, int(opts_in))


def probe_clusters(driver, path):
    module = driver.ask("cuModuleLoadData", Path(path).read_bytes())
    out = driver.ask("cuMemAlloc_v2", ctypes.c_size_t(8))
    cases = [(name, {}) for name in TEAMS]
    cases += [("any_team", {"cluster_size": size}) for size in (*TEAMS.values(), 3, 11)]
    sizes = itertools.product((25600, (1000, 37)), (None, 64, (16, 16)), (0, 50000, 229376))
    for (name, given), (elements, block, dynamic) in itertools.product(cases, list(sizes)):
        if isinstance(block, tuple) and not isinstance(elements, tuple):
            continue
        needs = {"block_size": block, "elements": elements, "dynamic_shared_memory": dynamic}
        config = gpuprobe.kernel_config(path, name=name, **needs, **given)
        function = driver.ask("cuModuleGetFunction", module, name.encode())
        follow_advice(driver, function, config)
        launch = Launch(config, block if isinstance(block, tuple) else (config.block_size, 1))
        at = f"{name} {given} {needs}"
        yield (
            f"{at}: clusters",
            config.max_active_clusters,
            active_clusters(driver, function, launch),
        )
        yield f"{at}: from the driver", "sm_groups" in config.assumed, False
        width, height = elements if isinstance(elements, tuple) else (elements, 1)
        expected = [width * height, math.prod(config.cluster_size)]
        yield f"{at}: launch", expected, run(driver, function, launch, out, width, height)


def _stack_rows(driver, path, name):
    def free():
        total = ctypes.byref(ctypes.c_size_t())
        return driver.ask("cuMemGetInfo_v2", total, kind=ctypes.c_size_t).value

    module = driver.ask("cuModuleLoadData", Path(path).read_bytes())
    function = driver.ask("cuModuleGetFunction", module, name.encode())
    out = driver.ask("cuMemAlloc_v2", ctypes.c_size_t(8))
    config = gpuprobe.kernel_config(path, name=name, block_size=1)
    before = free()
    run(driver, function, Launch(config, (1, 1)), out, 0, 0)
    yield name, config.stack, driver.attribute(function, LOCAL_SIZE)
    yield f"memory for a stack of {config.stack}", config.local_memory, before - free()


def probe_stacks(driver, path):
    """A context keeps what a launch took, so each stack gets a new one."""
    for size in STACKS:
        context = driver.ask("cuCtxCreate_v2", 0, 0)
        yield from _stack_rows(driver, path, f"stack_{size}")
        driver.call("cuCtxDestroy_v2", context)


def probe_handles(driver, path):
    """Live kernels that carry a carve-out or a cluster."""
    import cupy
    from cuda.bindings import driver as bindings
    from cuda.core import Device, ObjectCode

    kernel = cupy.RawKernel(PLAIN_SOURCE, NAMES[0])
    function = ctypes.c_void_p(kernel.kernel.ptr)
    for share, dynamic in itertools.product((-1, 0, 10, 25, 50, 75, 100), (0, 16384, 40000)):
        kernel.preferred_shared_memory_carveout = share
        ours = gpuprobe.kernel_config(kernel, block_size=128, dynamic_shared_memory=dynamic)
        real = driver.blocks(function, 128, dynamic)
        yield f"carve-out {share} with {dynamic} bytes", ours.blocks_per_sm, real

    Device().set_current()
    of_core = ObjectCode.from_cubin(path).get_kernel("team_4x2")
    function = bindings.cuKernelGetFunction(of_core.handle)[1]
    of_cupy = cupy.RawModule(path=path).get_function("team_4x2")
    for kernel in (of_core, of_core.handle, function, of_cupy):
        config = gpuprobe.kernel_config(kernel, block_size=64, elements=(1000, 37))
        label = f"{type(kernel).__name__} cluster and grid"
        yield label, [config.cluster_size, config.grid_dim], [(4, 2, 1), (16, 38, 1)]
    yield "name", gpuprobe.kernel_config(function).name, "team_4x2"
    plain = cupy.RawKernel(PLAIN_SOURCE, "heavy")
    handle = ctypes.c_void_p(plain.kernel.ptr)
    yield from compare(driver, "CUfunction", handle, bindings.CUfunction(handle.value))


def _fill_triton_cache():
    """Compiles and runs matrix products, and returns the live kernels."""
    global tl  # Triton looks names up in the module
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def product(a, out, steps, N: tl.constexpr):
        at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        total = tl.zeros((N, N), tl.float32)
        for step in range(steps):
            total += tl.dot(tl.load(a + at + step * 16), tl.load(a + at + step * 32))
        tl.store(out + at, total.to(tl.float16))

    a = torch.ones(1 << 16, dtype=torch.float16, device="cuda")
    shapes = ((128, 8, 1, 2), (128, 4, 2, 2), (64, 4, 4, 3), (64, 1, 1, 1), (32, 2, 1, 4))
    return [
        product[(2,)](a, a.clone(), 3, size, num_warps=warps, num_ctas=ctas, num_stages=stages)
        for size, warps, ctas, stages in shapes
    ]


def _fill_inductor_cache():
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.LayerNorm(256), nn.Softmax(-1)).cuda()
    torch.compile(model)(torch.randn(512, 256, device="cuda")).sum().backward()


def probe_caches(driver, folder):
    os.environ.update(
        TRITON_CACHE_DIR=f"{folder}/triton", TORCHINDUCTOR_CACHE_DIR=f"{folder}/torch"
    )
    for live in _fill_triton_cache():
        config, ctas = gpuprobe.kernel_config(live), live.metadata.num_ctas
        yield "live cluster", math.prod(config.cluster_size or ()), ctas
        yield "live spills", config.spill_stores, 4 * live.n_spills
    del os.environ["TRITON_CACHE_DIR"]
    _fill_inductor_cache()
    kernels = gpuprobe.read_kernels(folder)
    yield (
        "every cubin",
        sorted(k.file for k in kernels),
        sorted(map(str, Path(folder).rglob("*.cubin"))),
    )
    for kernel in kernels:
        cubin = Path(kernel.file)
        metadata = json.loads(cubin.with_suffix(".json").read_text())
        module = driver.ask("cuModuleLoadData", cubin.read_bytes())
        function = driver.ask("cuModuleGetFunction", module, metadata["name"].encode())
        config = gpuprobe.kernel_config(kernel)
        most = config.device.shared_memory_per_block_optin - driver.attribute(
            function, STATIC_SHARED
        )
        driver.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, most)
        threads, at = 32 * metadata["num_warps"], str(cubin.relative_to(folder))
        yield (
            f"{at}: blocks",
            config.blocks_per_sm,
            driver.blocks(function, threads, metadata["shared"]),
        )
        if metadata["num_ctas"] > 1:
            real = active_clusters(driver, function, Launch(config, (threads, 1)))
            yield f"{at}: clusters", config.max_active_clusters, real


if __name__ == "__main__":
    for row in globals()[f"probe_{sys.argv[1]}"](Driver(), *sys.argv[2:]):
        print(json.dumps(row), flush=True)
