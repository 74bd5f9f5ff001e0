"""Reads a tensor's gradient and its graph, which another thread may be changing.

PyTorch changes them without the GIL or a lock, and a read at that moment can crash the process. It
does so in backward(), in `tensor.grad = None`, and in an operation in place. So a read waits until no
other thread is in any of these, and then keeps the GIL until it is done.
"""

import _thread
import dis
import re
import sys
import time
from collections.abc import Iterator
from traceback import walk_stack
from types import FrameType
from typing import TypeVar

from gpuprobe import _core
from gpuprobe._memory.holders.roots import has_gil

_T = TypeVar("_T")
_Places = dict[int, tuple[FrameType, int]]
"""Where the other threads are: by thread id, the innermost frame and its current instruction."""

_WAIT_SECONDS = 0.25  # for all reads together
_STEP_SECONDS = 0.001
_ASSIGNMENTS = ("STORE_ATTR", "DELETE_ATTR")
_IN_PLACE = ("STORE_SUBSCR", "STORE_SLICE", "BINARY_OP", "INPLACE_")  # `x[0] = y` and `x += y`
_CHANGING_CALL = re.compile("setattr|delattr|[a-z].*_")  # relu_ and the like work in place


def _other_threads() -> _Places:
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    return {thread: (frame, frame.f_lasti) for thread, frame in frames.items()}


def _is_in_backward(top: FrameType) -> bool:
    return any("run_backward" in frame.f_code.co_names for frame, _ in walk_stack(top))


def _operation(frame: FrameType, instruction: int) -> str:
    return dis.opname[frame.f_code.co_code[instruction]]


def _may_change_a_tensor(top: FrameType, instruction: int) -> bool:
    # Freeing a gradient can run Python code, so an assignment need not be in the innermost frame.
    callers = [_operation(frame, frame.f_lasti) for frame, _ in walk_stack(top)][1:]
    return (
        _operation(top, instruction).startswith(_ASSIGNMENTS + _IN_PLACE)
        or any(operation in _ASSIGNMENTS for operation in callers)
        or any(map(_CHANGING_CALL.fullmatch, top.f_code.co_names))
    )


class SafeReader:
    def __init__(self, is_inside_backward: bool) -> None:
        # On a GPU, backward() runs in a thread of PyTorch's, for which the thread that called it waits.
        self._waiting_callers = 1 if is_inside_backward else 0
        self._safe_places: _Places = {}
        self._seconds_left = _WAIT_SECONDS

    def _is_safe(self, places: _Places) -> bool:
        in_backward = sum(_is_in_backward(frame) for frame, _ in places.values())
        is_changing = any(_may_change_a_tensor(*place) for place in places.values())
        return in_backward <= self._waiting_callers and not is_changing

    def read(self, values: Iterator[_T]) -> list[_T]:
        """List `values`, or nothing if no safe moment comes. The iterator must run no Python code."""
        if not has_gil():  # nothing holds other threads back
            return [] if _thread._count() else list(values)
        while (found := _core.list_if_threads_at(self._safe_places, values)) is None:
            if self._seconds_left <= 0:
                return []
            start = time.monotonic()
            if self._is_safe(places := _other_threads()):
                self._safe_places = places
            else:
                time.sleep(_STEP_SECONDS)
            self._seconds_left -= time.monotonic() - start
        return found
