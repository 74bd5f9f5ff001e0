"""doctor(imports=False) on frameworks, laid out as their wheels are. Importing any of them would fail."""

import os
import sys

import pytest

from cuda_files import listing
from fakes.machine import gpu
from fakes.root import only, problems, write

NEVER = "raise SystemExit('imported')"
CU124 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
CU128 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def binary(targets, ptx_version=(8, 0)):
    return listing(*targets, version=ptx_version)


def torch(cuda, targets=CU128, **options):
    version = (
        "from typing import Optional\n\n__all__ = ['__version__', 'debug', 'cuda']\n"
        f"__version__ = '2.11.0'\ndebug = False\ncuda: Optional[str] = {cuda!r}\nhip = None\n"
    )
    library = {"torch/lib/libtorch_cuda.so": binary(targets, **options)} if cuda else {}
    return {"torch/__init__.py": NEVER, "torch/version.py": version, **library}


def cupy(major, targets=CU128):
    return {
        "cupy/__init__.py": NEVER,
        "cupy/_version.py": "__version__ = '14.2.0'\n",
        "cupy/cuda/cub.cpython-312-x86_64-linux-gnu.so": binary(targets),
        f"cupy_cuda{major}x-14.2.0.dist-info/METADATA": f"Name: cupy-cuda{major}x\nVersion: 14.2.0\n",
    }


def jax(*majors):
    plugins = {f"jax_plugins/xla_cuda{m}/xla_cuda_plugin.so": binary(CU128) for m in majors}
    version = '_version = "0.7.2"\n_release_version: str | None = None\n'
    return {"jaxlib/__init__.py": NEVER, "jaxlib/version.py": version, **plugins}


def card(major, minor):
    return gpu(attributes={"ComputeCapabilityMajor": major, "ComputeCapabilityMinor": minor})


@pytest.fixture
def doctor(machine, tmp_path):
    site = tmp_path / "site [packages]"

    def run(files, *gpus, timeout=60, **keys):
        write(site, files)
        host = machine(*(gpus or [gpu()]), **keys)
        host = host.with_env(PYTHONPATH=f"{site}:{host.env['PYTHONPATH']}")
        return host.call("doctor", timeout=timeout, imports=False)

    run.site = site
    return run


def test_builds_that_fit_pass_and_are_described(doctor):
    report = doctor({**torch("13.0"), **cupy(13), **jax(13)})
    found = [item for item in report.findings if item.id.startswith("framework")]
    assert [(f.verdict, *(f.evidence[k] for k in ("name", "version", "cuda"))) for f in found] == [
        ("pass", "PyTorch", "2.11.0", "13.0"),
        ("pass", "CuPy", "14.2.0", "13"),
        ("pass", "JAX", "0.7.2", "13"),
    ]
    assert [list(item.evidence["cubin"]) for item in found] == [CU128] * 3


@pytest.mark.parametrize(("files", "fix"), [(torch(None), "/whl/cu130"), (jax(), "'jax[cuda1")])
def test_a_cpu_only_build(doctor, files, fix):
    found = only(doctor(files), "framework.cpu_only")
    assert (found.verdict, fix in found.fix) == ("fail", True)


def test_a_cpu_only_build_beside_one_that_works_is_a_warning(doctor):
    assert problems(doctor({**torch("12.8"), **jax()})) == [("framework.cpu_only", "warn", None)]


@pytest.mark.parametrize("files", [torch("13.0"), cupy(13), jax(13)])
def test_a_cuda_too_new_for_the_driver(doctor, files):
    found = only(doctor(files, cuda_version=12040), "framework.too_new")
    assert (found.verdict, "12" in found.fix, "driver 580" in found.fix) == ("fail", True, True)


def test_a_newer_minor_version_is_no_fault(doctor):
    assert problems(doctor(torch("12.8"), cuda_version=12020)) == []


def test_a_v100_with_a_cuda_13_driver_is_advised_to_take_cuda_12(doctor):
    assert "jax[cuda12]" in only(doctor(jax(), card(7, 0)), "framework.cpu_only").fix


@pytest.mark.parametrize("cuda", ["13.0", "12.8"])
def test_a_v100_is_judged_by_the_installed_binary_and_not_its_version(doctor, cuda):
    found = only(doctor(torch(cuda, CU128), card(7, 0)), "framework.no_code")
    assert (found.verdict, found.device, "dropped" in found.fix) == ("fail", 0, True)
    assert problems(doctor(torch("12.8", CU124), card(7, 0))) == []


def test_an_rtx_5090_works_but_a_wheel_that_stops_at_sm_90_does_not(doctor):
    report = doctor(torch("12.4", CU124), card(12, 0))
    assert only(report, "gpu").verdict == "pass"
    assert problems(report) == [("framework.no_code", "fail", 0)]
    assert only(report, "framework.no_code").fix.endswith("/whl/cu130`.")


def test_a_gb10_runs_a_build_for_sm_120(doctor):
    assert only(doctor(torch("13.0"), card(12, 1)), "framework").verdict == "pass"


def test_ptx_serves_only_a_driver_as_new_as_itself(doctor):
    files = torch("12.8", ["sm_80", "compute_80"], ptx_version=(8, 7))
    assert problems(doctor(files, cuda_version=12080)) == []
    assert "code is too new" in only(doctor(files, cuda_version=12020), "framework.no_code").message


def test_a_build_that_still_serves_another_gpu_is_a_warning(doctor):
    report = doctor(torch("12.4", CU124), gpu(), card(12, 0))
    assert problems(report) == [("framework.no_code", "warn", 1)]


def test_a_framework_that_compiles_its_kernels_only_warns(doctor):
    assert problems(doctor(cupy(12, CU124), card(12, 0))) == [("framework.no_code", "warn", 0)]


def test_a_damaged_binary_is_skipped_with_the_reason(doctor):
    found = only(doctor({**torch("12.8"), "torch/lib/libtorch_cuda.so": "junk"}), "framework")
    assert (found.verdict, "libtorch_cuda.so" in found.message) == ("skip", True)
    assert found.unchecked == "the GPU code of PyTorch"


@pytest.mark.sweep
def test_a_binary_that_never_arrives_does_not_hang_doctor(doctor):
    files = torch("12.8")
    del files["torch/lib/libtorch_cuda.so"]
    (doctor.site / "torch/lib").mkdir(parents=True)
    os.mkfifo(doctor.site / "torch/lib/libtorch_cuda.so")
    report = doctor(files, timeout=6)
    assert report.ok
    assert "not read in time" in only(report, "framework").message


def test_a_stray_folder_is_no_framework(doctor):
    assert (
        f"({sys.executable}) has no PyTorch"
        in only(doctor({"torch/notes.txt": ""}), "framework").message
    )


def test_having_no_framework_leaves_nothing_unchecked(doctor):
    assert only(doctor({}), "framework").unchecked is None


def test_versions_come_from_package_metadata_and_damaged_packages_do_no_harm(doctor):
    files = {
        "tensorflow/__init__.py": NEVER,
        "tensorflow/python/platform/build_info.py": "('is_cuda_build', True), ('cuda_version', '12.5.1')",
        "tf_nightly-2.21.0.dist-info/METADATA": "Name: tf_nightly\nVersion: 2.21.0\n",
        "tensorflow_hub-0.16.dist-info/METADATA": "Name: tensorflow-hub\nVersion: 0.16\n",
        "leftover-1.dist-info/RECORD": "",
        "old-1.egg-info/PKG-INFO": b"Name: old\nAuthor: J\xfcrgen\n",
    }
    tensorflow = only(doctor(files), "framework")
    assert (tensorflow.evidence["version"], tensorflow.evidence["cuda"]) == ("2.21.0", "12.5")


def test_frameworks_are_skipped_where_cuda_does_not_start(doctor):
    report = doctor(torch(None), fail={"cuInit": 999})
    assert only(report, "framework").verdict == "skip"
    assert "PyTorch" in report.unchecked
