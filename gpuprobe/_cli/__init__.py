"""The command line. Each command is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import _thread
import sys

from gpuprobe import _core

_LIVE_INFO = {"info", "--all", "--json"}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if _LIVE_INFO.issuperset(arguments):
        # The driver takes longer to start than all our imports, so let it begin now.
        _thread.start_new_thread(_core.start, ())
    try:
        from gpuprobe._cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
