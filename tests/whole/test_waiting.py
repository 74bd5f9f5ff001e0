"""Nothing waits without a limit for the trial lock, NVML or CUDA's start. A wait is not a hang.

NVML gets 10 s for a call and 30 s to start, so the slow cases of a test all run side by side.
"""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpuprobe
from fakes.codes import Nvml
from fakes.machine import GIB, MIB, gpu, uuid
from fakes.root import problems

TINY_SELFTEST = {"width": 9, "height": 9, "repetitions": 1, "memory": 4096}
# Its argument is the number of seconds for which it has stamps, which gpu_lock.c explains.
# The product's sockets get the suffix of fakes/sockets.c, so the stranger adds it too.
STRANGER = f"""
import os, signal, socket, sys, time
suffix = 0
for letter in os.environ["FAKE_MACHINE"].encode():
    suffix = (suffix * 31 + letter) % 2**32
listener = socket.socket(socket.AF_UNIX)
listener.bind(f"\\0gpuprobe/{uuid(0)}/{{suffix:x}}")
listener.listen()
stamps = [socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(int(sys.argv[1]))]
for second, stamp in enumerate(stamps, int(time.time())):
    stamp.bind(f"\\0gpuprobe/{uuid(0)}/{{second}}/{{suffix:x}}")
print(flush=True)
signal.pause()
"""
TRIAL = """
import gpuprobe
from fakes import inside
inside.change("fail.cudaMalloc", "hang")
gpuprobe.max_alloc()
"""


def quick_gpu(**keys):
    return gpu(skips_copies_from=64 * MIB, **keys)


@contextlib.contextmanager
def running(host, *arguments):
    with host.start(*arguments) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def hung_trial(host):
    with running(host, "-c", TRIAL) as trial:
        host.wait_for("cudaMalloc", trial)
        yield trial


@contextlib.contextmanager
def stopped_trial(host):
    with hung_trial(host) as trial:
        trial.send_signal(signal.SIGSTOP)
        yield


@contextlib.contextmanager
def stranger(host):
    with running(host, "-c", STRANGER, 0) as process:
        assert process.stdout.readline()
        yield


def side_by_side(cases):
    """Run each function in its own thread, and return the results by name."""
    with ThreadPoolExecutor(len(cases)) as pool:
        started = {name: pool.submit(case) for name, case in cases.items()}
    return {name: future.result() for name, future in started.items()}


def check_with_a_tiny_selftest(board):
    import functools

    from gpuprobe._check import under_load

    under_load.selftest = functools.partial(gpuprobe.selftest, **board)
    return gpuprobe.check(selftest=True, timeout=30)


@pytest.mark.sweep
@pytest.mark.parametrize("holder", [stopped_trial, stranger])
def test_a_lock_that_is_never_released_is_named_and_is_no_hung_gpu(machine, holder):
    def beside_holder(ask):
        host = machine(quick_gpu())  # each case has its own, and so meets the whole wait

        def case():
            with holder(host):
                return ask(host)

        return case

    answers = side_by_side(
        {
            "check": beside_holder(lambda host: host.json("check", "--timeout", 30)),
            "check --selftest": beside_holder(
                lambda host: host.run(check_with_a_tiny_selftest, TINY_SELFTEST)
            ),
            "selftest": beside_holder(lambda host: host.call("selftest", **TINY_SELFTEST)),
            "bench": beside_holder(lambda host: host.call("bench")),
            "max_alloc": beside_holder(lambda host: host.call("max_alloc")),
            "memory_info": beside_holder(lambda host: host.call("memory_info")),
        }
    )
    [lock] = [item for item in answers["check"]["findings"] if item["id"] == "gpu.lock"]
    assert (lock["verdict"], "lock" in lock["message"]) == ("warn", True)
    assert f"gpuprobe/{uuid(0)}" in lock["fix"]
    # A stopped trial has a context, so it is a neighbour too, and check spares it the self-test.
    report = answers["check --selftest"]
    assert (problems(report), report.ok) == ([("gpu.lock", "warn", 0)], holder is stranger)
    assert answers["selftest"].ok
    assert "copy" in {item.name for item in answers["bench"].results}
    largest = answers["max_alloc"]
    assert (largest.measured, largest > 77 * GIB, "lock" in largest.reason) == (False, True, True)
    assert answers["memory_info"].free > 78 * GIB


@pytest.mark.sweep
def test_the_wait_for_the_lock_does_not_count_against_a_shorter_timeout(machine):
    """The holder always has a recent stamp, as a queue of trials has, so the wait takes its full 10 s."""
    host = machine(gpu())
    with running(host, "-c", STRANGER, 60) as holder:
        assert holder.stdout.readline()
        report = host.call("check", timeout=8)
    assert (report.ok, problems(report)) == (True, [("gpu.lock", "warn", 0)])


def test_status_does_not_ask_for_the_lock(machine):
    def run():
        import signal

        signal.alarm(60)
        return gpuprobe.status().gpus[0].shared

    host = machine(gpu())
    with hung_trial(host):
        assert host.run(run) is True


def interrupt(work, call):
    """Press Ctrl-C once the work is in that call of the fakes, and say what the work raised."""
    import os
    import signal
    import threading
    import time

    def press():
        while not inside.calls(call):
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    function = eval(f"lambda: gpuprobe.{work}")  # Python exits after a Ctrl-C that leaves eval()
    threading.Thread(target=press, daemon=True).start()
    try:
        function()
    except KeyboardInterrupt:
        # Had it waited for the limit, NVML would now be known to hang, and would fail at once.
        inside.change(f"fail.{call}", None)
        return "interrupted", len(gpuprobe.status().gpus), inside.held()
    return "returned"


@pytest.mark.parametrize("work", ["status()", "max_alloc()", "track().__enter__()"])
@pytest.mark.parametrize("call", ["nvmlDeviceGetMemoryInfo_v2", "nvmlInit_v2"])
def test_ctrl_c_ends_a_wait_for_nvml(machine, work, call):
    """The call is slow and not hung, or the second status() would wait behind NVML's start."""
    keys = {"slow.nvmlInit_v2": 1500} if call == "nvmlInit_v2" else {"fail": {call: "hang"}}
    assert machine(gpu(), **keys).run(interrupt, work, call) == ("interrupted", 1, {})


@pytest.mark.parametrize(
    ("work", "call"),
    [
        ("devices()", "cuInit"),
        ("get_gpu_info(0)", "cuInit"),
        ("device_properties(0)", "cuInit"),
        ("max_alloc()", "cuInit"),
        ("kernel_config()", "cuInit"),
        ("_core.versions()", "cudaDriverGetVersion"),
    ],
)
def test_ctrl_c_ends_a_wait_for_cuda_to_start(machine, work, call):
    """The fakes answer nothing while cuInit hangs, so Ctrl-C is pressed from outside."""
    host = machine(gpu(), fail={call: "hang"})
    code = f"import gpuprobe\ntry: gpuprobe.{work}\nexcept KeyboardInterrupt: print('interrupted')"
    with running(host, "-c", code) as process:
        host.wait_for(call, process)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stdout.read()) == (0, "interrupted\n")


def test_a_start_of_cuda_that_takes_too_long_is_an_error_until_it_ends(machine):
    def run():
        import time

        from gpuprobe import _core

        def ask():
            try:
                return len(gpuprobe.devices())
            except gpuprobe.CudaError as error:
                return str(error)

        _core.set_time_limit("cuda", 0.2)
        answers = [ask(), ask(), len(gpuprobe.status().gpus)]
        while ask() != 1:
            time.sleep(0.05)
        return [*answers, inside.calls("cudaGetDeviceCount")]

    error = (
        "cudaGetDeviceCount failed with cudaErrorTimeout (909): wait operation timed out. "
        "The driver does not answer. `gpuprobe doctor` looks for the cause."
    )
    assert machine(gpu(), **{"slow.cuInit": 2500}).run(run) == [error, error, 1, 2]


def test_ctrl_c_ends_a_wait_for_a_hung_trial(machine):
    def run():
        import signal

        def press(*_):
            raise KeyboardInterrupt

        gpuprobe.devices()
        signal.signal(signal.SIGALRM, press)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            return gpuprobe.max_alloc()
        except KeyboardInterrupt:
            return "interrupted", inside.held(), inside.calls("nvmlInit_v2")

    host = machine(gpu())
    with hung_trial(host):
        # NVML is asked only after the wait, so it was the wait that ended.
        assert host.run(run) == ("interrupted", {}, 0)


def lines_until(process, last):
    lines = []
    for line in process.stdout:
        lines.append(line.strip())
        if last(lines):
            break
    return lines


def watch_metrics(host, until):
    """The values of gpuprobe_up under --watch, without repeats, until there are so many."""

    def values(lines):
        ups = [line[-1] for line in lines if line.startswith("gpuprobe_up ")]
        return "".join(up for up, before in zip(ups, ["", *ups], strict=False) if up != before)

    with running(host, "-m", "gpuprobe", "status", "--prometheus", "--watch", 0.05) as process:
        return values(lines_until(process, lambda lines: len(values(lines)) == until))


def use_gpu_usage(host):
    (host.folder / "pytest.ini").touch()
    (host.folder / "test_it.py").write_text("def test_one(): pass\ndef test_two(): pass\n")
    return host.python("-m", "pytest", "--gpu-usage=5", "-p", "no:hypothesispytest")


def status_error():
    try:
        return gpuprobe.status()
    except gpuprobe.Error as error:
        return error


def tracked_usage():
    with gpuprobe.track() as tracker:
        pass
    return tracker.usage


def usage_after_the_sampler_hung():
    import time

    call = "nvmlDeviceGetMemoryInfo_v2"
    with gpuprobe.track(interval=0.01) as tracker:
        next_call = inside.calls(call) + 1
        inside.change(f"fail.{call}", "hang")
        while inside.calls(call) < next_call:
            time.sleep(0.01)
    return tracker.usage


@pytest.mark.sweep
@pytest.mark.parametrize(
    "call", ["nvmlDeviceGetMemoryInfo_v2", pytest.param("nvmlInit_v2", marks=pytest.mark.sweep)]
)
def test_everything_ends_when_nvml_hangs(machine, call):
    def on_hung_nvml(ask):
        host = machine(gpu(hidden=20 * GIB), fail={call: "hang"})
        return lambda: ask(host)

    later = machine(gpu(), fail={"nvmlDeviceGetCount_v2": "hang@2"})
    sampling = machine(gpu(), fail={"nvmlEventSetWait_v2": "hang"})  # only a sampler calls this
    healthy = machine(gpu())
    answers = side_by_side(
        {
            "metrics": on_hung_nvml(lambda host: watch_metrics(host, until=1)),
            "metrics later": lambda: watch_metrics(later, until=2),
            "pick": on_hung_nvml(lambda host: host.cli("status", "--pick", 1, "--wait", 2)),
            "plugin": on_hung_nvml(use_gpu_usage),
            "status": on_hung_nvml(lambda host: host.run(status_error)),
            "track": on_hung_nvml(lambda host: host.run(tracked_usage)),
            "track later": lambda: sampling.run(tracked_usage),
            "sampler": lambda: healthy.run(usage_after_the_sampler_hung),
            "max_alloc": on_hung_nvml(lambda host: host.call("max_alloc")),
        }
    )
    assert (answers["metrics"], answers["metrics later"]) == ("0", "10")
    pick, plugin = answers["pick"], answers["plugin"]
    assert (pick.returncode, pick.stdout, call in pick.stderr) == (1, "", True)
    assert (plugin.returncode, "2 passed" in plugin.stdout) == (0, True)
    assert "Not all could be measured" in plugin.stdout
    assert call in str(answers["status"])
    assert (answers["track"].gpus, call in answers["track"].reason) == ((), True)
    assert (answers["track later"].gpus, "NVML" in answers["track later"].reason) == ((), True)
    assert "waiting for nvmlDeviceGetMemoryInfo_v2" in answers["sampler"].reason
    largest = answers["max_alloc"]
    assert (largest.measured, 57 * GIB < largest < 60 * GIB) == (False, True)


def test_a_watch_goes_on_after_an_error_of_nvml(machine):
    fault = {"nvmlDeviceGetCount_v2": f"{Nvml.UNKNOWN}@2"}
    assert watch_metrics(machine(gpu(), fail=fault), until=3) == "101"
    host = machine(gpu(), fail=fault)
    with running(host, "-m", "gpuprobe", "status", "--json", "--watch", 0.05) as process:
        readings = map(json.loads, lines_until(process, lambda lines: len(lines) == 3))
        assert [len(reading.get("gpus", ())) for reading in readings] == [1, 0, 1]


def test_a_wait_for_a_gpu_goes_on_after_an_error_of_nvml(machine):
    host = machine(gpu(), fail={"nvmlDeviceGetCount_v2": f"{Nvml.UNKNOWN}@1"})
    assert host.json("status", "--pick", 1, "--wait", 60)["uuids"] == [uuid(0)]
