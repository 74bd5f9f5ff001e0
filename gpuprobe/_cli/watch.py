"""Shows an answer again and again: in place on a terminal, one below the other elsewhere."""

from __future__ import annotations

import os
import sys
import time

from gpuprobe._base.deadline import check_timeout
from gpuprobe._cli import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

# The alternate screen is not used, so that the last reading stays after Ctrl-C. Nor is the cursor
# hidden: a signal would leave it so.
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def _rows() -> int:
    return os.get_terminal_size(sys.stdout.fileno()).lines or 24


def _in_place(text: str) -> str:
    """Return a frame that overwrites the last without flicker, cut so that it does not scroll."""
    lines, room = text.split("\n"), max(_rows() - 1, 1)
    if len(lines) > room:
        lines[room - 1 :] = [f"... {len(lines) - room + 1} more lines"]
    return _HOME + "\n".join(line + _CLEAR_LINE for line in lines) + _CLEAR_BELOW


def watch(read: Callable[[], output.Answer], seconds: float) -> NoReturn:
    check_timeout(seconds, "--watch")
    terminal = output.is_terminal() and os.environ.get("TERM") != "dumb"
    # Scrolling the old text away keeps it in the terminal's history.
    lead = "\n" * _rows() if terminal else ""
    while True:
        due = time.monotonic() + seconds
        view = read().view
        text = (
            f"{time.strftime('%H:%M:%S')}\n{view if isinstance(view, str) else output.render(view)}"
        )
        output.show(output.Answer({}, lead + (_in_place(text) if terminal else text + "\n")), False)
        lead = ""
        time.sleep(max(due - time.monotonic(), 0))
