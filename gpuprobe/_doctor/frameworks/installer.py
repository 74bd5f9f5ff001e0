"""Words the commands that change this Python's packages. gpuprobe never runs them."""

import re
import shlex
import sys
from collections.abc import Sequence

from gpuprobe._host.system_files import Files


def _made_by_uv() -> bool:
    """Say whether uv made this environment, which then has no pip."""
    return bool(re.search(r"^uv *=", Files(sys.prefix).text("/pyvenv.cfg"), re.MULTILINE))


def _pip(verb: str, arguments: Sequence[str]) -> str:
    """Name this very Python, since the shell's `pip` may belong to another."""
    python = sys.executable or "python"
    if _made_by_uv():
        return shlex.join(["uv", "pip", verb, "--python", python, *arguments])
    confirm = ["-y"] if verb == "uninstall" else []
    return shlex.join([python, "-m", "pip", verb, *confirm, *arguments])


def uninstall_command(names: Sequence[str]) -> str:
    return _pip("uninstall", names)


def install_command(arguments: Sequence[str], replacing: Sequence[str] = ()) -> str:
    """Return the shell line that uninstalls the packages `replacing`, and installs `arguments`."""
    install = _pip("install", arguments)
    return f"{uninstall_command(replacing)} && {install}" if replacing else install
