"""What runs in the child process of a job. child_process.py is the other end."""

from __future__ import annotations

import _thread
import json
import os
import sys
from _queue import SimpleQueue

from gpuprobe import _core
from gpuprobe._base.errors import Error, HelperError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO

_messages: SimpleQueue[str] = SimpleQueue()


def _read_until_the_caller_ends(requests: TextIO) -> None:
    try:
        for line in requests:
            _messages.put(line)
    finally:
        os._exit(1)


def receive_message() -> Any:
    """Wait for the next message that the caller sends to this running job."""
    return json.loads(_messages.get())


def _describe(error: Exception) -> dict[str, object]:
    if isinstance(error, MemoryError):
        error = Error("the host is out of memory")
    elif not isinstance(error, Error):
        error = HelperError(f"gpuprobe's own child process failed: {type(error).__name__}: {error}")
    return {"type": type(error).__name__, "message": str(error), "fields": vars(error)}


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    _core.set_time_limit("cuda", float("inf"))  # the parent ends this process at its deadline
    with open(channel, closefd=False) as requests, open(channel, "w", closefd=False) as answers:
        sending = _thread.allocate_lock()  # a task may emit from several threads

        def send(**message: object) -> None:
            with sending:
                print(json.dumps(message), file=answers, flush=True)

        print(file=answers, flush=True)  # ready for the request
        request = json.loads(requests.readline())
        sys.path += request["path"]
        try:
            _thread.start_new_thread(_read_until_the_caller_ends, (requests,))
            __import__(request["module"])
            task = getattr(sys.modules[request["module"]], request["task"])
            send(result=task(lambda event: send(event=event), **request["arguments"]))
        except Exception as error:
            send(error=_describe(error))
        os._exit(0)  # the kernel frees everything, and sooner than CUDA's own teardown
