"""The progress of long work: a bar, the user's own function, or nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

Progress = bool | Callable[[float], object] | None
Update = Callable[[float], object]
"""Takes the finished share, from 0 to 1."""


def part(update: Update, start: float, end: float) -> Update:
    """Map the progress of one step onto its stretch of the whole."""
    return lambda done: update(start + (end - start) * done)


def emitting(emit: Callable[[dict[str, Any]], None]) -> Update:
    """Make an Update that sends a child's progress to the caller, once for each percent."""
    sent = -1

    def update(done: float) -> None:
        nonlocal sent
        if int(done * 100) > sent:
            sent = int(done * 100)
            emit({"done": done})

    return update


@contextmanager
def showing(progress: Progress, title: str) -> Iterator[Update]:
    """Give the Update that shows progress. With None, a terminal or a notebook gets a bar."""
    if callable(progress):
        yield progress
        return
    if progress is not None and not isinstance(progress, bool):
        raise TypeError(f"progress must be a bool or a function, not {type(progress).__name__}")
    notebook = "ipykernel" in sys.modules
    if progress is None:
        progress = notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not progress:
        yield lambda done: None
        return
    if notebook and find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm  # type: ignore[assignment]

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # or tqdm would leave a thread behind

    shape = "{l_bar}{bar}| {elapsed}"
    stream = sys.stdout if notebook else sys.stderr  # a notebook paints stderr red
    with Bar(total=100, desc=title, leave=False, bar_format=shape, file=stream) as bar:
        yield lambda done: bar.update(int(done * 100) - bar.n)
