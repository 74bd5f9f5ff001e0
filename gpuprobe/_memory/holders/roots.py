"""The variables from which the search for names starts."""

import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from gc import is_tracked
from traceback import walk_stack, walk_tb
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import NamedTuple

from gpuprobe._memory.holders.objects import (
    class_attributes,
    instance_dict,
    is_a,
    is_machinery,
    variables,
)

LAST_TRACEBACK = "the last traceback"
_OF_A_NOTEBOOK = ("In", "Out", "_oh", "exit", "quit", "get_ipython")
_OUTPUT = re.compile(r"_+|_\d+")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Origin(IntEnum):
    """Where a name starts. An object that has several names gets one of the earliest origin."""

    VARIABLE = 0
    LIBRARY_CALL = 1
    OUTPUT = 2
    TRACEBACK = 3
    # These two come last because they take long to search.
    LARGE_CONTAINER = 4
    MODULE = 5


class Root(NamedTuple):
    value: object
    name: str
    origin: Origin
    function: str | None = None
    """The running function whose local variable this is."""


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _is_machinery(frame: FrameType) -> bool:
    return is_machinery(frame.f_globals.get("__name__"))


def _stack_under(top: FrameType) -> list[FrameType]:
    return [frame for frame, _ in walk_stack(top) if not _is_machinery(frame)][::-1]


def running_frames(failed: TracebackType | None) -> list[FrameType]:
    """List the frames of all threads, outermost first, and then those of the `failed` call."""
    # No variable here may hold this function's own frame. That cycle would keep the caller's frames,
    # and so their tensors, until the next garbage collection.
    if has_gil():
        stacks = [*map(_stack_under, sys._current_frames().values())]
    else:  # reading the frames of a thread that is running could crash
        stacks = [_stack_under(sys._getframe())]
    stacks.append([frame for frame, _ in walk_tb(failed) if not _is_machinery(frame)])
    return list(dict.fromkeys(frame for stack in stacks for frame in stack))


def _is_library(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return "-packages/" in path or path.startswith((_STANDARD_LIBRARY, "<frozen"))


def _output_roots(namespace: Mapping[str, object], outputs: dict[int, object]) -> Iterator[Root]:
    """IPython keeps an output under several names, and may still have some when `Out[7]` has gone."""
    shell = getattr(namespace.get("get_ipython"), "__self__", None)
    hidden = instance_dict(shell).get("user_ns_hidden", {})
    named = [(f"Out[{number}]", value) for number, value in list(outputs.items())]
    for template, names in (("{}", namespace), ("get_ipython().user_ns_hidden['{}']", hidden)):
        named += ((template.format(n), v) for n, v in list(names.items()) if _OUTPUT.fullmatch(n))
    return (Root(value, name, Origin.OUTPUT) for name, value in named)


def _global_roots(namespace: Mapping[str, object]) -> Iterator[Root]:
    outputs = namespace.get("_oh")
    for name, value in list(namespace.items()):
        is_automatic = name in _OF_A_NOTEBOOK or _OUTPUT.fullmatch(name)
        if type(outputs) is not dict or not is_automatic:
            yield Root(value, name, Origin.VARIABLE)
    if type(outputs) is dict:
        yield from _output_roots(namespace, outputs)


def near_roots(frames: Iterable[FrameType]) -> Iterator[Root]:
    """Yield the user's variables, those of the library calls under way, and the last traceback."""
    frames = list(frames)
    namespaces = [instance_dict(sys.modules.get("__main__"))]
    namespaces += (frame.f_globals for frame in frames if not _is_library(frame))
    for namespace in {id(namespace): namespace for namespace in namespaces}.values():
        yield from _global_roots(namespace)
    for frame in frames:
        if not frame.f_code.co_name.startswith(("<module>", "<cell line")):
            origin = Origin.LIBRARY_CALL if _is_library(frame) else Origin.VARIABLE
            for name, value in variables(frame).items():
                yield Root(value, name, origin, frame.f_code.co_name)
    for name in ("last_value", "last_exc", "last_traceback"):
        yield Root(vars(sys).get(name), LAST_TRACEBACK, Origin.TRACEBACK)
    yield Root(sys.exc_info()[1], "the error that is being handled", Origin.TRACEBACK)


def module_roots() -> Iterator[Root]:
    """Yield the global variables of all modules, and the lists and dicts of their classes."""
    for module_name, module in reversed(list(sys.modules.items())):  # the user's come last
        if not is_a(module, ModuleType) or is_machinery(module_name):
            continue
        for name, value in list(instance_dict(module).items()):
            if not is_tracked(value) or type(value) is FunctionType:
                continue
            if not is_a(value, type):
                yield Root(value, f"{module_name}.{name}", Origin.MODULE)
            elif class_attributes(value).get("__module__") == module_name:
                for member, item in list(class_attributes(value).items()):
                    if type(item) in (list, dict):
                        yield Root(item, f"{module_name}.{name}.{member}", Origin.MODULE)
