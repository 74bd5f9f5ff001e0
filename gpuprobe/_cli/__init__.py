"""The command line. Each command is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import _thread
import sys

from gpuprobe import _core

# What a command needs takes longer to start than all our imports, so it can begin at once.
_EARLY_STARTS = {(): _core.start, ("info",): _core.start, ("status",): _core.keep_nvml_open}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if argv is None:  # otherwise the process is not ours to end
        _core.enforce_interrupts()
    if start := _EARLY_STARTS.get(tuple(a for a in arguments if a not in ("--all", "--json"))):
        _thread.start_new_thread(start, ())
    try:
        from gpuprobe._cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
