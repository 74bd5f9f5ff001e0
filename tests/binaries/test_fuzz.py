"""Fuzzes the C parsers under ASan and UBSan. FUZZ_RUNS=5000000 makes it a longer hunt."""

import os
import subprocess

import pytest

import cuda_files
from cuda_files import ROOT, TINY, container, entry

TEAM = TINY.replace("sm_80", "sm_90").replace(" {", " .reqnctapercluster 2, 2, 1 {")
SANITIZE = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def write_seeds(folder, scratch):
    cubins = {
        arch: cuda_files.assemble(arch, text=text)[0]
        for arch, text in (("sm_80", TINY), ("sm_100a", TEAM))
    }
    fatbin = container(
        entry("sm_80", cubins["sm_80"]),
        entry("sm_100a", cubins["sm_100a"], compression="lz4"),
        entry("compute_80", TINY.encode(), compression="zstd"),
    )
    sections = {".nv_fatbin": fatbin, "__nv_relfatbin": fatbin, ".rodata": fatbin + cubins["sm_80"]}
    hosts = {
        name: cuda_files.host_file(scratch / name, sections).read_bytes() for name in ("k.o", "k.a")
    }
    folder.mkdir()
    for name, data in {**cubins, **hosts, "fatbin": fatbin}.items():
        (folder / name).write_bytes(data)


@pytest.mark.sweep
def test_the_parsers_survive_fuzzing(tmp_path):
    clang, fuzzer = cuda_files.program("clang"), tmp_path / "fuzzer"
    (tmp_path / "empty.c").write_text("int LLVMFuzzerTestOneInput(void) { return 0; }")
    if subprocess.run([clang, *SANITIZE, "empty.c"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs clang's libFuzzer and sanitizers")
    parsers = [
        ROOT / f"gpuprobe_c/model/{name}.c"
        for name in ("elf", "cubin", "fatbin", "embedded", "images")
    ]
    harness = ROOT / "tests/fuzz/binaries.c"
    cuda_files.run(
        clang,
        *SANITIZE,
        "-D_GNU_SOURCE",
        f"-I{ROOT / 'gpuprobe_c'}",
        harness,
        *parsers,
        "-o",
        fuzzer,
    )
    write_seeds(tmp_path / "corpus", tmp_path)
    runs = os.environ.get("FUZZ_RUNS", "50000")
    # The sanitizers of clang before 18 can crash at start-up where addresses are very random.
    fixed = (
        ["setarch", "-R"] if subprocess.run("setarch -R true", shell=True).returncode == 0 else []
    )
    report = cuda_files.run(*fixed, fuzzer, f"-runs={runs}", "-seed=1", "corpus", cwd=tmp_path)
    print(*report.splitlines()[-2:], sep="\n")
    assert f"Done {runs} runs" in report
