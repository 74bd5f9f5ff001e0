"""The four answers of Targets.verdict, for single libraries and for wheels."""

import json
import zipfile

import pytest

from cuda_files import (
    PTX_HEADER,
    assemble,
    container,
    cubin,
    entry,
    fatbin,
    from_toolkit,
    host_file,
    kernels_for,
    listing,
    nvcc,
    zipped,
)
from gpuprobe import binary_targets


def answer(source, device, **keywords):
    return binary_targets(source).verdict(device, **keywords).verdict


def without_kernels(arch):
    return container(entry(arch, assemble(arch, text=PTX_HEADER.replace("sm_80", "sm_75"))[0]))


@pytest.fixture
def package(tmp_path):
    """A folder with a library for sm_90 alone, one for sm_80 too, and one of host code."""
    (folder := tmp_path / "pkg").mkdir()
    for name, code in (
        ("new", listing("sm_90")),
        ("both", listing("sm_80", "sm_90")),
        ("host", None),
    ):
        built = host_file(tmp_path / f"lib{name}.so", {".nv_fatbin": code} if code else {})
        built.rename(folder / built.name)
    (folder / "__init__.py").write_text("")
    with zipfile.ZipFile(tmp_path / "pkg.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for path in folder.iterdir():
            wheel.write(path, f"pkg/{path.name}")
    return folder


def test_a_cubin_without_a_kernel_counts_for_nothing():
    linked = without_kernels("sm_75") + fatbin("sm_90")
    assert binary_targets(linked).cubin == ("sm_90",)
    assert (answer(linked, "T4"), answer(linked, "H100")) == ("fail", "pass")
    assert answer(without_kernels("sm_75"), "T4") == "skip"
    assert answer(container(entry("compute_80", PTX_HEADER.encode())), "H100") == "skip"


@pytest.mark.parametrize(
    "hidden", [lambda: fatbin("sm_90", compression="lz4"), lambda: cubin("sm_90")]
)
def test_code_among_plain_data_is_found(tmp_path, hidden):
    look_alikes = b"\x50\xed\x55\xba\x01\x00\x10\x00" + b"\xff" * 8 + b"\x7fELF\x02\x01\x01\x33"
    sections = {".nv_fatbin": without_kernels("sm_75"), ".rodata": look_alikes + hidden()}
    library = host_file(tmp_path / "lib.so", sections)
    assert (answer(library, "H100"), answer(library, "T4")) == ("pass", "fail")


def test_cufft_runs_on_an_h100():
    assert answer(from_toolkit("lib64/libcufft.so*"), "H100") == "pass"


def test_a_desktop_cubin_on_a_jetson_is_not_promised():
    assert answer(listing("sm_80"), "sm_87") == "warn"
    assert answer(listing("sm_80", "compute_80"), "sm_87") == "pass"
    assert answer(listing("sm_87"), "sm_87") == "pass"


def test_code_that_cannot_be_read_is_no_yes():
    assert answer(container(entry("sm_90", b"junk", compression="zstd", size=99)), "H100") == "warn"
    assert answer(listing("lto_90"), "H100") == "warn"


def test_zstd_needs_a_driver_that_unpacks_it():
    packed = listing("sm_80", compression="zstd")
    assert [answer(packed, "A100", cuda_driver=v) for v in ("12.0", "12.4")] == ["fail", "pass"]
    assert answer(listing("sm_80", compression="lz4"), "A100", cuda_driver="12.0") == "pass"


def test_a_cubin_needs_a_driver_of_its_toolkits_generation(tmp_path):
    assert [answer(cubin("sm_80"), "A100", cuda_driver=v) for v in ("11.8", "12.0")] == [
        "fail",
        "pass",
    ]
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    nvcc("-cubin", "-arch=sm_80", "k.cu", cwd=tmp_path)
    if "release 13" in nvcc("--version"):
        assert answer(tmp_path / "k.cubin", "A100", cuda_driver="12.9") == "fail"


def test_a_library_that_serves_a_gpu_only_in_part():
    general, newer = listing("sm_75", "sm_90"), listing("sm_90")
    assert answer(general + newer, "T4") == "warn"
    assert answer(general + newer, "H100") == "pass"
    tuned_for_each = binary_targets(general + newer * 3 + listing("sm_75")).verdict("T4")
    assert (tuned_for_each.verdict, "only for sm_90" in tuned_for_each.message) == ("pass", True)


@pytest.mark.parametrize(
    ("source_files", "device", "verdict", "count"),
    [
        # One large source file lacks the GPU, and two small ones have it.
        ([("sm_80", 20), ("sm_80 sm_90", 1), ("sm_80 sm_90", 1)], "H100", "warn", "2 of its 22"),
        ([("sm_80", 20), ("sm_80 sm_90", 1), ("sm_90", 2)], "H100", "warn", "3 of its 23"),
        ([("sm_80", 1), ("sm_80", 1), ("sm_80 sm_90", 20)], "H100", "pass", "2 of its 22"),
        # A third may need a newer GPU, but is not left behind on purpose.
        ([("sm_80", 1), ("sm_80 sm_90", 2)], "H100", "warn", "2 of its 3"),
        ([("sm_90", 1), ("sm_80 sm_90", 2)], "A100", "pass", "1 of its 3"),
        # As xgboost 1.6.2, where only a vendored library is built for old GPUs.
        ([("sm_80", 20), ("sm_75 sm_80", 2)], "T4", "warn", "2 of its 22"),
        ([("sm_80", 6), ("sm_75", 2)], "T4", "warn", "2 of its 8"),
        # As cuBLASLt, which has kernels of their own for each generation.
        ([("sm_80", 6), ("sm_90", 6), ("sm_80 sm_90", 2)], "H100", "pass", "6 of its 14"),
        ([("sm_75", 2), ("sm_80", 20), ("sm_75 sm_80", 6)], "T4", "pass", "20 of its 28"),
        ([("sm_90a", 20), ("sm_80 sm_90", 6)], "A100", "pass", "20 of its 26"),
        ([("sm_90a", 20), ("sm_80 sm_90", 1)], "A100", "warn", "1 of its 21"),
    ],
)
def test_a_library_is_judged_by_its_kernels(source_files, device, verdict, count):
    files = (kernels_for(*file, name="abc"[n]) for n, file in enumerate(source_files))
    judged = binary_targets(b"".join(files)).verdict(device)
    assert (judged.verdict, f"{count} kernels" in judged.message) == (verdict, True), judged.message


def test_kernels_that_are_named_after_a_gpu_are_specialised():
    """As in libcudnn_cnn.so.9, where two thirds of the kernels are for Volta and Turing."""
    common = kernels_for("sm_75 sm_90", 6)
    names = ("Volta_gemm", "revolta_gemm")
    assert [answer(common + kernels_for("sm_75", 20, name), "H100") for name in names] == [
        "pass",
        "warn",
    ]


def test_a_folder_with_a_cubin_for_each_gpu(tmp_path):
    for arch in ("sm_80", "sm_86", "sm_89", "sm_90"):
        (tmp_path / f"{arch}.fatbin").write_bytes(listing(arch))
    assert [answer(tmp_path, device) for device in ("A100", "sm_89", "H100")] == ["pass"] * 3


def test_ptx_that_is_too_new_for_the_driver_is_lacking():
    library = listing("sm_80", "sm_90") + container(
        entry("compute_80", b".entry a .entry b .entry c", version=(9, 0))
    )
    assert [answer(library, "H100", cuda_driver=v) for v in ("12.4", "13.0")] == ["warn", "pass"]


def test_a_sample_misses_neither_a_huge_source_file_nor_many_tiny_ones():
    def source_file(targets, names, size):
        text = "".join(f".entry {name}\n" for name in names).encode().ljust(size)
        return container(*(entry(target, text) for target in targets))

    tiny = b"".join(source_file(["compute_90"], [f"t{n}"], 20_000) for n in range(300))
    huge = source_file(["compute_90"], [f"h{n}" for n in range(500)], 2 << 20)
    library = tiny + huge + source_file(["compute_80"], ["only"], 100)
    assert "about 1 of its 800 kernels" in binary_targets(library).verdict("A100").message


@pytest.mark.parametrize(
    ("libraries", "device", "verdict"),
    [
        (["sm_80 sm_90a", "sm_90a"], "A100", "warn"),  # as xformers 0.0.30
        (["sm_80 sm_90a", "sm_90a compute_90"], "A100", "warn"),
        (["sm_80 sm_90a", "sm_90a"], "H100", "pass"),
        (["sm_80 sm_90a", "sm_90a"], "T4", "fail"),
        (["sm_90a", "sm_90a"], "A100", "fail"),
        (["sm_80", "sm_90"], "H100", "warn"),  # one library for each GPU
        (["sm_80", "sm_80 sm_90"], "H100", "fail"),
    ],
)
def test_a_library_that_a_package_keeps_for_other_gpus(host, libraries, device, verdict):
    members = {f"lib{n}.so": listing(*targets.split()) for n, targets in enumerate(libraries)}
    wheel = zipped(host.folder / "pkg.whl", members)
    assert answer(wheel, device) == verdict
    done = host.cli("inspect", "--targets", wheel, "--device", device)
    assert done.returncode == {"pass": 0, "fail": 4, "warn": 5}[verdict]


def test_the_ptx_of_a_device_link_serves_for_its_result(tmp_path):
    sections = {
        ".nv_fatbin": listing("sm_80"),
        "__nv_relfatbin": listing("sm_80", "compute_80") * 3,
    }
    targets = binary_targets(host_file(tmp_path / "lib.so", sections))
    for verdict in map(targets.verdict, ("A100", "H100")):
        assert (verdict.verdict, "only" in verdict.message) == ("pass", False)


@pytest.mark.parametrize("suffix", ["", ".whl"])
def test_a_package_names_the_libraries_that_lack_code(package, suffix):
    source = f"{package}{suffix}"
    assert answer(source, "H100") == "pass"
    verdict = binary_targets(source).verdict("A100")
    assert verdict.verdict == "fail"
    assert [name in verdict.message for name in ("libnew", "libboth", "libhost")] == [
        True,
        False,
        False,
    ]


def test_an_unreadable_library_makes_a_package_uncertain(package):
    (package / "libcut.so").write_bytes((package / "libnew.so").read_bytes()[:3000])
    assert (answer(package, "H100"), answer(package, "A100")) == ("warn", "fail")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "text"),
    [
        ("pkg/libnew.so pkg/libhost.so --device H100", 0, "nothing to run"),
        ("pkg.whl --device H100", 0, "pkg.whl/pkg/libnew.so"),
        ("pkg --device A100", 4, "cannot run 1 of 2: pkg/libnew.so"),
        ("pkg/libboth.so --device sm_87", 5, "cannot tell"),
        ("pkg/libboth.so --device H100,sm_87", 5, "yes: "),
        ("pkg/libboth.so absent.so --device sm_87", 5, "cannot tell"),
        ("pkg --device sm_87", 4, "cannot tell"),
        ("pkg/libboth.so absent.so --device H100", 2, "yes: "),
    ],
)
def test_the_command_exits_4_for_a_no_and_5_if_it_cannot_tell(
    host, package, arguments, exit_code, text
):
    done = host.cli("inspect", "--targets", *arguments.split(), cwd=package.parent)
    assert (done.returncode, text in done.stdout) == (exit_code, True), done.stdout


def test_the_json_says_null_where_it_cannot_tell(host, package):
    arguments = "inspect --targets pkg/libboth.so --device H100,sm_87 --json"
    done = host.cli(*arguments.split(), cwd=package.parent)
    document = json.loads(done.stdout)
    assert (done.returncode, document["ok"]) == (5, False)
    assert [device["runs"] for device in document["files"][0]["devices"]] == [True, None]


@pytest.mark.parametrize(
    ("source", "device"),
    [
        (lambda: listing("sm_80"), "sm_87"),
        (lambda: listing("lto_90"), "sm_90"),
        (lambda: container(entry("sm_90", b"junk", compression="zstd", size=99)), "sm_90"),
        (lambda: listing("sm_75", "sm_90") + listing("sm_90"), "sm_75"),
    ],
)
def test_cannot_tell_is_not_a_yes(source, device):
    targets = binary_targets(source())
    verdict = targets.verdict(device)
    assert (verdict.verdict, verdict.evidence["runs"]) == ("warn", None)
    assert verdict.unchecked == f"whether the code runs on {device}"
    assert targets.runs_on(device) is False


def test_a_plain_answer_leaves_nothing_unchecked():
    verdicts = map(binary_targets(listing("sm_80")).verdict, ("A100", "H100"))
    assert [(v.evidence["runs"], v.unchecked) for v in verdicts] == [(True, None), (False, None)]


def test_code_among_plain_data_that_cannot_be_read_is_not_dropped(tmp_path):
    damaged = container(entry("compute_90"), entry("compute_5"))
    too_new = bytearray(cubin("sm_90"))
    too_new[8] = 9  # ELF's ABI version
    for data in (damaged, bytes(too_new)):
        judged = binary_targets(host_file(tmp_path / "lib.so", {".rodata": data})).verdict("H100")
        assert (judged.verdict, "damaged or too new" in judged.message) == ("warn", True)


def test_lto_ir_beside_code_that_runs_is_named_as_unchecked():
    other = container(entry("lto_90", b"lto"))
    judged = binary_targets(listing("sm_90") + other).verdict("H100")
    assert (judged.verdict, judged.unchecked, judged.required) == ("pass", "the LTO IR", False)
