"""The command line. Each command is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import _thread
import sys

from gpuprobe import _core

# What a command needs takes longer to start than all our imports, so it can begin at once.
_EARLY_STARTS = {(): _core.start, ("info",): _core.start, ("status",): _core.start_nvml}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if start := _EARLY_STARTS.get(tuple(a for a in arguments if a not in ("--all", "--json"))):
        _thread.start_new_thread(start, ())
        if argv is None:
            import signal

            # These have nothing to clean up, and Python's handler would wait for a hung driver.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from gpuprobe._cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
