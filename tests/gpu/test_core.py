"""Properties, memory and occupancy, against the driver, PyTorch, CuPy and nvidia-smi."""

import pytest

import gpuprobe

MIB = 1 << 20


def test_every_attribute_equals_cuda_bindings(host, needs):
    needs("cuda.bindings")

    def read():
        from cuda.bindings import runtime

        theirs = {}
        for name, attribute in runtime.cudaDeviceAttr.__members__.items():
            code, value = runtime.cudaDeviceGetAttribute(attribute, 0)
            if not code:
                theirs[name.removeprefix("cudaDevAttr")] = value
        return dict(gpuprobe.device_properties(0).attributes), theirs

    ours, theirs = host.run(read)
    print(len(theirs), "attributes")
    assert len(theirs) > 100
    assert ours == theirs


def test_identity_agrees_with_pytorch_and_nvidia_smi(host, needs, nvidia_smi):
    needs("torch", "cupy")

    def read():
        import cupy
        import torch

        theirs = torch.cuda.get_device_properties(0)
        ours = gpuprobe.device_properties(torch.device("cuda:0"))
        for same in (torch.device("cuda"), cupy.cuda.Device(0), ours.uuid[:12], None):
            assert gpuprobe.device_properties(same) is ours
        return ours, (theirs.name, f"GPU-{theirs.uuid}", theirs.total_memory)

    ours, theirs = host.run(read)
    assert (ours.name, ours.uuid, ours.total_memory) == theirs
    name, uuid, pci, total, reserved, driver = nvidia_smi(
        "name", "uuid", "pci.bus_id", "memory.total", "memory.reserved", "driver_version"
    )
    assert (ours.name, ours.uuid) == (name, uuid)
    assert pci.endswith(ours.pci_bus_id)
    assert abs(int(total) - int(reserved) - ours.total_memory / MIB) <= 2
    assert host.json("info")["versions"]["driver"] == driver
    assert host.call("get_gpu_info") == f"GPU #0: {name}, with {ours.total_memory >> 20}MB"


def test_invalid_device_line_has_cudas_words(host, needs):
    needs("cuda.bindings")

    def read():
        from cuda.bindings import runtime

        code, _ = runtime.cudaGetDeviceProperties(77)
        return int(code), runtime.cudaGetErrorString(code)[1].decode()

    code, text = host.run(read)
    assert host.call("get_gpu_info", 77) == f"GPU #77: Invalid device ({code}): {text}"


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("context_first", [False, True])
def test_max_alloc_is_the_largest(host, needs, verify, context_first):
    needs("cuda.bindings")

    def measure(verify, context_first):
        from cuda.bindings import runtime

        if context_first:
            runtime.cudaSetDevice(0)
        found = gpuprobe.max_alloc(verify=verify)
        # The code of the kernels that verify can take one page while they are loaded.
        too_much, _ = runtime.cudaMalloc(found + (4 << 20 if verify else 2 << 20))
        exact, _ = runtime.cudaMalloc(found)
        return found, int(exact), int(too_much)

    found, exact, too_much = host.run(measure, verify, context_first)
    print(found.to_dict())
    assert (found.measured, found.verified, exact, too_much) == (True, verify, 0, 2)


@pytest.mark.parametrize("left", [200 * MIB, 9 * MIB, 0])
def test_max_alloc_on_a_nearly_full_gpu(host, needs, left):
    needs("cuda.bindings")

    def measure(left):
        from cuda.bindings import runtime

        runtime.cudaSetDevice(0)
        assert not runtime.cudaMalloc(gpuprobe.max_alloc(reserve=left))[0]
        assert gpuprobe.memory_info().free >= left
        found = gpuprobe.max_alloc()
        too_much, _ = runtime.cudaMalloc(found + (2 << 20))
        return found, int(runtime.cudaMalloc(found)[0]), int(too_much)

    found, exact, too_much = host.run(measure, left)
    assert left - 6 * MIB <= found <= left
    assert (exact, too_much) == (0, 2)


@pytest.mark.parametrize("leave", [10240 * MIB, 100 * MIB])
def test_max_alloc_beside_another_process(host, needs, leave):
    needs("cuda.bindings")
    hold = (
        "from cuda.bindings import runtime as r; "
        f"r.cudaMalloc(r.cudaMemGetInfo()[1] - {leave}); print(flush=True); input()"
    )
    with host.start("-c", hold, stdin=-1) as neighbour:
        neighbour.stdout.readline()
        guess, forced = host.call("max_alloc"), host.call("max_alloc", force=True)
        neighbour.kill()
    if leave < 256 * MIB:
        assert (guess, forced) == (0, 0)
        assert "too full" in forced.reason
    else:
        assert (guess.measured, forced.measured) == (False, True)
        assert (
            0 <= forced - guess <= 32 * MIB
        )  # the estimate allows for a context that it does not make


def test_no_call_leaves_a_context(host, needs):
    needs("pynvml")

    def measure():
        import pynvml

        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByIndex(0)
        before = pynvml.nvmlDeviceGetMemoryInfo(handle).used
        growth = {}
        for call in ("get_gpu_info()", "devices()", "memory_info()", "kernel_config()",
                     "max_alloc()", "max_alloc(verify=True)"):  # fmt: skip
            eval(f"gpuprobe.{call}")
            growth[call] = pynvml.nvmlDeviceGetMemoryInfo(handle).used - before
        return growth, gpuprobe.memory_info()

    growth, memory = host.run(measure)
    print(growth)
    assert max(growth.values()) <= 8 * MIB
    assert memory.source == "nvml"
    assert memory.used <= 8 * MIB


_BESIDE_ARRAYS = """
{first}
import cupy, torch
a, b = torch.arange(1 << 20, device="cuda"), cupy.arange(1 << 20)
import gpuprobe
for call in ("get_gpu_info()", "devices()", "memory_info()", "kernel_config()", "max_alloc()",
             "max_alloc(verify=True, reserve='256MiB')"):
    eval("gpuprobe." + call)
    assert int((a * 2).sum()) == int((b * 2).sum()) == (1 << 20) * ((1 << 20) - 1), call
assert gpuprobe.max_alloc().measured
memory = gpuprobe.memory_info()
assert (memory.source, memory.free, memory.total) == ("cuda", *torch.cuda.mem_get_info())
"""


@pytest.mark.parametrize("first", ["", "import gpuprobe; gpuprobe.max_alloc(verify=True)"])
def test_pytorch_and_cupy_arrays_survive(host, needs, first):
    needs("torch", "cupy")
    done = host.python("-c", _BESIDE_ARRAYS.format(first=first))
    assert done.returncode == 0, done.stderr


def test_launches_equal_the_drivers(host, needs):
    needs("cupy")

    def compare():
        import cupy

        source = """extern "C" __global__ void k(float *p) {
            __shared__ float s[WORDS]; float v[200];
            for (int i = 0; i < 200; i++) v[i] = p[i * 32 + threadIdx.x];
            s[threadIdx.x % WORDS] = v[0]; __syncthreads();
            for (int r = 0; r < (int)p[0]; r++)
                _Pragma("unroll") for (int i = 0; i < 200; i++) v[i] = v[i] * v[(i + 7) % 200] + s[r];
            for (int i = 0; i < 200; i++) p[i * 32 + threadIdx.x] = v[i]; }"""
        driver, pairs = cupy.cuda.driver, []
        for cap, words in [
            (24, 1),
            (40, 5000),
            (64, 1),
            (72, 250),
            (104, 12000),
            (168, 1),
            (255, 9),
        ]:
            kernel = cupy.RawKernel(source, "k", (f"-maxrregcount={cap}", f"-DWORDS={words}"))
            needs = {"registers": kernel.num_regs, "static_shared_memory": kernel.shared_size_bytes}
            kernel.max_dynamic_shared_size_bytes = 150_000
            for dynamic in (0, 1000, 28161, 70000, 150_000):
                for bound in (1024, 500, 96, 33):
                    ours = gpuprobe.kernel_config(
                        **needs, dynamic_shared_memory=dynamic, max_block_size=bound
                    )
                    theirs = driver.occupancyMaxPotentialBlockSize(
                        kernel.kernel.ptr, dynamic, bound
                    )
                    pairs.append(((ours.min_grid_size, ours.block_size), tuple(theirs)))
        return pairs

    ours, theirs = zip(*host.run(compare), strict=True)
    assert len(set(theirs)) > 20
    assert ours == theirs


def test_a_forked_child_is_told_why(host):
    def fork():
        import os

        gpuprobe.device_count()
        if os.fork() == 0:
            try:
                gpuprobe.max_alloc()
            except gpuprobe.CudaError as error:
                os._exit(7 if "forked" in str(error) else 1)
            os._exit(2)
        return os.waitstatus_to_exitcode(os.wait()[1])

    assert host.run(fork) == 7


def test_hidden_gpus(host):
    hidden = host.with_env(CUDA_VISIBLE_DEVICES="")
    assert hidden.call("device_count") == 0
    with pytest.raises(gpuprobe.NoDeviceError, match="CUDA_VISIBLE_DEVICES"):
        hidden.call("max_alloc")
    assert hidden.json("info")["devices"] == []


def test_contexts_of_other_libraries(host, needs):
    needs("cuda.bindings")

    def probe():
        from cuda.bindings import driver, runtime

        runtime.cudaSetDevice(0)
        sizes = [gpuprobe.max_alloc(verify=True)]
        runtime.cudaDeviceReset()
        assert driver.cuDevicePrimaryCtxGetState(0)[2] == 0
        sizes.append(gpuprobe.max_alloc(verify=True))
        assert driver.cuDevicePrimaryCtxGetState(0)[2] == 0
        own = driver.cuCtxCreate(None, 0, 0)[1]
        sizes.append(gpuprobe.max_alloc(verify=True))
        assert (gpuprobe.memory_info().source, int(driver.cuCtxGetCurrent()[1])) == (
            "cuda",
            int(own),
        )
        return sizes

    sizes = host.run(probe)
    assert all(size.verified for size in sizes)
    assert max(sizes) - min(sizes) <= 4 * MIB
