"""kernel_config and runs_on against the driver, for real kernels from each library."""

import importlib.util
import json
import re
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpuprobe

PROBES = Path(__file__).with_name("kernel_probes.py")
LAUNCH_PROBES = PROBES.with_name("launch_probes.py")


def agreed(host, probe, *paths, script=PROBES):
    """The probe's rows, after checking that gpuprobe and the driver agree in each."""
    done = host.python(script, probe, *paths, timeout=300)
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]
    wrong = [f"{what}: gpuprobe {ours}, driver {real}" for what, ours, real in rows if ours != real]
    if wrong or done.returncode or not rows:
        pytest.fail("\n".join([*wrong[:25], f"last: {rows[-1:]}", done.stderr[-2500:]]), False)
    print(f"{probe}: {len(rows)} answers agree")
    return rows


@pytest.fixture
def nvcc(needs, tmp_path, monkeypatch):
    needs("nvcc")
    source = tmp_path / "kernels.cu"
    monkeypatch.syspath_prepend(PROBES.parent)

    def build(name, flags):
        kind = Path(name).suffix.replace(".", "-")
        subprocess.run(["nvcc", kind, *flags.split(), source, "-o", tmp_path / name], check=True)
        return tmp_path / name

    def build_all(builds, script=PROBES):
        source.write_text(runpy.run_path(str(script))["SOURCE"])
        with ThreadPoolExecutor() as pool:
            return list(pool.map(build, builds, builds.values()))

    return build_all


@pytest.mark.parametrize(
    ("probe", "modules"),
    [
        ("cupy", ["cupy"]),
        ("triton", ["triton", "torch"]),
        ("numba", ["numba_cuda"]),
        ("cuda_core", ["cuda.core"]),
    ],
)
def test_a_librarys_kernels_agree_with_the_driver_and_launch(host, needs, probe, modules):
    needs(*modules)
    assert any(what.endswith("launch") for what, _, _ in agreed(host, probe))


def test_cubins_agree_with_the_driver_and_launch(host, nvcc, nvidia_smi):
    arch = "-arch=sm_" + nvidia_smi("compute_cap")[0].replace(".", "")
    builds = {
        "plain.cubin": arch,
        "capped.cubin": f"{arch} -maxrregcount=72",
        "debug.cubin": f"{arch} -G",
        "packed.fatbin": f"{arch} -Xfatbin -compress-all",
    }
    rows = agreed(host, "cubins", *nvcc(builds))
    assert len({ours for what, ours, _ in rows if what.endswith("blocks")}) > 5


@pytest.mark.parametrize("library", ["libcublas.so", "libcublasLt.so"])
def test_nvidias_own_kernels_agree_with_the_driver(host, needs, nvidia_smi, tmp_path, library):
    needs("cuobjdump", "nvcc")
    path = Path(shutil.which("nvcc")).resolve().parent.parent / "lib64" / library
    if not path.exists():
        pytest.skip(f"needs {path}")
    arch = "sm_" + nvidia_smi("compute_cap")[0].replace(".", "")
    subprocess.run(["cuobjdump", "-xelf", arch, path], cwd=tmp_path, capture_output=True)
    cubins = sorted(tmp_path.glob("*.cubin"))
    if not cubins:
        pytest.skip(f"{library} has no cubin for {arch}")
    assert len(agreed(host, "every_kernel", *cubins[:: len(cubins) // 100 + 1])) > 100


def test_runs_on_agrees_with_loading(host, nvcc):
    builds = {
        f"sm_{number}.{kind}": f"-gencode arch=compute_{number},code=sm_{number}"
        for number in ("80", "90", "90a", "100")
        for kind in ("cubin", "fatbin")
    }
    builds |= {
        f"compute_{number}.{kind}": f"-gencode arch=compute_{number},code=compute_{number}"
        for number in ("75", "90a", "100")
        for kind in ("ptx", "fatbin")
    }
    paths = nvcc(builds)
    ptx = paths[0].with_name("compute_75.ptx").read_text()
    future = paths[0].with_name("future.ptx")
    future.write_text(re.sub(r"\.version \S+", ".version 19.0", ptx))
    rows = agreed(host, "loading", *paths, future)
    print(*rows, sep="\n")
    assert {ran for _, _, ran in rows} == {True, False}


@pytest.fixture
def teams(nvcc, nvidia_smi):
    """A cubin with kernels that have clusters, and kernels that have stacks."""
    number = int(nvidia_smi("compute_cap")[0].replace(".", ""))
    if number < 90:
        pytest.skip("needs a GPU that has clusters")
    return nvcc({"teams.cubin": f"-arch=sm_{number}"}, LAUNCH_PROBES)[0]


def test_cluster_launches_run_and_cover_every_element(host, teams):
    assert len(agreed(host, "clusters", teams, script=LAUNCH_PROBES)) > 500


def test_the_model_of_clusters_agrees_with_the_driver_or_says_that_it_is_a_bound(host):
    def ask():
        import ctypes

        doubts = {"sm_groups", "max_active_clusters"}

        def counts():
            configs = (
                gpuprobe.kernel_config(block_size=threads, registers=64, cluster_size=blocks)
                for threads in (32, 128, 160, 256, 320, 512, 1024)
                for blocks in range(1, 17)
            )
            return [
                (config.max_active_clusters, set(config.assumed) & doubts) for config in configs
            ]

        modelled = counts()
        assert (
            ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
            == 0
        )
        return modelled, counts()

    for (model, assumed), (real, still_assumed) in zip(*host.run(ask), strict=True):
        assert not still_assumed
        assert assumed
        assert model == real if assumed == {"sm_groups"} else model >= real


def test_local_memory_is_what_a_launch_takes(host, teams):
    print(*agreed(host, "stacks", teams, script=LAUNCH_PROBES), sep="\n")


def test_live_kernels_bring_their_carveout_and_cluster(host, needs, teams):
    needs("cupy", "cuda.core")
    rows = agreed(host, "handles", teams, script=LAUNCH_PROBES)
    assert len({ours for what, ours, _ in rows if what.startswith("carve-out")}) > 5


def test_fresh_caches_of_triton_and_torch_compile_agree_with_the_driver(host, needs, tmp_path):
    needs("triton", "torch")
    rows = agreed(host, "caches", tmp_path / "caches", script=LAUNCH_PROBES)
    assert {what.split("/")[0] for what, _, _ in rows if "/" in what} == {"triton", "torch"}
    assert any(what.endswith(": clusters") for what, _, _ in rows)


@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_an_installed_framework_has_code_for_this_gpu_and_none_for_an_old_one(host, needs, package):
    needs(package)
    folder = Path(importlib.util.find_spec(package).origin).parent
    here = host.cli("inspect", "--targets", folder, "--device", "0")
    assert (here.returncode, "yes: " in here.stdout) == (0, True), here.stdout + here.stderr
    assert host.cli("inspect", "--targets", folder, "--device", "sm_50").returncode == 4
