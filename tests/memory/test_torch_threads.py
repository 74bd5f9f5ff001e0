"""What PyTorch may be freeing in another thread is read only while that thread is elsewhere."""

import sys
import threading
from contextlib import contextmanager
from functools import partial
from operator import methodcaller

import pytest

from gpuprobe import _core
from gpuprobe._memory.holders.torch_threads import SafeReader


class Engine:
    def __init__(self, wait):
        self.run_backward = self.relu_ = self._wait = wait

    grad = property(None, lambda self, _: self._wait(), lambda self: self._wait())


def in_backward(engine):
    engine.run_backward()


def clearing_a_gradient(engine):
    engine.grad = None


def deleting_a_gradient(engine):
    del engine.grad


def clearing_by_name(engine, name="gradient"):
    """The guard goes by the names that a function uses, so waiting before the call is enough."""
    setattr(engine, name, engine._wait())


def working_in_place(engine):
    engine.relu_()


def elsewhere(engine):
    engine._wait()


@contextmanager
def thread_stopped(work):
    """The thread waits in C, with no frame of its own for that, as it does in PyTorch."""
    arrived, released = threading.Lock(), threading.Lock()
    assert arrived.acquire()
    assert released.acquire()
    wait = partial(list, map(methodcaller("__call__"), [arrived.release, released.acquire]))
    thread = threading.Thread(target=work, args=[Engine(wait)])
    thread.start()
    arrived.acquire()
    try:
        yield thread
    finally:
        released.release()
        thread.join()


@pytest.mark.parametrize(
    "work",
    [in_backward, clearing_a_gradient, deleting_a_gradient, clearing_by_name, working_in_place],
)
def test_nothing_is_read_until_the_other_thread_has_left(work):
    values = iter([1, 2])
    with thread_stopped(work):
        assert SafeReader(is_inside_backward=False).read(values) == []
    assert SafeReader(is_inside_backward=False).read(values) == [1, 2]


def test_a_thread_that_is_elsewhere_does_not_matter():
    with thread_stopped(elsewhere):
        assert SafeReader(is_inside_backward=False).read(iter([1])) == [1]


def test_inside_backward_its_own_caller_does_not_matter_but_a_second_one_does():
    with thread_stopped(in_backward):
        assert SafeReader(is_inside_backward=True).read(iter([1])) == [1]
        with thread_stopped(in_backward):
            assert SafeReader(is_inside_backward=True).read(iter([1])) == []


def test_a_thread_that_has_moved_since_it_was_judged_stops_the_read():
    with thread_stopped(elsewhere) as thread:
        places = {key: (frame, frame.f_lasti) for key, frame in sys._current_frames().items()}
        frame, instruction = places[thread.ident]
        for place in (frame, instruction + 2), (frame.f_back, instruction):
            assert _core.list_if_threads_at(places | {thread.ident: place}, iter([1])) is None
