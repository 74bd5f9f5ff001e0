"""read_kernels on compiler output, as tools print it and as people save it."""

import re
import textwrap
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cuda_files
from cuda_files import TILE
from gpuprobe import FormatError, read_kernels

NVLINK = """\
nvlink info    : 0 bytes gmem (target: sm_80)
nvlink info    : Function properties for 'tile': (target: sm_80)
nvlink info    : used 94 registers, used 1 barriers, 168 stack, 4000 bytes smem, 364 bytes cmem[0], 0 bytes lmem (target: sm_80)
nvlink info    : Function properties for 'tile': (target: sm_90)
nvlink info    : used 92 registers, used 1 barriers, 168 stack, 5024 bytes smem, 540 bytes cmem[0], 0 bytes lmem (target: sm_90)
nvlink info    : Function properties for 'tile': (target: sm_100)
nvlink info    : used 90 registers, used 1 barriers, 168 stack, 4000 bytes smem, 0 bytes lmem (target: sm_100)
"""
ENTRY = "ptxas info    : Compiling entry function '{}' for 'sm_90'\n"


def read(text):
    return read_kernels(text if isinstance(text, bytes) else text.encode())


def figures(text):
    return [(k.name, k.arch, k.registers, k.static_shared_memory) for k in read(text)]


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    path = tmp_path_factory.mktemp("dump") / "k.fatbin"
    path.write_bytes(cuda_files.fatbin("sm_80", "sm_90a", "sm_100"))
    return cuda_files.cuobjdump("-res-usage", path)


@pytest.fixture(params=["ptxas", "nvlink", "cuobjdump"])
def clean(request):
    if request.param == "cuobjdump":
        return request.getfixturevalue("dump")
    return NVLINK if request.param == "nvlink" else cuda_files.log("sm_80", "sm_90a", "sm_100")


def test_ptxas_output_agrees_with_the_cubins():
    archs = ("sm_80", "sm_90a", "sm_100")
    logged, built = read(cuda_files.log(*archs)), read(cuda_files.fatbin(*archs))
    assert cuda_files.as_dumped(logged) == cuda_files.as_dumped(built)
    assert {(k.name, k.barriers) for k in logged} == {(k.name, k.barriers) for k in built}
    assert {k.name for k in logged if k.spill_stores and k.spill_loads} == {"spills"}
    assert {k.max_block_size for k in logged} == {None}


def test_cuobjdump_output_agrees_with_the_cubins(dump):
    built = read(cuda_files.fatbin("sm_80", "sm_90a", "sm_100"))
    assert cuda_files.as_dumped(read(dump)) == cuda_files.as_dumped(built)


def test_cuobjdump_lists_device_functions_which_are_left_out(tmp_path):
    path = tmp_path / "k.fatbin"
    path.write_bytes(
        cuda_files.container(cuda_files.entry("sm_80", cuda_files.cubin("sm_80", "-c")))
    )
    text = cuda_files.cuobjdump("-res-usage", path)
    assert "Function _Z4pick" in text
    assert {k.name for k in read(text)} == {k.name for k in read(cuda_files.cubin("sm_80"))}


def dump_of_shared_arrays(path, archs, sizes, *flags, **packing):
    text = cuda_files.PTX_HEADER + "".join(
        f".visible .entry k{n}() {{ .shared .b8 s{n}[{n}]; st.volatile.shared.u8 [s{n}], 0; ret; }}"
        for n in sizes
    )
    cubins = {arch: cuda_files.assemble(arch, *flags, text=text)[0] for arch in archs}
    entries = (cuda_files.entry(arch, data, **packing) for arch, data in cubins.items())
    path.write_bytes(cuda_files.container(*entries))
    return cuda_files.cuobjdump("-res-usage", path)


@pytest.mark.parametrize("flags", [(), ("-c",)], ids=["linked", "relocatable"])
def test_cuobjdump_of_compressed_code_which_may_be_relocatable(tmp_path, flags):
    def shared(archs, sizes):
        text = dump_of_shared_arrays(tmp_path / "k.fatbin", archs, sizes, *flags, compression="lz4")
        return {kernel.static_shared_memory for kernel in read(text)}

    assert shared(["sm_80", "sm_90"], [4000]) == {4000}
    with pytest.warns(UserWarning, match="whether this code is relocatable"):
        assert min(shared(["sm_90"], [4000])) >= 4000
    if flags:
        assert shared(["sm_90"], [400, 4000]) == {400, 4000}


def test_cuobjdump_of_an_ordinary_object_for_one_architecture(tmp_path):
    (kernel,) = read(dump_of_shared_arrays(tmp_path / "k.fatbin", ["sm_90"], [4000]))
    assert kernel.static_shared_memory == 4000


def test_nvlink_counts_the_reserve_on_sm_90_alone():
    assert figures(NVLINK) == [
        ("tile", "sm_80", 94, 4000),
        ("tile", "sm_90", 92, 4000),
        ("tile", "sm_100", 90, 4000),
    ]


def test_the_link_replaces_the_compilers_figures_and_takes_its_architecture():
    text = ENTRY.format("tile") + (
        "ptxas info    : Function properties for tile\n"
        "    8 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads\n"
        "ptxas info    : Used 24 registers, used 1 barriers\n"
        "nvlink info    : Function properties for 'tile':\n"
        "nvlink info    : used 94 registers, used 4 barriers, 168 stack, 5024 bytes smem\n"
    )
    (kernel,) = read(text)
    assert figures(text) == [("tile", "sm_90", 94, 4000)]
    assert (kernel.barriers, kernel.stack, kernel.spill_stores, kernel.spill_loads) == (
        4,
        168,
        4,
        12,
    )


def test_output_without_an_architecture_warns_where_the_reserve_is_in_doubt(tmp_path):
    (path := tmp_path / "k.cubin").write_bytes(cuda_files.cubin("sm_90"))
    with pytest.warns(UserWarning, match="names no architecture"):
        kernels = read(cuda_files.cuobjdump("-res-usage", path))
    assert {(k.arch, k.static_shared_memory) for k in kernels if k.mangled_name == TILE} == {
        (None, 5024)
    }


def test_a_bare_cubin_does_not_take_the_architecture_of_the_dump_before_it(dump):
    bare = "Resource usage:\n Function k:\n REG:9 SHARED:0 CONSTANT[0]:9 TEXTURE:0 SAMPLER:0\n"
    for between in ("", "Fatbin ptx code:\narch = sm_75\n"):
        assert figures(dump + between + bare)[-1] == ("k", None, 9, 0)


@pytest.mark.parametrize(
    ("summary", "shared", "barriers"),
    [
        ("Used 9 registers, 2084+16 bytes smem, 12 bytes cmem[1]", 2084, None),
        ("Used 9 registers, 352 bytes cmem[0], 64 bytes smem, 2 textures", 64, None),
        ("Used 9 registers, used 2 barriers, 7 widgets, 64 bytes smem, 3 bytes tmem", 64, 2),
        ("Used 9 registers, used 2 barriers, 40,960 bytes smem", 40960, 2),
        ("Used 9 registers", 0, None),
    ],
)
def test_old_and_unknown_fields(summary, shared, barriers):
    (kernel,) = read(ENTRY.format("k") + f"ptxas : info : {summary}")
    assert (kernel.registers, kernel.static_shared_memory, kernel.barriers) == (9, shared, barriers)
    assert kernel.spill_stores is None


def test_a_device_function_between_kernels_keeps_its_own_spills():
    def frame(name, n):
        return (
            f"ptxas info : Function properties for {name}\n"
            f"  {n} bytes stack frame, {n} bytes spill stores, {n} bytes spill loads\n"
        )

    used = "ptxas info : Used 9 registers\n"
    text = ENTRY.format("a") + frame("a", 0) + used + frame("helper", 88) + ENTRY.format("b") + used
    with pytest.warns(UserWarning, match="the function helper spills"):
        assert [(k.stack, k.spill_stores) for k in read(text)] == [(0, 0), (None, None)]


def each_line(template):
    return lambda text: "".join(
        template.format(line, n) for n, line in enumerate(text.splitlines())
    )


def wrapped(width, **options):
    return lambda text: "\n".join(
        textwrap.fill(line, width, **options) for line in text.splitlines()
    )


def cut_at_column(width):
    return lambda text: re.sub(f"(.{{{width}}})(?=.)", "\\1\n", text)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\r\r\n\n"),
    "no last newline": str.rstrip,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "utf-16 big-endian": lambda text: text.encode("utf-16-be"),
    "utf-16 appended": lambda text: b"Build started\r\n" * 30 + text.encode("utf-16"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: ("f\xfcr\n" + text).encode("cp1252"),
    "curly quotes and a stray byte": lambda text: b"\xfc\n" + text.replace("'", "\u2019").encode(),
    "curly quotes": lambda text: re.sub("'(.*?)'", "\u2018\\1\u2019", text),
    "double quotes": lambda text: text.replace("'", '"'),
    "one space": lambda text: re.sub(" +", " ", text),
    "tabs": lambda text: re.sub(" +", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "tight commas": lambda text: text.replace(", ", ","),
    "loose commas": lambda text: text.replace(",", " , "),
    "colour": lambda text: re.sub(r"\b(\d+|ptxas|info)\b", "\x1b[1;32m\\1\x1b[0m\x1b[K", text),
    "msbuild": each_line("12>  {}\n"),
    "docker": each_line("#8 4.{1:03} {0}\n"),
    "timestamps": each_line("2025-03-01T10:00:{1:02}.1234567Z {0}\n"),
    "quoted mail": each_line("> > {}  \n"),
    "grep -n": each_line("build.log:{1}:{0}\n"),
    "build log": each_line("{}\n[ 50%] Building CUDA object k{}.cu.o\n"),
    "diagnostics": each_line("{}\nk.cu: In function 'void f()':\nptxas warning : 3 bytes unused\n"),
    "markdown": lambda text: f"My kernel uses too many registers:\n```\n{text}```\nWhy?",
    "twice": lambda text: text * 2,
    "wrapped at words": wrapped(72),
    **{f"wrapped at column {width}": cut_at_column(width) for width in (50, 60, 70, 80, 100, 120)},
}


@pytest.mark.parametrize("form", SAVED)
def test_output_as_people_save_it_gives_the_clean_result(clean, form):
    assert read(SAVED[form](clean)) == read(clean)


@pytest.mark.parametrize(("plain", "fancy"), [("'", "\u2019"), (" ", "\xa0")])
def test_output_whose_punctuation_is_not_utf_8_is_refused(plain, fancy):
    with pytest.raises(FormatError):
        read(cuda_files.log("sm_80").replace(plain, fancy).encode("cp1252"))


def test_demangled_output(clean):
    text = cuda_files.run(cuda_files.program("c++filt"), input=clean)
    assert figures(text) == figures(clean)
    assert all(k.mangled_name is None for k in read(text) if "<" in k.name)


def test_parallel_jobs_are_told_apart_by_their_marks_or_refused():
    logs = [cuda_files.log(arch).splitlines() for arch in ("sm_80", "sm_90")]
    pairs = list(zip(*logs, strict=True))
    assert read("".join(f"1>{a}\n2>{b}\n" for a, b in pairs)) == read(
        cuda_files.log("sm_80", "sm_90")
    )
    with pytest.raises(FormatError, match="several compilations are mixed"):
        read("".join(f"{a}\n{b}\n" for a, b in pairs))


def test_lost_lines_do_not_give_one_kernel_the_figures_of_the_next():
    lines = cuda_files.log("sm_80").splitlines()
    first, second = [n for n, line in enumerate(lines) if "Compiling entry" in line][:2]
    for kept in (1, 2, 3):
        with pytest.raises(FormatError, match="some are missing"):
            read("\n".join(lines[: first + kept] + lines[second + 1 :]))


def test_figures_without_names_are_refused():
    with pytest.raises(FormatError, match="not cut or filtered"):
        read("".join(re.findall(".*registers.*\n", cuda_files.log("sm_80"))))


def test_a_cut_off_start_keeps_the_rest_and_warns():
    text = cuda_files.log("sm_80")
    with pytest.warns(UserWarning, match="cut off"):
        assert read(text[text.index("bytes stack frame") :]) == read(text)[1:]


def quietly(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return read(text)
        except FormatError:
            return ()


@pytest.mark.sweep
def test_no_cut_at_any_character_gives_a_wrong_figure(clean):
    clean = clean.replace("_ZN", "xZN")  # spares thousands of runs of the demangler
    clean = "".join(clean.splitlines(keepends=True)[:36])
    right = {(k.name, k.arch, k.registers, k.static_shared_memory) for k in quietly(clean)}
    assert len(right) >= 3
    for at in range(len(clean)):
        for kernel in quietly(clean[at:]):
            found = kernel.name, kernel.arch, kernel.registers, kernel.static_shared_memory
            # What is left of the last part looks like the output for a bare cubin.
            bare = kernel.arch is None and "arch =" not in clean[at:]
            assert found in right or bare, clean[at:][:200]
        # A line that ends after a whole field cannot be told from a complete one.
        if not re.match(r",| \(|\b(?<=smem)", clean[at:]):
            for kernel in quietly(clean[:at]):
                found = kernel.name, kernel.arch, kernel.registers, kernel.static_shared_memory
                assert found in right, clean[:at][-200:]


@pytest.mark.sweep
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(data=st.data())
def test_any_mixing_of_two_jobs_is_right_or_refused(data):
    logs = [cuda_files.log(arch).replace("_ZN", "xZN") for arch in ("sm_52", "sm_90")]
    queues = [text.splitlines() for text in logs]
    lines = []
    while all(queues):
        queue = queues[data.draw(st.integers(0, 1))]
        lines += [queue.pop(0) for _ in range(min(data.draw(st.integers(1, 14)), len(queue)))]
    assert set(quietly("\n".join(lines + queues[0] + queues[1]))) <= set(read("".join(logs)))
