"""Reads the messages of `ptxas -v` and `nvlink -v`."""

from __future__ import annotations

import re

from gpuprobe._base.errors import FormatError
from gpuprobe._binaries.log_lines import ARCH, NUMBER, Reader, pattern

_TARGET = pattern(rf"\(target : {ARCH}\)")
_ENTRY = pattern(rf"Compiling entry function '*([^']+?)'* for (')?{ARCH}(?(2)')")
_LINKED = pattern(r"Function properties for '+([^']+)'+ :")
_PROPERTIES = pattern(r"Function properties for (.*)")
_FRAME = pattern(
    rf"({NUMBER}) bytes stack frame , ({NUMBER}) bytes spill stores , ({NUMBER}) bytes spill loads"
)
_USED = pattern(rf"\bused ({NUMBER}) registers(.*)")
_FIGURES = {
    "barriers": pattern(rf"({NUMBER}) barriers"),
    # The oldest versions print "A+B", where B is a part of A.
    "static_shared_memory": pattern(rf"({NUMBER})(?:\+{NUMBER})? bytes smem"),
    "stack": pattern(rf"({NUMBER}) (?:bytes cumulative stack size|stack\b)"),
}
# The fields that follow the registers, without spaces and with each number as 0.
_KNOWN_FIELDS = (
    *("used0barriers", "0bytescumulativestacksize", "0stack", "0bytessmem", "0+0bytessmem"),
    *("0bytescmem[0]", "0byteslmem", "0+0byteslmem", "0textures", "0surfaces", "0samplers"),
)
_LINES_OF_FIGURES = 4


def _fields(rest: str) -> list[str]:
    return re.sub("[0-9]+", "0", _TARGET.sub("", rest).replace(" ", "").lower()).split(",")


def _is_whole(rest: str) -> bool:
    first, *others = _fields(rest)
    return not first and all(field in _KNOWN_FIELDS for field in others)


def _is_cut(rest: str) -> bool:
    """Say whether it stops inside a field, before shared memory may have come."""
    if "smem" in rest or "," not in rest:
        return False
    last = _fields(rest)[-1]
    return any(known.startswith(last) and known != last for known in _KNOWN_FIELDS)


class Compiler(Reader):
    relevant = pattern("function|registers|bytes")
    described = ""  # the function whose stack frame comes next
    spilling_function: str | None = None  # one whose callers the output does not name

    def read_line(self, line: str) -> None:
        lower = line.lower()
        if "compiling entry" in lower:
            self.on_entry(line)
        elif match := _PROPERTIES.search(line):
            self.on_properties(line, match[1])
        elif match := _USED.search(line):
            self.on_used(int(match[1]), match[2])
        elif "stack frame" in lower:
            self.on_frame(line)
        elif "bytes smem" in lower and self.kernels:
            raise FormatError(f"a line of figures is broken at {line[:80]!r}: save it unwrapped")

    def begin(self, tool: str, name: str, arch: str | None) -> None:
        if self.open is not None:
            raise self.mixed(self.open)
        self.open = {"tool": tool, "name": name.strip(), "arch": arch and arch.lower()}
        self.described = ""

    def on_entry(self, line: str) -> None:
        if match := self.unwrap(line, _ENTRY):
            self.begin("ptxas", match[1], match[3])
        elif self.at_end():
            self.strays += 1
        else:
            raise FormatError(f"cannot read a kernel's name and architecture in {line[:200]!r}")

    def on_properties(self, line: str, name: str) -> None:
        if "nvlink" not in line.lower() and not _LINKED.search(line):
            self.described = name.strip("' ")
        elif match := self.unwrap(line, _LINKED):
            target = _TARGET.search(match.string)
            self.begin("nvlink", match[1], target and target[1])

    def on_frame(self, line: str) -> None:
        kernel, match = self.open, self.unwrap(line, _FRAME, _LINES_OF_FIGURES)
        if match is None:
            return
        if kernel is None:  # a device function's, which comes between kernels
            self.on_function(*map(int, match.groups()))
            return
        # A wrapped line leaves only the start of the name.
        if "stack" in kernel or not kernel["name"].startswith(self.described):
            raise self.mixed(kernel)
        kernel["stack"], kernel["spill_stores"], kernel["spill_loads"] = map(int, match.groups())
        kernel["own_frame"] = kernel["stack"]

    def on_function(self, frame: int, stores: int, loads: int) -> None:
        """Count the spills of a function that was not inlined."""
        caller = self.kernels[-1] if self.kernels else {}
        if not frame and caller.get("own_frame"):  # it follows its caller, and uses that frame
            caller["spill_stores"] += stores
            caller["spill_loads"] += loads
        elif stores or loads:
            self.spilling_function = self.described

    def on_used(self, registers: int, rest: str) -> None:
        texts = list(self.joined(rest, _LINES_OF_FIGURES))
        count = max((i for i, text in enumerate(texts) if _is_whole(text)), default=0)
        self.position += count
        rest = texts[count]
        kernel, self.open = self.open, None
        if kernel is None or _is_cut(rest):
            self.strays += 1
            return
        if target := _TARGET.search(rest):
            if kernel["arch"] not in (None, target[1].lower()):
                raise self.mixed(kernel)
            kernel["arch"] = target[1].lower()
        kernel.update(registers=registers, static_shared_memory=0)
        for field, figure in _FIGURES.items():
            if match := figure.search(rest):
                kernel[field] = int(match[1])
        self.kernels.append(kernel)
