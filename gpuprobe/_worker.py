"""The child's end of _child.py."""

from __future__ import annotations

import _thread
import json
import os
import sys

from gpuprobe._errors import Error


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    # Drivers and preloaded libraries print too, and must not mix with the messages.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(**message: object) -> None:
        channel.write(json.dumps(message) + "\n")
        channel.flush()

    request = json.loads(sys.stdin.readline())
    _thread.start_new_thread(_exit_with_parent, ())
    __import__(request["module"])
    task = getattr(sys.modules[request["module"]], request["task"])
    try:
        send(result=task(lambda event: send(event=event), **request["arguments"]))
    except (Error, MemoryError) as error:
        message = str(error) or "the host is out of memory"
        send(error={"type": type(error).__name__, "message": message, "fields": vars(error)})
    os._exit(0)  # the kernel frees everything, and sooner than CUDA's own teardown
