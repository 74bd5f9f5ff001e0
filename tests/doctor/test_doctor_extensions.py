"""doctor finds extensions, loads them with the real dynamic loader, and reads their GPU code.

A run of doctor takes a second, so each test installs many packages and runs it once.
"""

import json
import shutil

import pytest

from fakes.machine import Machine, generation, gpu
from fakes.packages import calls, defines, install, library, torch, with_site
from fakes.root import write
from gpuprobe._doctor.extensions.extension import Extension, Library
from gpuprobe._doctor.extensions.special_cases import with_special_cases

# c10::Error::Error(c10::SourceLocation, std::string) in the old C++ ABI, and a function that changed.
OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
CHANGED = "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib"
CRASH = "__attribute__((constructor)) void crash(void) { __builtin_trap(); }"
LOAD = "import ctypes; ctypes.CDLL(__path__[0] + '/{}')"
MODULE = "_C.abi3.so"


def run_doctor(folder, site, *gpus, env=None, imports=True, **keys):
    """The report, and its findings by the package's name."""
    (folder / "machine").mkdir()
    host = with_site(Machine(folder / "machine", *gpus, env=env, **keys), site)
    report = host.call("doctor", imports=imports, timeout=100)
    by_name = {}
    for item in report.findings:
        if item.id.startswith("extension") and "name" in item.evidence:
            by_name.setdefault(item.evidence["name"], []).append(item)
    return report, by_name


def absent(folder, name):
    """A library to link to, which is not on the loader's path. Its name exists on no real machine."""
    return library(folder / "absent" / name, defines("f"))


def install_broken(site, libtorch, gone):
    def for_torch(name, code, *needs, **keys):
        built = library(
            site / name / MODULE, code, libtorch, *needs, rpath=False, targets=["sm_90"]
        )
        install(site, name, built, **keys)

    for_torch("pinned", calls(CHANGED), requires=["torch==2.7.0"])
    wheel = json.dumps({"url": "file:///old_abi-1.0%2Bcu12torch2.4cxx11abiFALSE-cp311.whl"})
    for_torch("old_abi", calls(OLD_ABI), files={"direct_url.json": wheel})
    for_torch("other_cuda", calls("f"), gone["libcudart.so.99"])
    crashing = library(site / "crashing" / MODULE, CRASH, libtorch)
    install(site, "crashing", crashing, init=LOAD.format(MODULE))
    alone = library(site / "alone/libalone.so", calls("f"), gone["libcublas.so.99"], rpath=False)
    install(site, "alone", alone, init=LOAD.format(alone.name))
    video = library(
        site / "video/libvideo.so", calls("f"), libtorch, gone["libav.so.99"], rpath=False
    )
    install(
        site,
        "video",
        video,
        library(site / "video" / MODULE, "", libtorch),
        init=LOAD.format(video.name),
    )
    parts = [
        library(site / f"partly/_{name}.abi3.so", code, libtorch)
        for name, code in (("a", ""), ("b", ""), ("c", calls(CHANGED)))
    ]
    install(site, "partly", *parts, requires=["torch"])
    opens = "import ctypes; ctypes.CDLL('libcudnn_graph.so.99')"
    beside = (library(site / f"newer/_{name}.abi3.so", "", libtorch) for name in ("a", "b"))
    newer = library(site / "newer" / MODULE, calls("cuNotInventedYet"), libtorch)
    install(site, "newer", newer, *beside, requires=["torch"])
    nccl = library(site / "nvidia/nccl/lib/libnccl.so.99", "")
    engine = library(site / "engine/libengine.so", "", nccl, rpath=False, targets=["sm_90"])
    install(site, "engine", engine, init=LOAD.format(engine.name))
    for_torch("opening", "", init=opens)
    for_torch("dependent", "", init="import nothing_of_the_kind")
    own = library(site / "misplaced/libown.so", "", targets=["sm_90"])
    module = library(site / "misplaced" / MODULE, "", own, rpath=False)
    install(site, "misplaced", own, module, init=LOAD.format(MODULE))
    install(site, "nvidia-cudnn-cu13", site / "nvidia/libcudnn.so.9", files={"INSTALLER": "pip"})
    editable = site.parent / "source/editable"
    library(editable / MODULE, calls(CHANGED), libtorch)
    write(editable, {"__init__.py": ""})
    origin = json.dumps({"url": editable.parent.as_uri(), "dir_info": {"editable": True}})
    install(site, "editable", init=None, files={"direct_url.json": origin})


def install_special(site, libtorch):
    builds = [
        library(site / f"bitsandbytes/libbitsandbytes_cuda{n}.so", "", targets=["sm_90"])
        for n in (126, 128)
    ]
    install(site, "bitsandbytes", *builds, version="0.46.0", requires=["torch>=2"])
    opener = 'const char *name = "libcublas.so.99";'
    core = library(site / "ctranslate2.libs/libctranslate2.so.4", opener, targets=["sm_90"])
    install(site, "ctranslate2", core, library(site / "ctranslate2/_ext.abi3.so", "", core))
    install(site, "llama_cpp_python", library(site / "llama_cpp/lib/libllama.so", ""), init=None)
    refusal = 'const char *error = "Not compiled with GPU support";'
    install(site, "detector", library(site / "detector" / MODULE, refusal, libtorch))


def install_healthy(site, libtorch, gone):
    def lacking(path, name, *needs):
        return library(site / path, calls("f"), gone[name], *needs, rpath=False)

    def working(path, *needs):
        return library(site / path, "", *needs, rpath=False, targets=["sm_90"])

    install(
        site,
        "fitting",
        working(f"fitting/{MODULE}", libtorch),
        site / "fitting/_C.so.2",
        site / "fitting/_C.so.3",
        files={"INSTALLER": "conda"},
    )
    slim = working(f"slim/cu13/{MODULE}")
    install(site, "slim", slim, site / f"slim/cu12/{MODULE}", files={"INSTALLER": "pip"})
    install(
        site,
        "choosing",
        lacking(f"choosing/cu11/{MODULE}", "libcudart.so.99"),
        working(f"choosing/cu13/{MODULE}"),
    )
    install(
        site,
        "featured",
        working(f"featured/{MODULE}", libtorch),
        lacking("featured/libvideo.so", "libav.so.99", libtorch),
    )
    install(
        site,
        "pluggable",
        library(site / "pluggable" / MODULE, ""),
        lacking("pluggable/libcuda_plugin.so", "libcudart.so.99"),
    )
    install(
        site,
        "geometry",
        working(f"geometry/{MODULE}"),
        library(site / "geometry/torch_ops.so", calls(CHANGED), libtorch),
    )
    preload = f"import ctypes; ctypes.CDLL({str(gone['libcudart.so.99'])!r})"
    install(site, "preloading", lacking(f"preloading/{MODULE}", "libcudart.so.99"), init=preload)
    on_request = lacking("libframes/libframes.so", "libcudart.so.99")
    install(site, "libframes", on_request, init=f"def load_library(): {preload}")
    first = working("ordered/libcore.so")
    install(site, "ordered", first, library(site / "ordered/libops.so", "", first, rpath=False))
    write(site, {"twofold_extra/__init__.py": "import nothing_of_the_kind"})
    install(
        site,
        "twofold",
        working(f"twofold/{MODULE}"),
        library(site / "twofold_extra" / MODULE, calls("f")),
    )
    install(site, "plain", library(site / "plain" / MODULE, ""), init="open('imported', 'w')")


def install_unknown(site, libtorch):
    install(site, "hosted", library(site / "hosted/libprovider.so", CRASH, targets=["sm_90"]))
    needs_gpu = "import os; assert os.environ['CUDA_VISIBLE_DEVICES'], 'no GPU'"
    install(site, "eager", library(site / "eager" / MODULE, "", libtorch), init=needs_gpu)
    cut = library(site / "cut" / MODULE, "", libtorch)
    cut.write_bytes(cut.read_bytes()[:5000])
    install(site, "cut", cut)
    install(
        site,
        "nvidia-cufft",
        library(site / "nvidia/lib/libcufft.so.99", "", targets=["sm_75"]),
        init=None,
    )


@pytest.fixture
def examined(tmp_path):
    folder = tmp_path
    site = folder / "site"
    write(site, torch())
    libtorch = library(site / "torch/lib/libtorch.so", "")
    gone = {
        name: absent(folder, name) for name in ("libcudart.so.99", "libcublas.so.99", "libav.so.99")
    }
    install_broken(site, libtorch, gone)
    install_special(site, libtorch)
    install_healthy(site, libtorch, gone)
    install_unknown(site, libtorch)
    # An older, broken release of "fitting" that comes later on the path is never imported.
    later = folder / "source"
    install(
        later,
        "fitting",
        library(later / "fitting" / MODULE, calls(CHANGED), libtorch),
        version="0.1",
    )
    return folder, *run_doctor(folder, f"{site}:{later}", gpu())


EXPECTED = {
    "pinned": ("load_failed", "fail", "built for PyTorch 2.7.0: it needs c10::cuda::c10_cuda_check", "pinned torch==2.11.0`"),
    "old_abi": ("load_failed", "fail", "PyTorch 2.4 with another C++ ABI (_GLIBCXX_USE_CXX11_ABI=0)", "its source folder"),
    "other_cuda": ("load_failed", "fail", "CUDA 99 and needs libcudart.so.99, but PyTorch 2.11.0 is built for CUDA 13.0", "--no-binary other_cuda"),
    "crashing": ("load_failed", "fail", "crashes while _C.abi3.so loads (", "install"),
    "alone": ("load_failed", "fail", "needs libcublas.so.99, which the loader does not find", "install nvidia-cublas`"),
    "video": ("load_failed", "fail", "does not find libav.so.99", "Install libav.so.99"),
    "partly": ("load_failed", "warn", "cannot load _c.abi3.so. It is built for another PyTorch", "for PyTorch 2.11.0 and CUDA 13.0"),
    "newer": ("load_failed", "fail", "needs cuNotInventedYet, which this driver lacks", "Update the driver"),
    "engine": ("load_failed", "warn", "imports PyTorch first", "nvidia/nccl/lib on LD_LIBRARY_PATH"),
    "opening": ("load_failed", "fail", "does not import. It needs libcudnn_graph.so.99", "Install libcudnn_graph"),
    "dependent": ("load_failed", "warn", "No module named 'nothing_of_the_kind'", "import dependent"),
    "misplaced": ("load_failed", "fail", "does not find libown.so, though it is installed as", "misplaced on LD_LIBRARY_PATH"),
    "nvidia-cudnn-cu13": ("incomplete", "warn", "has lost 1 file", "--no-deps nvidia-cudnn-cu13==1.0`"),
    "editable": ("load_failed", "fail", "built for another PyTorch", "--no-build-isolation .`"),
    "bitsandbytes": ("load_failed", "fail", "will look for libbitsandbytes_cuda130.so", "--upgrade bitsandbytes"),
    "ctranslate2": ("load_failed", "warn", "first uses a GPU. It is built for CUDA 99 and needs libcublas.so.99", "nvidia-cublas"),
    "llama_cpp_python": ("cpu_only", "warn", "a build without CUDA", "`CMAKE_ARGS=-DGGML_CUDA=on "),
    "detector": ("cpu_only", "warn", "a build without CUDA", "`FORCE_CUDA=1 "),
}  # fmt: skip
HEALTHY = ("fitting", "choosing", "featured", "pluggable", "geometry", "preloading", "libframes", "ordered", "slim", "twofold")  # fmt: skip


@pytest.mark.sweep
def test_each_broken_extension_is_explained_and_no_healthy_one_raises_an_alarm(examined):
    folder, report, by_name = examined
    print(report)
    for name, (cause, verdict, words, fix) in EXPECTED.items():
        [found] = by_name[name]
        assert (name, found.id, found.verdict) == (name, f"extension.{cause}", verdict)
        assert words in found.message
        assert fix in found.fix
    assert {name: [item.verdict for item in by_name[name]] for name in HEALTHY} == {
        name: ["pass"] for name in HEALTHY
    }
    assert [by_name[name][0].verdict for name in ("hosted", "eager")] == ["skip", "skip"]
    assert set(by_name) == {*EXPECTED, *HEALTHY, "hosted", "eager"}
    assert (
        by_name["fitting"][0].message == "fitting 1.0 loads after PyTorch and has code for sm_90."
    )
    assert "does without libvideo.so" in by_name["featured"][0].message
    assert not (folder / "machine/imported").exists()  # a package without GPU code is not imported
    not_examined = {
        "whether hosted loads",
        "whether eager imports",
        "the files of cut",
        "the GPU code of NVIDIA's libraries",
    }
    assert not_examined <= set(report.unchecked)


def test_with_no_gpu_and_no_driver_extensions_are_still_loaded(tmp_path):
    site = tmp_path / "site"
    write(site, torch())
    libtorch = library(site / "torch/lib/libtorch.so", "")
    driver = absent(tmp_path, "libnvidia-absent.so.1")
    cudart = absent(tmp_path, "libcudart.so.99")
    packages = {
        "fitting": ("",),
        "only_driver": (calls("f"), driver),
        "other_torch": (calls(CHANGED), driver),
        "other_cuda": (calls("f"), driver, cudart),
    }
    for name, (code, *needs) in packages.items():
        built = library(
            site / name / MODULE, code, *needs, libtorch, rpath=False, targets=["sm_90"]
        )
        install(site, name, built)
    report, by_name = run_doctor(tmp_path, site, no_driver=1, nvml=False)
    assert {name: [item.verdict for item in items] for name, items in by_name.items()} == {
        "fitting": ["pass"],
        "only_driver": ["skip"],
        "other_torch": ["fail"],
        "other_cuda": ["fail"],
    }
    assert by_name["other_torch"][0].evidence["symbol"] == CHANGED
    assert by_name["other_cuda"][0].evidence["missing"] == cudart.name
    assert {"whether only_driver loads", "the GPU code of the extensions"} <= set(report.unchecked)


@pytest.mark.parametrize(
    ("files", "verdict", "words"),
    [
        ({}, "fail", "needs PyTorch, which is not installed"),
        (torch("1 / 0"), "skip", "PyTorch did not import"),
    ],
)
def test_an_extension_whose_framework_is_absent_or_broken(tmp_path, files, verdict, words):
    site = tmp_path / "site"
    write(site, files)
    built = library(site / "orphan" / MODULE, "", absent(tmp_path, "libtorch.so"), rpath=False)
    install(site, "orphan", built)
    [found] = run_doctor(tmp_path, site, gpu())[1]["orphan"]
    assert (found.verdict, words in found.message) == (verdict, True)


def test_each_kind_of_gpu_must_have_code_unless_the_library_is_for_others(tmp_path):
    """`attention` has the targets of xformers 0.0.30, which works on an A100 and not on an RTX 5090."""
    site = tmp_path / "site"
    libtorch = absent(tmp_path, "libtorch.so")
    packages = {
        "attention": {"_C.so": ["sm_80", "compute_80"], "_C_hopper.so": ["sm_90a"]},
        "modern": {"_C.so": ["sm_80", "sm_120"], "_C_hopper.so": ["sm_90a"]},
        "stale": {"_C.so": ["sm_80", "sm_120"], "_C_old.so": ["sm_80"]},
        "numbered": {"_sm80.so": ["sm_80"], "_sm120.so": ["sm_120"]},
        "ampere": {"_C.so": ["sm_80"]},
        "turing": {"_C.so": ["sm_75"]},
    }
    for name, files in packages.items():
        install(
            site,
            name,
            *(library(site / name / f, "", libtorch, targets=t) for f, t in files.items()),
        )
    install(site, "trees", library(site / "trees/libtrees.so", "", targets=["sm_75"]))
    shutil.rmtree(libtorch.parent)  # nothing could be loaded, and nothing is
    gpus = (gpu(attributes=generation(*capability)) for capability in ((8, 0), (8, 0), (12, 0)))
    by_name = run_doctor(tmp_path, site, *gpus, imports=False)[1]
    assert {name: [(f.verdict, f.device) for f in items] for name, items in by_name.items()} == {
        "attention": [("warn", 2)],
        "modern": [("pass", None)],
        "stale": [("warn", 2)],
        "numbered": [("pass", None)],
        "ampere": [("warn", 2)],
        "turing": [("fail", 0), ("fail", 2)],
        "trees": [("warn", 0), ("warn", 2)],
    }
    assert "sm_120) in _C_hopper.so: it has sm_90a" in by_name["attention"][0].message
    assert "TORCH_CUDA_ARCH_LIST=12.0 " in by_name["ampere"][0].fix
    assert by_name["modern"][0].message.endswith("has code for sm_80, sm_120. It was not loaded.")


@pytest.mark.parametrize(
    ("version", "cuda", "override", "chosen"),
    [
        ("0.46.0", "12.8", None, "128"),
        ("0.46.0", "12.9", None, None),
        ("0.46.0", "12.9", "126", "126"),
        ("0.50.0", "12.9", None, "128"),
        ("0.50.0", "12.1", None, "126"),
        ("0.50.0", "13.0", None, None),
        ("0.50.0", "12.8", "124", None),
    ],
)
def test_bitsandbytes_choice_of_library(monkeypatch, version, cuda, override, chosen):
    monkeypatch.setenv("BNB_CUDA_VERSION", override or "")
    builds = [Library(f"/libbitsandbytes_cuda{n}.so", [], True, []) for n in (118, 126, 128)]
    found = with_special_cases(Extension("bitsandbytes", version, builds), builds, cuda)
    assert [item.name for item in found.libraries] == [f"libbitsandbytes_cuda{chosen}.so"] * bool(
        chosen
    )
    assert bool(found.absent_choice) == (chosen is None)
