"""Reads the output of `cuobjdump -res-usage`."""

from __future__ import annotations

import re

from gpuprobe._binaries.log_lines import ARCH, NUMBER, Reader, pattern

_ARCH = pattern(rf"(?<![-\w])arch = {ARCH}\W*$")
_FUNCTION = re.compile(r"(?<![A-Za-z])Function(?: (?!properties)|$)")
_NAME = re.compile(r"^ ?([A-Za-z_$(].*?) ?(?<!:):(?:[\"' |]*$| ?(?=REG))")
_REGISTERS = re.compile(r"\bREG ?: ?[0-9]")
_LAST_FIGURE = re.compile(r"SAMPLER ?: ?[0-9]")
_FIGURE = re.compile(rf"(?<![A-Z])([A-Z]+(?:\[[0-9]+\])?) ?: ?({NUMBER})")
_LINES_OF_FIGURES = 4


class Dump(Reader):
    relevant = re.compile("arch|Function|REG|Common|Resource|Fatbin")
    arch: str | None = None
    heading = ""  # of the part of a fatbin whose resources come next
    inside = False  # before cuobjdump's first line, "Function" is just a word of some other tool

    def read_line(self, line: str) -> None:
        if match := _ARCH.search(line):
            self.on_arch(match[1].lower())
        elif "Fatbin ptx code" in line or "Fatbin elf code" in line:
            self.heading = "ptx" if "Fatbin ptx" in line else "elf"
        elif "Resource usage" in line:
            # A bare cubin has no heading, and may follow a fatbin.
            self.arch = self.arch if self.heading == "elf" else None
            self.heading, self.inside = "", True
        elif "Common:" in line:
            self.inside = True
        elif (start := _FUNCTION.search(line)) and (
            name := self.unwrap(line[start.end() :], _NAME)
        ):
            line = name.string[name.end() :]
            self.on_name(name[1], line)
        if _REGISTERS.search(line):
            self.on_figures(line)

    def on_arch(self, arch: str) -> None:
        if self.kernels and self.kernels[0]["arch"] is None:  # their heading was cut off
            self.strays += len(self.kernels)
            self.kernels.clear()
        self.arch, self.heading = arch, self.heading or "elf"

    def on_name(self, name: str, rest: str) -> None:
        if self.inside or _REGISTERS.search(
            rest or "".join(self.lines[self.position : self.position + 1])
        ):
            late = self.open is not None
            self.open = {"tool": "cuobjdump", "name": name, "arch": self.arch, "late": late}

    def on_figures(self, line: str) -> None:
        whole = self.unwrap(line, _LAST_FIGURE, _LINES_OF_FIGURES)
        figures = {
            key: int(value) for key, value in _FIGURE.findall(whole.string if whole else line)
        }
        kernel, self.open = self.open, None
        if kernel is None or not figures.keys() >= {"REG", "SHARED", "TEXTURE"}:
            self.strays += 1
        elif kernel["late"]:
            raise self.mixed(kernel)
        elif "CONSTANT[0]" in figures:  # the bank of parameters, which device functions lack
            kernel.update(
                registers=figures["REG"],
                static_shared_memory=figures["SHARED"],
                stack=figures.get("STACK"),
            )
            self.kernels.append(kernel)
