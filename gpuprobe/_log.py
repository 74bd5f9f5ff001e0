"""Reads kernels from the output of `ptxas -v`, `nvlink -v` and `cuobjdump -res-usage`.

Each tool prints a kernel's name and its figures on different lines. Where it is not certain which
belong together, nothing is guessed.
"""

from __future__ import annotations

import re

from gpuprobe import _log_lines
from gpuprobe._compatibility import split
from gpuprobe._errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Fields = dict[str, Any]

_RESERVED_SHARED = 1024
_MAX_REGISTERS, _MAX_BARRIERS = 255, 16
_LONGEST_WRAP = 64  # lines
_LONGEST_LINE = 1 << 16


def _pattern(text: str) -> re.Pattern[str]:
    """A space may be missing where a wrapped line was joined."""
    return re.compile(text.replace(" ", " ?"), re.IGNORECASE | re.ASCII)


_N = r"(?<![0-9])[0-9]{1,10}"
_ARCH = r"(sm_[1-9][0-9]{1,2}[af]?)\b"
_TARGET = rf"\(target : {_ARCH}\)"
_ENTRY = _pattern(rf"Compiling entry function '*([^']+?)'* for '*{_ARCH}(?:'|$)")
_LINKED = _pattern(r"Function properties for '+([^']+)'+ :")
_PROPERTIES = _pattern(r"Function properties for (.*)")
_FRAME = _pattern(rf"({_N}) bytes stack frame , ({_N}) bytes spill stores , ({_N}) bytes spill lo")
_USED = _pattern(rf"\bused ({_N}) registers(.*)")
_KNOWN_FIELDS = _pattern(
    rf"(?: , (?:used {_N} barriers|{_N} (?:stack|textures|surfaces|samplers)|{_N}(?:\+{_N})? bytes "
    rf"(?:[sl]mem|cmem\[[0-9]+\]|cumulative stack size)))*(?: {_TARGET})?"
)
_CUT_FIELD = _pattern(
    r", (?:u|us|use|used)? [0-9+]* (?:b|by|byt|byte|bytes|bytes (?:s|sm|sme|c[a-z\x20]*(?<!size)))?$"
)
_FIGURES = {
    "barriers": _pattern(rf"({_N}) barriers"),
    "static_shared_memory": _pattern(rf"({_N}(?:\+{_N})?) bytes smem"),
    "stack": _pattern(rf"({_N}) (?:bytes cumulative stack size|stack\b)"),
}
_LINK_TARGET = _pattern(_TARGET)
_DUMP_ARCH = _pattern(rf"\barch = {_ARCH}\W*$")
_DUMP_FUNCTION = re.compile(r"(?<![A-Za-z])Function (?!properties )(.+?) ?:(?:\W*$| ?(?=REG))")
_DUMP_FIGURE = re.compile(rf"([A-Z]+(?:\[[0-9]+\])?) ?: ?({_N})\b")
_DUMP_USED = re.compile(r"\bREG ?: ?[0-9]")
_TAG = _pattern(r"\b(?:ptxas|nvlink)(?:\.exe)? (?::|info|warning|error|fatal)")
_RELEVANT = _pattern(r"function|registers|bytes|arch|REG|Resource|Fatbin")

_MIXED = (
    "the lines of several compilations are mixed, or some are missing, so the figures of {} cannot "
    "be told from another kernel's: build with one job, with `make -O` or with Ninja"
)


class _Job:
    """Reads the lines of one job, in order."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.position = lines, 0
        self.kernels: list[Fields] = []
        self.strays = 0  # figures without a kernel's name, and names without figures
        self.open: Fields | None = None  # named, and waiting for its figures
        self.described = ""  # the function whose stack frame comes next
        self.dump_arch: str | None = None

    def read(self) -> None:
        while self.position < len(self.lines):
            line = self.lines[self.position]
            self.position += 1
            if len(line) <= _LONGEST_LINE and _RELEVANT.search(line):
                self.read_line(line)
        self.strays += self.open is not None

    def read_line(self, line: str) -> None:
        if "compiling entry" in line.lower():
            self.on_entry(line)
        elif match := _PROPERTIES.search(line):
            self.on_properties(line, match[1])
        elif match := _USED.search(line):
            self.on_used(int(match[1]), match[2])
        elif match := _FRAME.search(line):
            self.on_frame(*map(int, match.groups()))
        elif "bytes smem" in line.lower() and self.kernels:
            raise FormatError(f"a line of figures is broken at {line[:80]!r}: save it unwrapped")
        else:
            self.read_dump_line(line)

    def joined(self, start: str) -> list[str]:
        """`start` with none, one, two... of the next lines, which a console may have wrapped."""
        texts = [start]
        for line in self.lines[self.position : self.position + _LONGEST_WRAP]:
            if _TAG.search(line) or len(texts[-1]) > _LONGEST_LINE:
                break
            texts.append(texts[-1] + line)
        return texts

    def unwrap(self, start: str, pattern: re.Pattern[str]) -> re.Match[str] | None:
        for count, text in enumerate(self.joined(start)):
            if match := pattern.search(text):
                self.position += count
                return match
        return None

    def begin(self, tool: str, name: str, arch: str | None) -> None:
        if self.open is not None:
            raise FormatError(_MIXED.format(self.open["name"]))
        self.open = {"tool": tool, "name": name.strip(), "arch": arch and arch.lower()}
        self.described = ""

    def on_entry(self, line: str) -> None:
        if match := self.unwrap(line, _ENTRY):
            self.begin("ptxas", match[1], match[2])
        elif self.position < len(self.lines):
            raise FormatError(f"cannot read a kernel's name and architecture in {line[:200]!r}")
        else:
            self.strays += 1

    def on_properties(self, line: str, name: str) -> None:
        if "nvlink" not in line.lower() and not _LINKED.search(line):
            self.described = name.strip("' ")
        elif match := self.unwrap(line, _LINKED):
            target = _LINK_TARGET.search(match.string)
            self.begin("nvlink", match[1], target and target[1])

    def on_frame(self, frame: int, stores: int, loads: int) -> None:
        kernel = self.open
        if kernel is None:
            return
        # A wrapped line leaves only the start of the name.
        wrapped = "stack" not in kernel and kernel["name"].startswith(self.described)
        if wrapped or self.described == kernel["name"]:
            kernel.update(stack=frame, spill_stores=stores, spill_loads=loads)
        elif "stack" not in kernel:
            kernel["other"] = self.described

    def on_used(self, registers: int, rest: str) -> None:
        texts = self.joined(rest)[:4]
        count = max((i for i, text in enumerate(texts) if _KNOWN_FIELDS.fullmatch(text)), default=0)
        self.position += count
        rest = texts[count]
        kernel, self.open = self.open, None
        if kernel is None or (self.position == len(self.lines) and _CUT_FIELD.search(rest)):
            self.strays += 1
            return
        target = _LINK_TARGET.search(rest)
        if ("other" in kernel and "stack" not in kernel) or (
            target and kernel["arch"] not in (None, target[1])
        ):
            raise FormatError(_MIXED.format(kernel["name"]))
        kernel.update(registers=registers, static_shared_memory=0)
        kernel["arch"] = target[1] if target else kernel["arch"]
        for field, pattern in _FIGURES.items():
            if match := pattern.search(rest):
                # The oldest print "A+B", of which B is a part of A.
                kernel[field] = int(match[1].partition("+")[0])
        self.kernels.append(kernel)

    def read_dump_line(self, line: str) -> None:
        if match := _DUMP_ARCH.search(line):
            self.dump_arch = match[1]
        elif match := _DUMP_FUNCTION.search(line):
            if _DUMP_USED.search(line):
                self.on_dump_figures(match[1], line[match.end() :])
            elif self.position < len(self.lines) and _DUMP_USED.search(self.lines[self.position]):
                self.position += 1
                self.on_dump_figures(match[1], self.lines[self.position - 1])
        elif _DUMP_USED.search(line):
            self.strays += 1

    def on_dump_figures(self, name: str, line: str) -> None:
        if "SAMPLER" not in line and self.position < len(self.lines):
            following = self.lines[self.position]
            line += f" {following}" if "SAMPLER" in following and "REG" not in following else ""
        figures = {key: int(value) for key, value in _DUMP_FIGURE.findall(line)}
        if not figures.keys() >= {"REG", "SHARED", "TEXTURE"}:
            self.strays += 1
        elif "CONSTANT[0]" in figures:  # the bank of parameters, which device functions lack
            self.kernels.append(
                {
                    "tool": "cuobjdump",
                    "name": name,
                    "arch": self.dump_arch,
                    "registers": figures["REG"],
                    "static_shared_memory": figures["SHARED"],
                    "stack": figures.get("STACK"),
                }
            )


def _merge_link(kernels: list[Fields]) -> list[Fields]:
    """A device link has the last word, but only the compiler names spills and every architecture."""
    compiled = {(k["name"], k["arch"]): k for k in kernels if k["tool"] == "ptxas"}
    archs = {arch for _, arch in compiled}
    replaced = set()
    for kernel in kernels:
        if kernel["tool"] == "nvlink":
            if kernel["arch"] is None and len(archs) == 1:
                (kernel["arch"],) = archs
            replaced.add(key := (kernel["name"], kernel["arch"]))
            earlier = compiled.get(key, {})
            kernel.update({f: earlier.get(f) for f in ("spill_stores", "spill_loads")})
            kernel["relocatable"] = False
    return [k for k in kernels if k["tool"] != "ptxas" or (k["name"], k["arch"]) not in replaced]


def _remove_reserve(kernel: Fields, likely_arch: str | None) -> bool:
    """False if the figure may or may not hold the 1 KiB that the system reserves for each block."""
    if kernel["tool"] == "ptxas" or kernel["static_shared_memory"] < _RESERVED_SHARED:
        return True
    arch = kernel["arch"] or likely_arch
    if arch is None:
        return False
    major = split(arch)[0][0]
    if major == 9 or (major > 9 and kernel["tool"] == "cuobjdump"):
        kernel["static_shared_memory"] -= _RESERVED_SHARED
    return True


def _finish(kernel: Fields) -> Fields:
    name = kernel["name"]
    if kernel["registers"] > _MAX_REGISTERS or kernel.get("barriers", 0) > _MAX_BARRIERS:
        raise FormatError(f"{name} has an impossible count of registers or barriers")
    demangled = re.search(r"[(<:\s]", name)
    return {**kernel, "mangled_name": None if demangled else name}


def read_log(text: str, likely_arch: str | None) -> tuple[list[Fields], list[str]]:
    """The fields of each kernel, and what the user should be warned of.

    `likely_arch` only decides how to read shared memory where the output names no architecture.
    """
    jobs = [_Job(lines) for lines in _log_lines.jobs(text)]
    for job in jobs:
        job.read()
    kernels = _merge_link([kernel for job in jobs for kernel in job.kernels])
    doubts = []
    if strays := sum(job.strays for job in jobs):
        cause = "figures without their kernel's name, or a name without its figures"
        if not kernels:
            raise FormatError(f"it has only {cause}: give the whole output, not cut or filtered")
        doubts.append(f"the output is cut off or filtered: left out {cause} ({strays})")
    if [kernel for kernel in kernels if not _remove_reserve(kernel, likely_arch)]:
        doubts.append(
            "the output names no architecture, and from sm_90 its shared memory may include the "
            "reserved 1,024 bytes: give the binary itself, or one device"
        )
    return [_finish(kernel) for kernel in kernels], doubts
