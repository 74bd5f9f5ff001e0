"""C++ names of kernels: demangled, shortened and matched."""

from __future__ import annotations

import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MANGLED = re.compile(r"_Z[\w$.]+", re.ASCII)
_ANONYMOUS = "(anonymous namespace)::"
_SECONDS, _SECONDS_PER_NAME = 5, 0.001


def demangle(names: Iterable[str]) -> dict[str, str]:
    """The readable form of each name that has one.

    The C++ runtime works in a process of its own. A short corrupt name can expand to gigabytes, and
    loading the system's libstdc++ here would break a later import that needs a newer one.
    """
    mangled = [name for name in dict.fromkeys(names) if _MANGLED.fullmatch(name)]
    if not mangled or not sys.executable:
        return {}
    import subprocess

    program = os.path.join(os.path.dirname(__file__), "demangler.py")
    try:
        output = subprocess.run(
            [sys.executable, "-I", "-S", program],
            input="\n".join(mangled).encode(),
            capture_output=True,
            timeout=_SECONDS + _SECONDS_PER_NAME * len(mangled),
        ).stdout
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
    except OSError:
        return {}
    lines = output.decode(errors="replace").split("\n")[:-1]
    return {name: line for name, line in zip(mangled, lines, strict=False) if line}


def _without_last_group(name: str, opening: str, closing: str) -> str:
    if not name.endswith(closing):
        return name
    start = name.rfind(opening)
    if name.count(closing, start) == 1 and start >= 0:  # the usual case, with nothing nested
        return name[:start]
    depth = 0
    for bracket in reversed([*re.finditer(f"[{opening}{closing}]", name)]):
        depth += 1 if bracket[0] == closing else -1
        if depth == 0:
            return name[: bracket.start()]
    return name


def short(name: str) -> str:
    """`ns::scale<4>` for `void ns::scale<4>(float*)`."""
    return _without_last_group(name, "(", ")").removeprefix("void ").replace(_ANONYMOUS, "")


def is_called(name: str, wanted: str) -> bool:
    """Whether `wanted` is `name`, less any of its return type, namespaces, template or parameters."""
    wanted = wanted.replace(" ", "")
    brief = short(name)
    forms = (name, name.removeprefix("void "), brief, _without_last_group(brief, "<", ">"))
    return any(f"::{form}".replace(" ", "").endswith(f"::{wanted}") for form in forms)
