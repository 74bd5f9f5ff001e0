"""Runs CUDA work in a fresh interpreter with a deadline, so that a fault cannot reach the caller.

A task is a module-level function `task(emit, **arguments)`. Its arguments, what it emits and what
it returns all travel as JSON. _worker.py is the other end.
"""

from __future__ import annotations

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import gpuprobe
from gpuprobe import _core, _errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Emit = Callable[[dict[str, Any]], None]

_EXIT_SECONDS = 0.8  # a process stuck in the driver may never exit, even when killed
_LONGEST_POLL_SECONDS = 3600  # select() overflows on far deadlines
# Without site-packages or the working folder, the child starts fast and finds only our gpuprobe.
_BOOTSTRAP = (
    "import sys; sys.path[:] = [*filter(None, sys.path), *sys.argv[1:]]; "
    "from gpuprobe._worker import main; main()"
)


class Job:
    """One task, and afterwards what came of it."""

    def __init__(
        self,
        task: Callable[..., object],
        arguments: Mapping[str, object] | None = None,
        *,
        on_event: Emit | None = None,
        environment: Mapping[str, str | None] | None = None,
    ) -> None:
        """`environment` overrides variables in the child; None unsets one."""
        self.request = {
            "module": task.__module__,
            "task": task.__name__,
            "arguments": arguments or {},
        }
        self.environment = environment or {}
        self.events: list[dict[str, Any]] = []
        """What the task emitted, unless `on_event` took it."""
        self.on_event = on_event or self.events.append
        self.result: Any = None
        self.error: Exception | None = None
        """What the task raised, or an Error if it timed out or its process died."""
        self.timed_out = False
        self.finished = False

    def value(self) -> Any:
        if self.error:
            raise self.error
        return self.result

    def receive(self, message: dict[str, Any]) -> None:
        if "event" in message:
            self.on_event(message["event"])
            return
        self.finished = True
        self.result = message.get("result")
        if failure := message.get("error"):
            self.error = getattr(_errors, failure["type"], _errors.Error)(failure["message"])
            vars(self.error).update(failure["fields"])


def check_timeout(value: object, name: str = "timeout") -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not 0 < value < 1e9:
        raise ValueError(f"{name} must be more than 0 and less than 1e9 seconds")
    return float(value)


class Deadline:
    """One `timeout` for work that takes several jobs in a row."""

    def __init__(self, timeout: object) -> None:
        self._end = time.monotonic() + check_timeout(timeout)

    def left(self) -> float:
        """Never 0, so that it is a valid timeout."""
        return max(self._end - time.monotonic(), 0.001)


def _environment(overrides: Mapping[str, str | None]) -> dict[str, str]:
    changes: dict[str, str | None] = {"PYTHONPATH": None, "PYTHONINSPECT": None}
    # Where CUDA has started, the variable may have changed since. Indices mean what they mean here.
    if (uuids := _core.started_uuids()) is not None:
        changes["CUDA_VISIBLE_DEVICES"] = ",".join(uuids)
    merged = {**os.environ, **changes, **overrides}
    return {name: value for name, value in merged.items() if value is not None}


class _Child:
    """The process of one job. It gets its task on stdin, and exits if that pipe closes."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.pending = self.complaints = b""
        roots = [os.path.dirname(os.path.abspath(folder)) for folder in gpuprobe.__path__]
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-c", _BOOTSTRAP, *roots],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_environment(job.environment),
                start_new_session=True,  # Ctrl-C comes to us, and we stop the child
            )
        except OSError as error:
            raise _errors.Error(
                f"cannot start {sys.executable!r} to probe the GPUs: {error}"
            ) from None
        assert self.process.stdin and self.process.stdout and self.process.stderr  # noqa: PT018
        self.requests, self.messages, self.errors = (
            self.process.stdin,
            self.process.stdout,
            self.process.stderr,
        )

    def send(self) -> None:
        with suppress(BrokenPipeError):  # it died at once, and its stderr says why
            self.requests.write(json.dumps(self.job.request).encode() + b"\n")

    def take_messages(self, data: bytes) -> None:
        *lines, self.pending = (self.pending + data).split(b"\n")
        for line in lines:
            self.job.receive(json.loads(line))

    def take_complaints(self, data: bytes) -> None:
        self.complaints = (self.complaints + data)[-2000:]

    def explain_silence(self, timeout: float, expired: bool) -> None:
        code = self.process.returncode
        if expired:
            self.job.timed_out = True
            seconds = float(f"{timeout:.2g}")
            cause = f"no answer within {seconds:g} s: the driver or a GPU may be hung"
        else:
            how = signal.strsignal(-code) if code and code < 0 else f"exit code {code}"
            last = self.complaints.decode(errors="replace").strip().rpartition("\n")[2]
            cause = f"the probing process died ({how}){': ' if last else ''}{last}"
        self.job.error = _errors.Error(cause)


def _listen(children: Sequence[_Child], deadline: float, renewal: float) -> set[_Child]:
    """Passes on what the children write. Returns those that are still there at the deadline."""
    with selectors.DefaultSelector() as selector:
        for child in children:
            selector.register(child.messages, selectors.EVENT_READ, (child, child.take_messages))
            selector.register(child.errors, selectors.EVENT_READ, (child, child.take_complaints))
        while True:
            waiting = {key.data[0] for key in selector.get_map().values()}
            left = deadline - time.monotonic()
            if left <= 0 or all(child.job.finished for child in waiting):
                return waiting
            for key, _ in selector.select(min(left, _LONGEST_POLL_SECONDS)):
                if data := os.read(key.fd, 1 << 16):
                    key.data[1](data)
                    if key.fileobj is key.data[0].messages:
                        deadline = max(deadline, time.monotonic() + renewal)
                else:
                    selector.unregister(key.fileobj)


def _stop(children: Sequence[_Child]) -> None:
    """Waits for the exits too, since only then is the GPU memory free again."""
    for child in children:
        if not child.job.finished:
            child.process.kill()
    deadline = time.monotonic() + _EXIT_SECONDS * (
        10 if all(c.job.finished for c in children) else 1
    )
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(deadline - time.monotonic(), 0))
        child.process.kill()
        for pipe in (child.requests, child.messages, child.errors):
            pipe.close()


def run_all(jobs: Sequence[Job], timeout: float, *, renewed: bool = False) -> None:
    """Runs the jobs at once, each in its own process, and fills in what came of them.

    If `renewed`, the timeout starts afresh with every event.
    """
    deadline = time.monotonic() + timeout
    children: list[_Child] = []
    with ExitStack() as cleanup:
        cleanup.callback(_stop, children)
        for job in jobs:
            children.append(_Child(job))
            children[-1].send()
        late = _listen(children, deadline, timeout if renewed else 0)
    for child in children:
        if not child.job.finished:
            child.explain_silence(timeout, child in late)


def run(job: Job, timeout: float) -> Job:
    run_all([job], timeout)
    return job
