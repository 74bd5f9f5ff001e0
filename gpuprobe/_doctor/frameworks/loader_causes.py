"""Explains a framework's failure from the dynamic loader's trace (LD_DEBUG=libs)."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprobe._doctor.frameworks.installer import uninstall_command
from gpuprobe._doctor.frameworks.wheel_libraries import Clash, Wheels

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
MISSING_LIBRARY = re.compile(r"(lib[\w+.-]+\.so[\d.]*): cannot open shared object file")
_CUDNN_PART = re.compile(r"libcudnn(?:_\w+)?\.so\.(\d+)[\d.]*$")
_STARTED = re.compile(r"calling init: (.*)")
_TRACED = re.compile(
    r"find library=(?P<name>\S+)|search (?:path|cache)=.*?(?:\t\t\((?P<setting>[^ )]+).*)?$"
    r"|trying file=(?P<file>.*)",
    re.MULTILINE,
)


class Cause(NamedTuple):
    message: str
    fix: str | None
    """None if only another build of the framework helps."""
    evidence: dict[str, Any]


class _Loaded(NamedTuple):
    name: str
    file: str
    setting: str | None
    """What led the loader to the file, such as LD_LIBRARY_PATH. None means ld.so.cache."""


def _loaded(trace: str) -> Iterator[_Loaded]:
    """List what the loader found by searching. A search ends at the first file that exists."""
    name = setting = None
    for match in _TRACED.finditer(trace):
        if match["name"]:
            name = match["name"]
        elif match["file"] is None:
            setting = match["setting"]
        elif name and os.path.exists(match["file"]):
            yield _Loaded(name, match["file"], setting)
            name = None
    for file in os.environ.get("LD_PRELOAD", "").replace(":", " ").split():
        yield _Loaded(os.path.basename(file), file, "LD_PRELOAD")


def _entry(library: _Loaded) -> str:
    """Return the entry of LD_LIBRARY_PATH or LD_PRELOAD that chose the library, as written."""
    if library.setting == "LD_PRELOAD":
        return library.file
    folder = os.path.dirname(library.file)
    entries = re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))
    same = (entry for entry in entries if os.path.realpath(entry) == os.path.realpath(folder))
    return next(same, folder)


def _shadow_cause(library: _Loaded, bundled: str | None, is_certain: bool) -> Cause:
    """Blame a library that was loaded in place of the wheel's own copy, `bundled`."""
    file, setting = library.file, library.setting
    message = f"{file} was loaded" if is_certain else f"A likely cause: {file} was loaded"
    message += f" in place of the wheel's {bundled}" if bundled else f" as {library.name}"
    entry = _entry(library) if setting in _VARIABLES else None
    fix = f"Put {os.path.dirname(bundled or '')} first on LD_LIBRARY_PATH."
    if entry is not None:
        message += f", chosen by the entry {entry!r} of {setting}"
        fix = f"Remove {entry!r} from {setting}."
    evidence = {"loaded": file, "hidden": bundled, "chosen_by": setting, "entry": entry}
    return Cause(f"{message}.", fix, evidence)


def missing_cause(name: str, shipped: dict[str, str]) -> Cause:
    message = f"The loader does not find {name}"
    if bundled := shipped.get(name):
        fix = f"Put {os.path.dirname(bundled)} on LD_LIBRARY_PATH."
        return Cause(f"{message}, though it is installed as {bundled}.", fix, {"missing": name})
    stem = name.partition(".so")[0]
    if other_versions := [other for other in shipped if other.partition(".so")[0] == stem]:
        message += f"; what is installed is {other_versions[-1]}"
    return Cause(f"{message}.", None, {"missing": name})


def clash_cause(clash: Clash) -> Cause:
    first, second = clash.packages
    message = f"{first} and {second} both write {clash.file}"
    message += f", and the copy of {clash.survivor} is there now." if clash.survivor else "."
    command = uninstall_command([package.partition("==")[0] for package in clash.packages])
    fix = f"Run `{command}`, and install only the package that your framework needs."
    return Cause(message, fix, {"packages": clash.packages, "file": clash.file})


def _mixed_cudnn_cause(trace: str, loaded: list[_Loaded], shipped: dict[str, str]) -> Cause | None:
    """Find a part of another cuDNN that was loaded into the wheel's.

    cuDNN loads its parts by name on first use, and the loader may find one in another folder. It
    may be a part that the wheel's release does not even have.
    """
    found = {library.file: library for library in loaded}
    parts = ((file, _CUDNN_PART.search(file)) for file in (*_STARTED.findall(trace), *found))
    majors = {file: match[1] for file, match in parts if match}
    in_wheels = {os.path.realpath(path) for path in shipped.values()}
    own = [file for file in majors if os.path.realpath(file) in in_wheels]
    # Another major release has other file names, and does no harm.
    foreign = [f for f in majors if own and f not in own and majors[f] == majors[own[0]]]
    if not foreign:
        return None
    library = found.get(foreign[0]) or _Loaded(os.path.basename(foreign[0]), foreign[0], None)
    bundled = shipped.get(library.name)
    cause = _shadow_cause(library, bundled, is_certain=True)
    entry = cause.evidence["entry"]
    message = f"Two cuDNNs are mixed: {library.file} was loaded into the wheel's {own[0]}"
    message += "." if entry is None else f", chosen by the entry {entry!r} of {library.setting}."
    fix = cause.fix
    if not bundled and entry is None:
        fix = (
            f"Uninstall the cuDNN in {os.path.dirname(library.file)}, or bring it to the wheel's "
            "release."
        )
    return Cause(message, fix, {**cause.evidence, "mixed_with": own[0]})


def _is_mentioned(file: str, error_text: str) -> bool:
    """Say whether errors name a library or its symbols: "ncclCommShrink" names libnccl.so.2."""
    return os.path.basename(file).removeprefix("lib").split(".")[0].lower() in error_text.lower()


def explain(error_text: str, trace: str, wheels: Wheels, uses_cudnn: bool = False) -> Cause | None:
    """Find the cause of a failure. `error_text` holds the framework's exceptions and stderr."""
    loaded, shipped = list(_loaded(trace)), wheels.libraries
    may_be_cudnn = uses_cudnn or _is_mentioned("libcudnn", error_text)
    if may_be_cudnn and (mixed := _mixed_cudnn_cause(trace, loaded, shipped)):
        return mixed
    chosen_by_user = [library for library in loaded if library.setting in _VARIABLES]
    # Each library that was loaded in place of a wheel's copy, with the path of that copy.
    hidden = {
        library: shipped[library.name]
        for library in loaded
        if library.name in shipped
        and os.path.realpath(library.file) != os.path.realpath(shipped[library.name])
    }
    # The loader's errors begin with the path of the faulty file, or end with the library's name.
    for library in (*hidden, *chosen_by_user):
        if f"{library.file}: " in error_text or (library in hidden and library.name in error_text):
            return _shadow_cause(library, hidden.get(library), is_certain=True)
    loaded_names = {library.name for library in loaded}
    if missing := [
        name for name in MISSING_LIBRARY.findall(error_text) if name not in loaded_names
    ]:
        return missing_cause(missing[0], shipped)
    suspects = [library for library in hidden if library in chosen_by_user]
    mentioned = [library for library in suspects if _is_mentioned(library.name, error_text)]
    clashes = [clash for clash in wheels.clashes if _is_mentioned(clash.file, error_text)]
    if clashes and not mentioned:
        return clash_cause(clashes[0])
    suspect = next(iter(mentioned or suspects), None)
    return suspect and _shadow_cause(suspect, hidden[suspect], is_certain=False)
