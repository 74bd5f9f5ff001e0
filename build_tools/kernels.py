"""Compiles gpuprobe_c/kernels/*.cu to PTX with NVRTC, and writes the PTX out as C."""

import ctypes
import re
from pathlib import Path

TARGET_LINE = re.compile(r"^// Target: compute_(\d+)([af]?)$", re.MULTILINE)


class Compiler:
    def __init__(self, library: Path, headers: Path) -> None:
        # NVRTC opens its built-ins by name, and their folder is not on the loader's path.
        for builtins in sorted(library.parent.glob("libnvrtc-builtins.so.*")):
            ctypes.CDLL(str(builtins))
        self.nvrtc = ctypes.CDLL(str(library))
        self.headers = headers

    def _call(self, function: str, *arguments: object) -> None:
        if code := getattr(self.nvrtc, function)(*arguments):
            raise SystemExit(f"gpuprobe: {function} failed with NVRTC error {code}")

    def _text(self, program: ctypes.c_void_p, getter: str) -> str:
        size = ctypes.c_size_t()
        self._call(f"{getter}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(getter, program, buffer)
        return buffer.value.decode()

    def target_for(self, source: Path) -> str:
        """Return the target that the file names, or else the oldest that this NVRTC still has."""
        named = TARGET_LINE.search(source.read_text())
        if not named:
            raise SystemExit(f"gpuprobe: {source} needs a line such as '// Target: compute_50'")
        count = ctypes.c_int()
        self._call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
        supported = (ctypes.c_int * count.value)()
        self._call("nvrtcGetSupportedArchs", supported)
        return f"compute_{max(int(named[1]), min(supported))}{named[2]}"

    def ptx(self, source: Path) -> str:
        program = ctypes.c_void_p()
        text, name = source.read_bytes(), source.name.encode()
        self._call("nvrtcCreateProgram", ctypes.byref(program), text, name, 0, None, None)
        options = [f"-arch={self.target_for(source)}".encode(), b"-I" + bytes(self.headers)]
        if self.nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options)):
            raise SystemExit(self._text(program, "nvrtcGetProgramLog"))
        ptx = self._text(program, "nvrtcGetPTX")
        self._call("nvrtcDestroyProgram", ctypes.byref(program))
        return ptx


def embed(nvrtc: Path, sources: Path, output: Path) -> None:
    """Write `output`, in which kernels/NAME.cu is the string gp_ptx_NAME."""
    compiler = Compiler(nvrtc, sources.resolve())
    parts = []
    for source in sorted(sources.glob("kernels/*.cu")):
        lines = (re.sub(r'(["\\?])', r"\\\1", line) for line in compiler.ptx(source).splitlines())
        literal = "".join(f'\n"{line}\\n"' for line in lines)
        parts.append(f"const char gp_ptx_{source.stem}[] ={literal};\n")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("".join(parts))
