"""doctor imports stand-ins for the frameworks, whose libraries the real dynamic loader loads."""

import os
import signal
import time
from types import SimpleNamespace as Stub

import pytest

import gpuprobe
from fakes.codes import EXCLUSIVE
from fakes.machine import GIB, gpu, uuid
from fakes.packages import TORCH, calls, defines, install, library, torch, with_site
from fakes.root import only, problems, write
from gpuprobe._doctor.frameworks import steps
from gpuprobe._doctor.frameworks.discovery import Framework
from gpuprobe._doctor.frameworks.outcomes import read_outcome
from gpuprobe._doctor.frameworks.triton_release import triton_mismatch

ONNX = """
__version__ = "1.18.0"
import ctypes, sys

class InferenceSession:
    def __init__(self, model, providers):
        try:
            ctypes.CDLL(f"{__path__[0]}/capi/libonnxruntime_providers_cuda.so")
        except OSError as error:
            print("Failed to load library libonnxruntime_providers_cuda.so with error:", error, file=sys.stderr)

    get_providers = lambda self: ["CPUExecutionProvider"]
"""


def cupy(code=TORCH):
    return {"cupy/__init__.py": code, "cupy/_version.py": "__version__ = '14.2.0'\n"}


def onnx():
    return {
        "onnxruntime/__init__.py": ONNX,
        "onnxruntime/capi/__init__.py": "",
        "onnxruntime/datasets.py": "get_example = str",
    }


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def doctor(machine, site):
    def run(files, *gpus, first=None, env=None, timeout=60, **keys):
        write(site, files)
        run.host = host = machine(*(gpus or [gpu()]), env=env, **keys)
        return with_site(host, site, first).call("doctor", timeout=timeout)

    return run


def seen(doctor):
    notes = doctor.host.folder / "seen.txt"
    return notes.read_text().splitlines() if notes.exists() else []


def test_each_framework_runs_on_a_gpu_with_room_and_without_preallocation(doctor):
    report = doctor({**torch(), **cupy()}, gpu(used=77 * GIB, neighbours=1), gpu())
    found = [item for item in report.findings if item.id == "framework"]
    assert [(f.verdict, "right on GPU 1" in f.message) for f in found] == [("pass", True)] * 2
    assert seen(doctor) == [f"{uuid(1)} false"] * 2


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"used": 77 * GIB}, "nearly full"), ({"fail": {"cuInit": 100}}, "no GPU works")],
)
def test_without_a_gpu_to_use_the_import_is_still_tried(doctor, keys, words):
    gpus, keys = ([gpu(**keys)], {}) if "used" in keys else ([], keys)
    found = only(doctor(torch(), *gpus, **keys), "framework")
    assert (found.verdict, words in found.message, seen(doctor)) == ("skip", True, [])
    assert found.unchecked == "PyTorch on a GPU"
    broken = doctor(torch("raise ImportError('no such luck')"), *gpus, **keys)
    assert "no such luck" in only(broken, "framework.import_failed").message


def test_on_an_exclusive_gpu_they_take_turns(doctor):
    alone = TORCH.replace(
        "        inside.set_device(0)\n",
        "        inside.set_device(0); import fcntl\n"
        "        fcntl.flock(os.open('lock', os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "        time.sleep(0.5)\n",
    )
    assert alone != TORCH
    files = {**torch(alone), **cupy(alone)}
    assert problems(doctor(files, gpu(attributes=EXCLUSIVE))) == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import os; os.abort()", "process died (Aborted"),
        ("raise SystemExit('bye')", "SystemExit: bye"),
        ("print('x' * 10**6); import nothing_of_the_kind", "No module named"),
    ],
)
def test_a_broken_import_fails_even_beside_a_framework_that_works(doctor, code, words):
    report = doctor({**torch(code), **cupy()})
    assert problems(report) == [("framework.import_failed", "fail", None)]
    assert words in only(report, "framework.import_failed").message


@pytest.mark.sweep
def test_a_step_that_hangs_is_a_failure_that_names_it_and_hides_no_other(doctor):
    files = {
        **torch(),
        **cupy(),
        "torchvision/version.py": "",
        "torchvision/__init__.py": "import time; time.sleep(999)",
    }
    report = doctor(files, env={"CONVOLUTION": "time.sleep(999)"}, timeout=20)
    hung = {f.evidence["step"]: f for f in report.findings if f.id == "framework.hung"}
    assert {step: (f.verdict, f.device) for step, f in hung.items()} == {
        "torchvision": ("fail", None),
        "convolution": ("fail", 0),
    }
    assert "a convolution on GPU 0 did not end" in hung["convolution"].message
    assert (only(report, "framework").verdict, only(report, "framework").evidence["name"]) == (
        "pass",
        "CuPy",
    )


@pytest.mark.sweep
def test_a_warning_from_the_files_does_not_hide_an_import_that_hangs(doctor):
    report = doctor(torch("import time; time.sleep(999)"), timeout=16, cuda_version=12040)
    assert problems(report) == [
        ("framework.hung", "fail", None),
        ("framework.too_new", "fail", None),
    ]
    assert "`import torch` did not end" in only(report, "framework.hung").message


def test_a_step_that_was_given_little_of_the_time_has_not_hung():
    child = Stub(process=Stub(pid=7), last_stderr=b"")
    events = [{"begun": "gpu", "at": time.monotonic(), "pid": 7}]
    job = Stub(child=child, events=events, error=TimeoutError(), timed_out=True)
    late, stuck = (read_outcome(job, "", None, hang_seconds=seconds) for seconds in (1e6, 0))
    assert (late.hung, "longer timeout" in late.unfinished) == ({}, True)
    assert (list(stuck.hung), stuck.unfinished) == (["gpu"], None)


def test_sigterm_during_an_import_leaves_no_child_and_no_folder(machine, site, tmp_path):
    """The import hangs in C code that holds the GIL, so no thread of the child can end it."""
    (temporary := tmp_path / "tmp").mkdir()
    os.mkfifo(tmp_path / "importing")
    hang = f"import ctypes; held = open({str(tmp_path / 'importing')!r}, 'w'); ctypes.PyDLL(None).pause()"
    write(site, torch(hang))
    host = with_site(machine(gpu(), env={"TMPDIR": str(temporary)}), site)
    with host.start("-m", "gpuprobe", "doctor") as process, open(tmp_path / "importing") as pipe:
        process.terminate()
        assert pipe.read() == ""  # the pipe ends when the child does
        assert process.wait() == -signal.SIGTERM
    assert list(temporary.iterdir()) == []


ON_GPU_ALONE = "72 if device == 'cpu' else fail(RuntimeError({!r}))"


@pytest.mark.parametrize(
    ("env", "problem", "unchecked"),
    [
        ({"ATTENTION": "1 if device == 'cpu' else 0.5"}, "wrong_result", None),
        ({"ATTENTION": "os.abort()"}, "operation_failed", None),
        ({"CONVOLUTION": "fail(RuntimeError('on the CPU too'))"}, None, "a convolution"),
    ],
)
def test_a_further_operation_fails_only_if_our_test_is_not_to_blame(
    doctor, env, problem, unchecked
):
    report = doctor(torch(), env=env)
    assert problems(report) == ([(f"framework.{problem}", "fail", 0)] if problem else [])
    of_torch = [what for what in report.unchecked if "PyTorch" in what]
    assert of_torch == ([f"{unchecked} in PyTorch"] if unchecked else [])


@pytest.mark.parametrize(
    ("error", "is_excused"),
    [
        (TypeError("unexpected keyword"), True),
        (RuntimeError("CUDA out of memory"), True),
        (RuntimeError("CUDNN_STATUS_NOT_INITIALIZED"), False),
    ],
)
def test_which_errors_on_the_gpu_alone_are_not_the_installations_fault(error, is_excused):
    excuse = steps._excuse("convolution", lambda module, device: device == "cpu", None, error)
    assert bool(excuse) == is_excused
    first_step = steps._excuse("gpu", lambda module, device: False, None, error)
    assert bool(first_step) == ("memory" in str(error))


def test_a_part_of_another_cudnn_in_the_wheels_is_named_with_both_files(doctor, site, tmp_path):
    own = library(site / "nvidia/cudnn/lib/libcudnn.so.9", defines("f"))
    library(site / "torch/lib/libtorch.so", calls("f"), own)
    foreign = library(tmp_path / "usr/libcudnn_engines_tensor_ir.so.9", defines("g"))
    error = ON_GPU_ALONE.format("GET was unable to find an engine")
    env = {"CONVOLUTION": f"ctypes.CDLL({foreign.name!r}) and ({error})"}
    found = only(doctor(torch(), env=env, first=foreign.parent), "framework.operation_failed")
    assert found.verdict == "fail"
    assert f"{foreign} was loaded into the wheel's {own}" in found.message
    assert found.fix == f"Remove '{foreign.parent}' from LD_LIBRARY_PATH."


TRITON = """
import collections, sys
from triton.runtime.build import build
def launch(source, target, size):
    {}
    target.value = 2 * source.value
jit = lambda function: collections.defaultdict(lambda: launch)
"""


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("pass", "pass"),
        ("build()", "skip"),
        ("print('ld: cannot find -lcuda', file=sys.stderr); build()", "warn"),
        ("raise RuntimeError('device kernel image is invalid')", "warn"),
    ],
)
def test_a_triton_kernel_is_tried_and_never_fails_the_machine(doctor, code, outcome):
    triton = {
        "triton/__init__.py": TRITON.format(code),
        "triton/language.py": "constexpr = None",
        "triton/_C/libtriton.py": "",
        "triton/runtime/build.py": "def build(): raise RuntimeError('Failed to find C compiler')",
    }
    report = doctor({**torch(), **triton})
    passed, *others = (item for item in report.findings if item.id.startswith("framework"))
    assert "a small product, a convolution" in passed.message
    assert ("a Triton kernel were right" in passed.message) == (outcome == "pass")
    assert [item.verdict for item in others] == ([] if outcome == "pass" else [outcome])
    assert ("a Triton kernel in PyTorch" in report.unchecked, report.ok) == (
        outcome == "skip",
        True,
    )


@pytest.mark.parametrize(("version", "warns"), [("3.6.1", False), ("3.5.1", True)])
def test_triton_must_be_the_release_that_pytorch_asks_for(site, monkeypatch, version, warns):
    install(site, "torch", requires=['triton==3.6.0; platform_system == "Linux"'])
    install(site, "triton", version=version)
    monkeypatch.syspath_prepend(site)
    found = triton_mismatch(Framework("PyTorch", "2.11.0", f"{site}/torch", True, "13.0"))
    assert [(f.verdict, "triton==3.6.0`" in f.fix) for f in found] == [("warn", True)] * warns


def test_a_wrong_product_is_no_pass(doctor):
    found = problems(doctor(torch(), env={"PRODUCT": "511"}))
    assert found == [("framework.wrong_result", "fail", 0)]


def test_an_operation_that_raises_is_no_pass(doctor):
    assert problems(doctor(torch(), env={"PRODUCT": "none"})) == [("framework.no_gpu", "fail", 0)]


@pytest.mark.parametrize("cuda_version", [13000, 12040], ids=["files fit", "files in doubt"])
def test_a_wrong_product_fails_although_another_framework_works(doctor, cuda_version):
    files = {**torch(TORCH.replace("512", "511")), **cupy()}
    assert ("framework.wrong_result", "fail", 0) in problems(
        doctor(files, cuda_version=cuda_version)
    )


def test_the_files_name_the_cause_where_they_can(doctor):
    report = doctor(torch(), env={"PRODUCT": "none"}, cuda_version=12040)
    assert problems(report) == [("framework.too_new", "fail", None)]


def test_a_library_that_hides_the_wheels_is_named_with_its_path_entry(doctor, site, tmp_path):
    own = library(site / "nvidia/cu13/lib/libnvJitLink.so.13", defines("link_13_1"), versioned=True)
    library(site / "torch/lib/libtorch.so", calls("link_13_1"), own)
    old = library(tmp_path / "old cuda/libnvJitLink.so.13", defines("link_13_0"), versioned=True)
    assert problems(doctor(torch())) == []
    found = only(doctor(torch(), first=f"/nowhere:{old.parent}/"), "framework.import_failed")
    assert f"{old} was loaded in place of the wheel's {own}, chosen by" in found.message
    assert "likely" not in found.message
    assert found.fix == f"Remove '{old.parent}/' from LD_LIBRARY_PATH."


def test_a_damaged_copy_of_a_system_library_is_named_too(doctor, site, tmp_path):
    system = library(tmp_path / "usr/libgomp.so.9", defines("f"))
    library(site / "torch/lib/libtorch.so", calls("f"), system)
    write(tmp_path, {"conda/libgomp.so.9": "junk"})
    found = only(doctor(torch(), first=f"{tmp_path}/conda"), "framework.import_failed")
    assert found.evidence["entry"] == f"{tmp_path}/conda"


def test_a_missing_library_is_named_beside_what_is_installed(doctor, site):
    needed = library(site / "nvidia/cudnn/lib/libcudnn.so.8", defines("f"))
    library(site / "torch/lib/libtorch.so", calls("f"), needed)
    needed.rename(needed.with_suffix(".9"))
    found = only(doctor(torch()), "framework.import_failed")
    assert "does not find libcudnn.so.8; what is installed is libcudnn.so.9" in found.message


def nccl(site, needs):
    """Two packages, of which the older was written last."""
    file = "nvidia/nccl/lib/libnccl.so.2"
    library(site / file, defines("ncclCommInit", "ncclCommShrink") + "char pad[9999] = {1};")
    newer = (site / file).stat().st_size
    library(site / "torch/lib/libtorch.so", calls(needs), site / file)
    older = library(site / file, defines("ncclCommInit")).stat().st_size
    return {
        "nvidia_nccl_cu12-2.21.5.dist-info/METADATA": "Name: nvidia-nccl-cu12\nVersion: 2.21.5\n",
        "nvidia_nccl_cu13-2.28.9.dist-info/METADATA": "Name: nvidia_nccl_cu13\nVersion: 2.28.9\n",
        "nvidia_nccl_cu12-2.21.5.dist-info/RECORD": f"{file},sha256=a,{older}\n",
        "nvidia_nccl_cu13-2.28.9.dist-info/RECORD": f"{file},sha256=b,{newer}\n",
    }


@pytest.mark.parametrize(
    ("needs", "problem"),
    [("ncclCommShrink", ("import_failed", "fail")), ("ncclCommInit", ("overwritten", "warn"))],
)
def test_packages_that_overwrite_each_other_are_both_named(doctor, site, needs, problem):
    report = doctor({**torch(), **nccl(site, needs)})
    assert problems(report) == [(f"framework.{problem[0]}", problem[1], None)]
    message = only(report, f"framework.{problem[0]}").message
    assert "nvidia-nccl-cu12==2.21.5 and nvidia-nccl-cu13==2.28.9" in message
    assert "the copy of nvidia-nccl-cu12" in message


@pytest.mark.parametrize("record", ["libnccl.so.2,sha256=a,big\n", "a,b=c,1,4,5\n"])
def test_a_damaged_record_of_a_package_that_may_clash_is_unchecked(doctor, site, record):
    files = {**nccl(site, "ncclCommInit"), "nvidia_nccl_cu12-2.21.5.dist-info/RECORD": record}
    report = doctor({**torch(), **files})
    assert (problems(report), "the files of nvidia-nccl-cu12==2.21.5" in report.unchecked) == (
        [],
        True,
    )


@pytest.mark.parametrize(
    ("version", "code", "found"),
    [
        ("__version__ = '0.26.0+cu130'", "", []),
        ("__version__ = '0.24.0+cu129'", "", ["fail"]),
        ("__version__ = '0.24.0'\ncuda = 12090", "", ["fail"]),
        ("__version__ = '0.26.0+cpu'", "", ["warn"]),
        ("", "raise RuntimeError('operator torchvision::nms does not exist')", ["fail"]),
    ],
)
def test_torchvision_must_be_built_for_this_torch(doctor, version, code, found):
    report = doctor({**torch(), "torchvision/version.py": version, "torchvision/__init__.py": code})
    assert problems(report) == [("framework.mismatch", verdict, None) for verdict in found]
    assert not found or "whl/cu130" in only(report, "framework.mismatch").fix


@pytest.mark.parametrize("keys", [{}, {"fail": {"cuInit": 100}}])
def test_onnx_runtimes_provider_lacks_a_library(doctor, site, tmp_path, keys):
    gone = library(tmp_path / "libcublasLt.so.11", defines("f"))
    library(site / "onnxruntime/capi/libonnxruntime_providers_cuda.so", calls("f"), gone)
    gone.unlink()
    found = only(doctor(onnx(), **keys), "framework.no_gpu")
    assert (found.verdict, found.evidence["missing"]) == ("fail", "libcublasLt.so.11")
    assert "onnxruntime-gpu" in found.fix


def test_onnx_runtime_that_finds_cuda_after_preload_dlls_works_and_says_so(doctor, site):
    wheel = library(site / "nvidia/cublas/lib/libcublasLt.so.11", defines("f"))
    provider = site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    library(provider, calls("f"), wheel, rpath=False)
    works = f"""
__version__ = "1.21.0"
import ctypes, types
preload_dlls = lambda: ctypes.CDLL({str(wheel)!r})
def InferenceSession(model, providers):
    ctypes.CDLL({str(provider)!r})
    result = [types.SimpleNamespace(sum=lambda: 21)]
    return types.SimpleNamespace(get_providers=lambda: providers, disable_fallback=int, run=lambda *_: result)
"""
    files = {**onnx(), "onnxruntime/__init__.py": works, "numpy.py": "ones = lambda *_: None"}
    report = doctor(files)
    [found] = (item for item in report.findings if item.id.startswith("framework"))
    assert (found.verdict, "onnxruntime.preload_dlls()" in found.message) == ("pass", True)


def test_the_cpu_package_of_onnx_runtime_beside_pytorch_is_no_warning(doctor):
    assert problems(doctor(onnx())) == [("framework.cpu_only", "warn", None)]
    assert problems(doctor({**onnx(), **torch()})) == []


def test_only_doctor_imports_and_only_in_a_child(machine, site):
    def run(site):
        import os
        import sys

        sys.path.append(site)  # as a notebook would
        gpuprobe.check(), gpuprobe.snapshot(), gpuprobe.doctor(imports=False)
        before = os.path.exists("imported")
        gpuprobe.doctor()
        return before, os.path.exists("imported"), "torch" in sys.modules

    write(site, torch("open('imported', 'w').close()"))
    assert machine(gpu()).run(run, str(site)) == (False, True, False)


def test_without_imports_the_answer_says_so(machine, site):
    write(site, torch("raise SystemExit"))
    host = machine(gpu())
    done = host.with_env(PYTHONPATH=f"{site}:{host.env['PYTHONPATH']}").cli(
        "doctor", "--no-imports"
    )
    assert "By its files, PyTorch 2.11.0" in done.stdout
    assert "It was not imported." in done.stdout
