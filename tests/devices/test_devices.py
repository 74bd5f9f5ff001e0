from types import SimpleNamespace

import pytest

import gpuprobe
from fakes.machine import RECORDINGS, gpu, slice_uuid, uuid
from gpuprobe import CudaError, InvalidDeviceError, NoDeviceError, device_properties


def test_properties_of_the_recorded_h100(machine):
    found = machine(gpu()).call("device_properties", 0).to_dict()
    assert found.pop("attributes") == RECORDINGS["h100"]["attributes"]
    # From the recording's cudaDeviceProp, and from NVIDIA's data sheet.
    assert found == {
        "source": "cuda", "index": 0, "name": "NVIDIA H100 80GB HBM3", "uuid": uuid(0),
        "pci_bus_id": "0000:01:00.0", "major": 9, "minor": 0, "compute_capability": [9, 0],
        "arch": "sm_90", "architecture": "Hopper", "multiprocessor_count": 132, "cuda_cores": 16896,
        "total_memory": 85017493504, "total_constant_memory": 65536, "l2_cache_size": 52428800,
        "warp_size": 32, "max_threads_per_block": 1024, "max_threads_per_multiprocessor": 2048,
        "max_blocks_per_multiprocessor": 32, "max_block_dim": [1024, 1024, 64],
        "max_grid_dim": [2147483647, 65535, 65535], "registers_per_block": 65536,
        "registers_per_multiprocessor": 65536, "shared_memory_per_block": 49152,
        "shared_memory_per_block_optin": 232448, "shared_memory_per_multiprocessor": 233472,
        "reserved_shared_memory_per_block": 1024, "clock_rate_khz": 1980000,
        "memory_clock_rate_khz": 2619000, "memory_bus_width_bits": 5120,
        "peak_memory_bytes_per_second": pytest.approx(3.35e12, rel=0.002),
        "peak_fp32_flops": pytest.approx(66.9e12, rel=0.002), "integrated": False, "ecc_enabled": True,
        "peak_flops": pytest.approx({"fp64": 66.9e12, "fp32": 66.9e12, "tf32": 494.7e12, "fp16": 989.4e12,
                                     "bf16": 989.4e12, "fp8": 1978.9e12, "int8": 1978.9e12, "fp4": 0}, rel=0.002),
        "features": ["tensor_cores", "tf32", "bf16", "fp8", "async_copy", "tma", "clusters", "wgmma"],
    }  # fmt: skip


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_the_catalogue_agrees_with_the_recording(machine, name):
    live, known = (
        machine(gpu(name)).call("device_properties").to_dict(),
        device_properties(name).to_dict(),
    )
    different = {key for key in live if live[key] != known[key]}
    assert different == {"source", "index", "uuid", "pci_bus_id", "ecc_enabled", "attributes"}


def test_what_is_not_known_is_none(machine):
    odd = {
        "ComputeCapabilityMajor": 14,
        "MemoryClockRate": 0,
        "GlobalMemoryBusWidth": 0,
        "ClockRate": None,
    }
    found = machine(gpu(attributes=odd)).call("device_properties")
    assert (found.architecture, found.cuda_cores, found.clock_rate_khz) == (None, None, None)
    assert (found.memory_bus_width_bits, found.peak_memory_bytes_per_second) == (None, None)
    assert "ClockRate" not in found.attributes
    assert "None" not in str(found)


def test_a_mig_slice_has_its_prefix(machine):
    host = machine(gpu(name="NVIDIA H100 80GB HBM3 MIG 1g.10gb", uuid=slice_uuid(0)))
    assert host.call("device_properties", "MIG-a0").uuid == slice_uuid(0)


def test_reading_is_done_once_and_makes_no_context(machine):
    def read():
        for _ in range(3):
            gpuprobe.devices(), gpuprobe.get_gpu_info(), gpuprobe.kernel_config()
        return inside.calls("cudaGetDeviceProperties"), inside.calls("context")

    assert machine(gpu(), gpu()).run(read) == (2, 0)


def test_import_and_the_catalogue_make_no_cuda_call(machine):
    def look():
        gpuprobe.kernel_config(device="A100"), gpuprobe.device_properties("8.6")
        with open("/proc/self/maps") as maps:
            return [line for line in maps if "libcuda.so" in line or "libnvidia-ml" in line]

    host = machine(gpu())
    assert (host.run(look), host.calls()) == ([], [])


def test_every_way_to_name_a_device(machine):
    def find(names):
        inside.set_device(2)
        return [gpuprobe.device_properties(name).index for name in names]

    one = [
        1,
        "1",
        " cuda:1 ",
        uuid(1),
        "GPU-A1",
        SimpleNamespace(type="cuda", index=1),
        SimpleNamespace(id=1),
        SimpleNamespace(id=1, platform="gpu"),
    ]
    current = [None, "cuda", SimpleNamespace(type="cuda", index=None)]
    assert machine(gpu(), gpu(), gpu()).run(find, one + current) == [1] * 8 + [2] * 3


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        (2, "2 GPUs visible"),
        ("GPU-a", "fits GPUs"),
        ("GPU-", "no visible GPU"),
        ("GPU-ff", "no visible GPU"),
    ],
)
def test_a_device_that_is_not_there(machine, device, cause):
    with pytest.raises(InvalidDeviceError, match=cause):
        machine(gpu(), gpu()).call("device_properties", device)


@pytest.mark.parametrize(
    "device",
    [-1, 2**32, 2**70, pytest.param(10**5000, id="vast"), "-1", "cuda:", "cuda:x", "", "cpu", "sm_99", "\u0663", "a\0",
     SimpleNamespace(type="cpu", index=None), SimpleNamespace(id=0, platform="cpu")],
)  # fmt: skip
def test_an_invalid_device(device):
    with pytest.raises(InvalidDeviceError, match="device"):
        device_properties(device)


@pytest.mark.parametrize("device", [1.0, True, b"0", [0], object()])
def test_a_device_of_the_wrong_type(device):
    with pytest.raises(TypeError, match="device"):
        device_properties(device)


@pytest.mark.parametrize(
    ("name", "cores", "gigabytes_per_second"),
    [("RTX 3090", 10496, 936), ("RTX 5090", 21760, 1792), ("V100", 5120, 898), ("GB10", 6144, 273)],
)
def test_derived_figures_equal_the_published_ones(name, cores, gigabytes_per_second):
    found = device_properties(name)
    assert (found.cuda_cores, round(found.peak_memory_bytes_per_second / 1e9)) == (
        cores,
        gigabytes_per_second,
    )


@pytest.mark.parametrize(
    ("idx", "keys", "line"),
    [
        (-1, {}, "GPU #0: NVIDIA H100 80GB HBM3, with 81079MB"),
        (1, {}, "GPU #1: NVIDIA H200, with 143155MB"),
        (7, {}, "GPU #7: Invalid device (101): invalid device ordinal"),
        (-2, {}, "GPU #-2: Invalid device (101): invalid device ordinal"),
        (2**32, {}, "GPU #4294967296: Invalid device (101): invalid device ordinal"),
        (-1, {"no_driver": 1}, "Error getting current GPU index"),
        (0, {"fail": {"cuInit": 999}}, "GPU #0: Invalid device (999): unknown error"),
    ],
)
def test_get_gpu_info(machine, idx, keys, line):
    assert machine(gpu(), gpu("h200"), **keys).call("get_gpu_info", idx) == line


@pytest.mark.parametrize(
    ("count", "keys"), [(0, {}), (1, {"no_driver": 1}), (1, {"env": {"CUDA_VISIBLE_DEVICES": ""}})]
)
def test_no_gpu_is_a_count_of_zero(machine, count, keys):
    host = machine(*[gpu()] * count, **keys)
    assert (host.call("device_count"), host.call("devices")) == (0, ())
    with pytest.raises(NoDeviceError):
        host.call("device_properties")


@pytest.mark.parametrize(
    ("keys", "code"), [({"fail": {"cuInit": 803}}, 803), ({"cuda_version": 11040}, 35)]
)
def test_broken_cuda_is_an_error(machine, keys, code):
    with pytest.raises(CudaError) as caught:
        machine(gpu(), **keys).call("device_count")
    assert (type(caught.value), caught.value.code, caught.value.call) == (
        CudaError,
        code,
        "cudaGetDeviceCount",
    )


def test_the_mask_counts_until_the_first_call_and_warns_after(machine):
    def change():
        import os
        import warnings

        gpuprobe.device_properties("A100")
        os.environ["CUDA_VISIBLE_DEVICES"] = "1,2"
        first = gpuprobe.device_properties(0)
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        with warnings.catch_warnings(record=True) as caught:
            assert gpuprobe.device_properties(0) is first
        return first.uuid, str(caught[0].message)

    first, warning = machine(gpu(), gpu(), gpu()).run(change)
    assert first == uuid(1)
    assert "old value ('1,2')" in warning


@pytest.mark.parametrize("call", ["device_count", "device_properties", "memory_info", "max_alloc"])
@pytest.mark.parametrize("starter", ["gpuprobe.devices()", "inside.set_device(0)"])
def test_a_forked_child_is_told_why(machine, call, starter):
    def fork(call, starter):
        import os

        eval(starter)
        if os.fork() == 0:
            try:
                getattr(gpuprobe, call)()
            except gpuprobe.CudaError as error:
                os._exit(7 if error.code == 3 and "forked" in str(error) else 1)
            os._exit(2)
        return os.waitstatus_to_exitcode(os.wait()[1]), gpuprobe.device_count()

    assert machine(gpu()).run(fork, call, starter) == (7, 1)


def test_a_description_is_not_a_live_gpu():
    with pytest.raises(InvalidDeviceError, match="only a description"):
        gpuprobe.max_alloc("A100")
