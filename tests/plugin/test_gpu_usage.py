"""--gpu-usage: its figures, and the results that it leaves alone."""

import re

import pytest

from fakes.machine import gpu
from plugin.pytest_runs import BOTH_WAYS, outcomes, run


def tables(out):
    """The rows of the peaks and of what was left, as {"test_it": "2 GiB"}."""
    parts = out.partition("most GPU memory")[2].partition("short test summary")[0]
    row = r"^ *([\d.]+ \w+)  test_it.py::(.*)$"
    return [
        {test: size for size, test in re.findall(row, part, re.M)}
        for part in parts.partition("left allocated")[::2]
    ]


@BOTH_WAYS
def test_gpu_usage_lists_the_largest_and_what_was_left(machine, xdist):
    tests = """
        import time
        from fakes import inside
        def hold(gib):
            memory = inside.allocate(gib << 30)
            seen = inside.calls("nvmlDeviceGetMemoryInfo_v2")
            while inside.calls("nvmlDeviceGetMemoryInfo_v2") < seen + 2:
                time.sleep(0.01)
            return memory
        inside.set_device(0)
        def test_small(): inside.free(hold(1))
        def test_large(): inside.free(hold(8))
        def test_leak(): hold(2)
    """
    code, out = run(machine(gpu()), tests, "--gpu-usage", "2", *xdist)
    peaks, _, left = out.partition("most GPU memory")[2].partition("left allocated")
    assert (code, peaks.split()[1:7]) == (
        0,
        ["8", "GiB", "test_it.py::test_large", "2", "GiB", "test_it.py::test_leak"],
    )
    assert "test_small" not in peaks
    assert "2 GiB  test_it.py::test_leak (outside the allocators)" in left


def test_gpu_usage_without_a_gpu_says_so(machine):
    code, out = run(machine(no_driver=1, nvml=False), "def test_it(): pass", "--gpu-usage=0")
    assert (code, "Not all could be measured" in out) == (0, True)


@pytest.mark.parametrize("xdist", [[], ["-n", "1"]])
def test_gpu_usage_says_when_nvml_gives_the_hosts_pids(machine, xdist):
    _, out = run(machine(gpu(neighbours=1)), "def test_it(): pass", "--gpu-usage=0", *xdist)
    assert "only the frameworks' allocators count" in out
    assert "No test was seen" not in out


@pytest.mark.sweep
@pytest.mark.parametrize("xdist", [[], ["-n", "1"]])
def test_gpu_usage_changes_no_result_when_nvml_hangs(machine, xdist):
    tests = """
        from fakes import inside
        def test_first(): inside.change("fail.nvmlDeviceGetMemoryInfo_v2", "hang")
        def test_later(): pass
    """
    code, out = run(machine(gpu()), tests, "--gpu-usage=0", "-Werror", *xdist)
    assert (code, "2 passed" in out, "No test was seen" in out) == (0, True, False)
    assert "Not all could be measured. NVML is still waiting for nvmlDeviceGetMemoryInfo" in out


@pytest.mark.parametrize("xdist", [[], ["-n", "1"]])
def test_gpu_usage_changes_no_result_when_nvml_fails(machine, xdist):
    tests = """
        from fakes import inside
        def test_first(): inside.change("fail.nvmlDeviceGetHandleByUUID", 15)
        def test_later(): pass
    """
    code, out = run(machine(gpu()), tests, "--gpu-usage=0", "-Werror", *xdist)
    assert (code, "2 passed" in out, "Not all could be measured" in out) == (0, True, True)


def test_contexts_libraries_and_shared_fixtures_are_no_leaks(machine):
    tests = """
        from fakes.frameworks import CachingTorch, inside
        torch, kept = CachingTorch(), []
        @pytest.fixture(scope="module")
        def model(): return torch.empty(3)
        def test_first():
            torch.empty(1)
            torch.start_cublas()
            inside.allocate(300 << 20)  # as the kernels of a library
        def test_with_model(model): pass
        def test_fails():
            tensor = torch.empty(2)
            assert 0
        def test_leak(): kept.append(torch.empty(1 / 32))
        def test_last(model): kept.append(torch.empty(1))
    """
    _, out = run(machine(gpu()), tests, "--gpu-usage=0", "-n3", "--dist=each")
    peaks, left = tables(out)
    assert left == {"test_leak (in PyTorch)": "32 MiB", "test_last (in PyTorch)": "1 GiB"}
    assert peaks["test_with_model"] == "3 GiB"
    assert re.search(r"Not listed: 2[\d.]+ MiB stayed outside the allocators", out)


def test_pytorchs_peak_is_left_alone_and_a_test_below_it_is_still_measured(machine):
    tests = """
        import threading, time
        from fakes.frameworks import CachingTorch, start_cupy
        torch, cupy = CachingTorch(), start_cupy()
        def test_cupy():
            cupy.empty(2)
            cupy.get_default_memory_pool().free_all_blocks()
        def test_large(): torch.empty(8)
        def test_brief(): torch.empty(4)
        def test_in_parts():
            tensors, seen = [torch.empty(1) for _ in range(3)], torch.cuda.reads
            while torch.cuda.reads < seen + 2:
                time.sleep(0.01)
            assert threading.active_count() == 1
        def test_reads_the_peak(): assert torch.cuda.peak < 1 << 30
        def test_resets_the_peak():
            torch.cuda.peak = 0
            torch.empty(2), torch.empty(3)
    """
    _, out = run(machine(gpu()), tests, "--gpu-usage=0")
    assert [test for test, word in outcomes(out).items() if word != "PASSED"] == [
        "test_reads_the_peak"
    ]
    peaks, left = tables(out)
    assert peaks == {
        "test_cupy": "2 GiB",
        "test_large": "8 GiB",
        "test_brief": "4 GiB",
        "test_in_parts": "3 GiB",
        "test_resets_the_peak": "5 GiB",
    }
    assert not left


@pytest.mark.parametrize(("start", "xdist"), [("", []), ("inside.set_device(0)", ["-n1"])])
def test_a_stand_in_for_a_framework_gives_a_note(machine, start, xdist):
    tests = f"""
        import sys, types
        from unittest import mock
        from fakes import inside
        {start}
        sys.modules.update(torch=(torch := mock.MagicMock()), cupy=types.ModuleType("cupy"))
        def test_first(): os.environ["CUDA_VISIBLE_DEVICES"] = "7"
        def test_the_mock_was_not_called(): assert not torch.mock_calls
        def test_other_stand_ins():
            cuda = types.SimpleNamespace(is_initialized=lambda: 1 / 0)
            sys.modules.update(torch=types.SimpleNamespace(cuda=cuda), cupy=None, jax=object())
        def test_last(): pass
    """
    code, out = run(machine(gpu()), tests, "--gpu-usage=0", "-Werror", *xdist)
    assert (code, "4 passed" in out) == (0, True)
    for name in ("CuPy", "PyTorch"):
        assert f"{name}'s allocator could not be read" in out
