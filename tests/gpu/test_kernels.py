"""kernel_config and runs_on against the driver, for real kernels from each library."""

import json
import re
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

PROBES = Path(__file__).with_name("kernel_probes.py")


def agreed(host, probe, *paths):
    """The probe's rows, after checking that gpuprobe and the driver agree in each."""
    done = host.python(PROBES, probe, *paths)
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]
    wrong = [f"{what}: gpuprobe {ours}, driver {real}" for what, ours, real in rows if ours != real]
    if wrong or done.returncode or not rows:
        pytest.fail("\n".join([*wrong[:25], f"last: {rows[-1:]}", done.stderr[-2500:]]), False)
    print(f"{probe}: {len(rows)} answers agree")
    return rows


@pytest.fixture
def nvcc(needs, tmp_path):
    needs("nvcc")
    source = tmp_path / "kernels.cu"
    source.write_text(runpy.run_path(str(PROBES))["SOURCE"])

    def build(name, flags):
        kind = Path(name).suffix.replace(".", "-")
        subprocess.run(["nvcc", kind, *flags.split(), source, "-o", tmp_path / name], check=True)
        return tmp_path / name

    def build_all(builds):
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
