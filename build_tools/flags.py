"""How the C sources are compiled, in the real build and in the test build alike."""

from pathlib import Path

from build_tools.toolkit import Toolkit

LIBRARIES = ["dl", "rt", "pthread"]


def sources(root: Path) -> list[Path]:
    return sorted(root.glob("gpuprobe_c/*/*.c"))


def compile_flags(root: Path, toolkit: Toolkit) -> list[str]:
    return [
        "-std=c11",
        "-O3",
        "-Wall",
        "-Wextra",
        "-fvisibility=hidden",
        "-fno-plt",
        "-D_GNU_SOURCE",
        "-DPy_LIMITED_API=0x030A0000",
        f"-I{root / 'gpuprobe_c'}",
        *(f"-isystem{folder}" for folder in toolkit.includes),
    ]
