"""Under xdist, tests whose min_free_memory does not fit together take turns on a GPU."""

import os
import signal
import time

import pytest

from fakes.machine import gpu
from gpuprobe._plugin.memory_queue import Room, Worker, may_start
from plugin.pytest_runs import outcomes, run

PRELUDE = """
import time
from pathlib import Path
from fakes.frameworks import CachingTorch, start_cupy
torch = CachingTorch()
def needs(gibs): return pytest.mark.gpu(min_free_memory=f"{gibs}GiB")
def wait_until(is_true):
    for _ in range(3000):
        if is_true():
            return
        time.sleep(0.01)
    raise TimeoutError
def someone_waits():
    (queue,) = Path(os.environ["TMPDIR"]).glob("*.queue")
    return queue.read_text().count('"wanted": {"') > 1
"""


@pytest.mark.sweep
def test_large_tests_take_turns_and_small_ones_run_together(machine):
    """Each worker runs every test. Neither a cache nor a failed test's traceback keeps memory."""
    tests = """
@needs(48)
def test_large(worker_id):
    tensor = torch.empty(48)
    if not Path("waited").exists():
        wait_until(someone_waits)
        Path("waited").touch()
@needs(48)
@pytest.mark.xfail(raises=ZeroDivisionError, strict=True)
def test_fails():
    tensor = torch.empty(48)
    1 / 0
@needs(48)
def test_cupy(): assert start_cupy().empty(48).data.mem.ptr
@needs(38)
def test_small(worker_id):
    tensor = torch.empty(38)
    Path(f"{worker_id}.small").touch()
    wait_until(lambda: len(list(Path().glob("*.small"))) == 2)
@pytest.fixture(scope="class")
def model(): return torch.empty(48)
class TestShared:
    @needs(50)
    @pytest.mark.parametrize("n", range(3))
    def test_it(self, model, n): time.sleep(0.05)
"""
    code, out = run(machine(gpu()), PRELUDE + tests, "-n2", "--dist=each")
    assert (code, "12 passed, 2 xfailed" in out) == (0, True), out


@pytest.mark.sweep
def test_a_worker_that_dies_frees_its_turn_and_the_wait_is_no_timeout(machine):
    """The turn is held for 2 s after the death, which is longer than the second test's timeout."""
    tests = """
@needs(48)
def test_dies():
    Path("started").touch()
    tensor = torch.empty(48)
    wait_until(someone_waits)
    os._exit(1)
def test_second_of_the_first_worker(): pass
def test_start(): wait_until(Path("started").exists)
@needs(48)
@pytest.mark.timeout(1.5)
def test_waits(): torch.empty(48)
"""
    _, out = run(machine(gpu()), PRELUDE + tests, "-n2")
    assert (outcomes(out)["test_dies"], outcomes(out)["test_waits"]) == ("FAILED", "PASSED")


@pytest.mark.sweep
def test_ctrl_c_ends_the_wait(machine):
    tests = """
@needs(48)
def test_it(worker_id):
    wait_until(someone_waits)
    Path(f"{worker_id}.began").touch()
    time.sleep(100)
"""
    host = machine(gpu())
    (host.folder / "pytest.ini").touch()
    (host.folder / "test_it.py").write_text(f"import os, pytest\n{PRELUDE}{tests}")
    arguments = ["-m", "pytest", "-n2", "--dist=each", "-p", "no:hypothesispytest"]
    process = host.with_env(TMPDIR=str(host.folder)).start(*arguments, start_new_session=True)
    while not list(host.folder.glob("*.began")):
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert (process.returncode, "INTERNALERROR" in out) == (pytest.ExitCode.INTERRUPTED, False)
    assert not list(host.folder.glob("gpuprobe*"))


def runs(**wanted):
    return {"wanted": wanted, "is_running": True}


def waits(**wanted):
    return {"wanted": wanted}


def keeps(**kept):
    return {"kept": kept}


@pytest.mark.parametrize(
    ("queue", "starting"),
    [
        ([waits(a=100), waits(a=1)], [0]),  # a test may need all of the GPU
        ([runs(a=50), waits(a=49)], [1]),
        ([runs(a=50), waits(a=50)], []),  # the second context does not fit
        ([runs(a=30), waits(a=90), waits(a=30)], []),  # small tests do not starve a large one
        ([runs(a=30), waits(a=60), waits(a=5)], [1, 2]),
        ([runs(a=90), waits(a=90), waits(b=90)], [2]),
        ([runs(b=90), waits(a=60, b=60), waits(a=60)], []),
        ([keeps(a=60), waits(a=60)], []),  # the first worker is still running other tests
        ([keeps(a=0), waits(a=100)], [1]),
        ([waits(a=60), waits(a=60) | keeps(a=50), runs(b=1)], [1]),
        ([waits(a=90) | keeps(a=20), waits(a=90) | keeps(a=20)], [0]),
    ],
)
def test_whose_turn_it_is(queue, starting):
    idle = {"wanted": {}, "is_running": False, "kept": {}, "died_at": None}
    workers = [Worker(idle | state, pid=pid) for pid, state in enumerate(queue)]
    rooms = dict.fromkeys("ab", Room(free=100, context=1))
    waiting = [worker for worker in workers if worker["wanted"] and not worker["is_running"]]
    assert [w["pid"] for w in waiting if may_start(w, workers, rooms)] == starting
