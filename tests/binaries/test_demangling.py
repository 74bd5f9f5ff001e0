"""C++ names become readable in a child process, which no name can make run away."""

import pytest

import cuda_files
import gpuprobe
from cuda_files import TILE, cubin
from fakes.machine import gpu
from gpuprobe import kernel_config, read_kernels

# Some allocators reserve gigabytes when they are loaded.
RESERVER = """
#include <sys/mman.h>
__attribute__((constructor)) static void reserve(void) {
    mmap(0, 2UL << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}
"""
LONG_NAME = "_Z4gemmI" + "".join(f"7Tile{n:03}" for n in range(150)) + "EvPf"


def log_of(*names):
    lines = (f"Compiling entry function '{name}' for 'sm_90'\nUsed 8 registers\n" for name in names)
    return "".join(lines).encode()


def test_reading_starts_no_cuda_and_loads_no_cpp_runtime(machine):
    def read(data):
        names = [kernel.name for kernel in gpuprobe.read_kernels(data)]
        with open("/proc/self/maps") as maps:
            return names, "libstdc++" in maps.read()

    computer = machine(gpu())
    names, loaded = computer.run(read, cubin("sm_90"))
    assert "void demo::tile<200>(float*, int)" in names
    assert (loaded, computer.calls()) == (False, [])


@pytest.mark.sweep
# Whether the demangler refuses the name or runs out of time depends on the machine.
@pytest.mark.filterwarnings("ignore:.*stay mangled")
def test_a_name_that_expands_without_end_stays_mangled(monkeypatch):
    monkeypatch.setattr("gpuprobe._binaries.cxx_names._SECONDS", 4)
    # Each type is a pair of the one before it.
    bomb = "_Z1f1pIiiE" + "".join(f"S_IS{i}_S{i}_E" for i in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    names = [kernel.name for kernel in read_kernels(log_of(TILE, bomb))]
    assert names == ["void demo::tile<1000>(float*, int)", bomb]


def test_a_name_of_over_1024_characters_is_demangled():
    config = kernel_config(log_of(LONG_NAME), name="gemm", device="H100")
    assert config.name.endswith("Tile149>(float*)")


def test_memory_that_a_preloaded_allocator_has_reserved_costs_no_name(tmp_path, monkeypatch):
    (tmp_path / "reserver.c").write_text(RESERVER)
    cuda_files.run(cuda_files.CC, "-shared", "reserver.c", "-o", "reserver.so", cwd=tmp_path)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "reserver.so"))
    short, long = read_kernels(log_of(TILE, LONG_NAME))
    assert short.name == "void demo::tile<1000>(float*, int)"
    assert long.name.endswith("Tile149>(float*)")


def test_a_demangler_that_does_not_finish_is_reported(monkeypatch):
    monkeypatch.setattr("gpuprobe._binaries.cxx_names._SECONDS", 0)
    with pytest.warns(UserWarning, match="stay mangled: the demangler ran out of time"):
        assert [kernel.name for kernel in read_kernels(log_of(TILE))] == [TILE]
