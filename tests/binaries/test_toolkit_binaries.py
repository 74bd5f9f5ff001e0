"""What a CUDA toolkit really builds and ships, against cuobjdump. Skipped without a toolkit."""

import pytest

import cuda_files
from cuda_files import SOURCE, TILE, as_dumped, dumped, nvcc
from gpuprobe import binary_targets, read_kernels

TARGETS = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in ("80", "90a", "100")]


@pytest.mark.sweep
@pytest.mark.parametrize("library", ["libcurand.so.*", "libcublas.so.*"])
def test_every_kernel_of_nvidias_libraries(library):
    path = cuda_files.from_toolkit(f"lib64/{library}")
    expected = dumped(path)
    assert len(expected) > 1000
    assert as_dumped(read_kernels(path)) == expected
    assert set(binary_targets(path).cubin) >= {arch for _, arch, *_ in expected}


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_nvccs_own_fatbins_and_log(tmp_path, mode):
    path = tmp_path / "k.o"
    packing = [f"--compress-mode={mode}", *(["-Xfatbin=-compress-all"] if mode != "none" else [])]
    ptx = "-gencode=arch=compute_75,code=compute_75"
    log = nvcc("-c", "-Xptxas=-v", *packing, *TARGETS, ptx, SOURCE, "-o", path)
    assert as_dumped(read_kernels(path)) == as_dumped(read_kernels(log.encode())) == dumped(path)
    targets = binary_targets(path)
    assert (targets.cubin, targets.ptx) == (("sm_80", "sm_90a", "sm_100"), ("compute_75",))
    assert f"release {targets.min_cuda_driver['compute_75']}," in nvcc("--version")


@pytest.mark.sweep
def test_a_device_link_and_its_log(tmp_path):
    log = nvcc("-dc", "-Xptxas=-v", *TARGETS, SOURCE, "-o", "k.o", cwd=tmp_path)
    log += nvcc("-dlink", "-Xnvlink=-v", *TARGETS, "k.o", "-o", "linked.o", cwd=tmp_path)
    linked = read_kernels(tmp_path / "linked.o")
    assert (
        as_dumped(linked) == as_dumped(read_kernels(log.encode())) == dumped(tmp_path / "linked.o")
    )
    assert {k.static_shared_memory for k in linked if k.mangled_name == TILE} == {4000}
    assert {k.barriers for k in linked if k.name == "barriers"} == {6}
    assert {k.relocatable for k in read_kernels(tmp_path / "k.o")} == {True}
