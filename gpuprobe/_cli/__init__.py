"""The command line. Each command is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import _thread
import gc
import sys

from gpuprobe import _core

# Starting CUDA or NVML takes longer than all our imports, so a thread begins that at once.
_EARLY_STARTS = {(): _core.start, ("info",): _core.start, ("status",): _core.keep_nvml_open}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if argv is None:  # with `argv`, another program has called us, and Ctrl-C is that program's
        _core.enforce_interrupts()
    if start := _EARLY_STARTS.get(tuple(a for a in arguments if a not in ("--all", "--json"))):
        _thread.start_new_thread(start, ())
    try:
        from gpuprobe._cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
    finally:
        if argv is None:  # the process is about to end, and its last collections would take 5 ms
            gc.freeze()
