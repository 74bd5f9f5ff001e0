"""What limited a run: the busy part, the rule, and the CPU time that the rule needs."""

import re

import pytest

import gpuprobe
from fakes.codes import Nvml
from fakes.machine import GIB, MIB, gpu
from gpuprobe._track.bottleneck import judge
from gpuprobe._track.busy_part import busy_figures, find_busy_part, memory_growth
from gpuprobe._track.timeline import Sample, draw_as_text
from gpuprobe._track.usage import GpuUsage

NAMES = ("kernel", "sm", "tensor", "fp32", "memory", "to_gpu", "main_cpu", "workers_cpu")
# Measured on an H100, over 1.3 s of a small transformer's training. Copies are in MiB/s.
MEASURED = {
    "healthy, BF16": ((96, 86, 30, 3, 48, 47, 99, 0), "tensor_cores", "as they should"),
    "FP32 by mistake": ((96, 91, 6, 52, 12, 20, 100, 0), "fp32", "BF16"),
    "elementwise": ((94, 94, 0, 1, 85, 11, 100, 0), "memory", "fusing"),
    "pageable copies": ((30, 26, 9, 1, 15, 5822, 101, 0), "copies", "pinned"),
    "a busy worker": ((20, 17, 6, 1, 10, 10, 20, 101), "input", "less work for each item"),
    "a worker that waits": ((17, 15, 5, 0, 9, 9, 19, 1), "input", "faster storage"),
    "loading in the main process": (
        (18, 15, 5, 0, 9, 9, 100, 0),
        "host",
        "load the data in workers",
    ),
    "tiny batches": ((20, 7, 0, 0, 5, 75, 100, 0), "host", "larger batches"),
}
HEALTHY, INPUT_BOUND = MEASURED["healthy, BF16"][0], MEASURED["a busy worker"][0]
IMPORTING, ASLEEP = (0, 0, 0, 0, 0, 0, 100, 0), (0,) * 8


def sample(seconds, utilization=0, memory=GIB):
    figures = {"utilization_percent": utilization, "used_memory": memory, "process_memory": memory}
    return Sample._from_dict({"seconds": seconds, **figures})


def replay(*phases, **fields):
    """The GpuUsage of a run whose phases are (seconds, figures), read at the sampler's pace.

    As from NVML, the utilization is the mean over the last whole period of 0.2 s.
    """
    ticks = [figures for seconds, figures in phases for _ in range(round(seconds * 100))]

    def mean(name, start, end):
        return sum(tick[NAMES.index(name)] for tick in ticks[max(start, 0) : end]) / (end - start)

    times = range(0, len(ticks) + 1, 10)
    samples = [sample(t / 100, mean("kernel", t // 20 * 20 - 20, t // 20 * 20)) for t in times]
    activity = []
    for name in NAMES:
        period = {"main_cpu": 10, "workers_cpu": 50}.get(name, 100)
        for start in range(0, times[-1], period):
            end = min(start + period, times[-1])
            span = {"end": end / 100, "seconds": (end - start) / 100}
            activity.append({"name": name, "mean": mean(name, start, end), **span})
            if name == "to_gpu":
                activity.append({"name": "from_gpu", "mean": 0, **span})
    figures = busy_figures(samples, activity, find_busy_part(samples))
    return GpuUsage._from_dict({"processes": None, "shared": False, **figures, **fields})


@pytest.mark.parametrize("name", MEASURED)
def test_the_measured_runs_wherever_they_fall_between_readings(name):
    figures, bottleneck, words = MEASURED[name]
    for before in (0, 0.37, 10, 10.15, 10.5, 10.83, 10.95):
        for after in (0, 0.3, 2):
            verdict = judge(replay((before, IMPORTING), (1.3, figures), (after, IMPORTING)))
            assert (verdict[0], words in verdict[1]) == (bottleneck, True), (before, after, verdict)


@pytest.mark.parametrize(
    ("figures", "bottleneck"),
    [  # model-labelled, and not measured
        ((100, 98, 92, 1, 30, 5, 100, 0), "tensor_cores"),  # one large matrix product
        ((85, 65, 5, 2, 55, 20, 100, 0), "memory"),  # a language model that decodes
        ((98, 90, 40, 5, 50, 3000, 130, 900), "tensor_cores"),  # workers and copies that keep up
        ((55, 50, 20, 2, 25, 900, 70, 400), "input"),  # the CPU spins for as long as kernels run
        ((10, 9, 0, 1, 8, 44000, 5, 0), "copies"),  # pinned, with a thread that sleeps meanwhile
        ((99, 98, 0, 1, 3, 5, 100, 0), None),  # FP64
        ((99, 12, 2, 1, 4, 5, 100, 0), None),  # a rank that waits in NCCL
    ],
)
def test_other_kinds_of_run(figures, bottleneck):
    assert judge(replay((3, IMPORTING), (5, figures)))[0] == bottleneck


@pytest.mark.parametrize(("from_gpu", "bottleneck"), [(1.2e9, "copies"), (0.1e9, "host")])
def test_results_that_are_fetched_into_new_memory(from_gpu, bottleneck):
    """The first is from an H100, with .cpu() on 256 MiB at each step."""
    run = replay((2, (7, 6, 2, 0, 3, 2, 101, 0)), from_gpu_bytes_per_second=from_gpu)
    assert judge(run)[0] == bottleneck


def test_the_figures_are_those_of_the_busy_part():
    blip = (0.05, (60, 20, 0, 0, 5, 0, 100, 0))  # the model goes to the GPU
    card = replay((4, IMPORTING), blip, (6, IMPORTING), (2, HEALTHY), (3, IMPORTING))
    assert card.busy_seconds == pytest.approx(2, abs=0.15)
    figures = card.mean_utilization_percent, card.sm_activity_percent, card.memory_activity_percent
    assert figures == pytest.approx((96, 86, 48), rel=0.07)


def test_work_from_before_the_run_does_not_start_the_busy_part():
    """As on an H200, just after another process: NVML says 100% for the first 0.3 s."""
    shares = [100] * 4 + [0] * 30 + [95] * 20 + [0] * 5
    busy = find_busy_part([sample(tick / 10, share) for tick, share in enumerate(shares)])
    assert (busy.start, busy.seconds) == pytest.approx((3.3, 2), abs=0.05)
    assert find_busy_part([sample(tick / 10, 100) for tick in range(20)]).start == 0


def test_pauses_between_steps_belong_to_the_busy_part():
    card = replay((5, IMPORTING), *[(0.5, HEALTHY), (2, ASLEEP)] * 20)
    assert card.busy_seconds == pytest.approx(48, abs=0.5)
    assert judge(card)[0] == "input"


def test_sm_activity_never_exceeds_the_time_with_a_kernel():
    card = replay((1.2, (92, 92, 0, 0, 0, 0, 100, 0)))  # the samples' mean is only 77%
    assert 92 <= card.sm_activity_percent <= card.mean_utilization_percent <= 100


@pytest.mark.parametrize(
    ("phase", "fields", "words"),
    [
        ((2, HEALTHY), {"shared": True}, "another process shared"),
        ((2, HEALTHY), {"shared": None}, "may have shared"),
        ((2, HEALTHY), {"memory_activity_percent": None}, "no activity counters"),
        ((2, INPUT_BOUND), {"main_cpu_percent": None}, "CPU time is not known"),
        ((0.2, HEALTHY), {}, "less than 0.5 s"),
        ((2, IMPORTING), {}, "no sample saw a kernel"),
    ],
)
def test_what_cannot_be_told(phase, fields, words):
    bottleneck, advice = judge(replay(phase, (1, ASLEEP), **fields))
    assert (bottleneck, advice.startswith("Cannot tell"), words in advice) == (None, True, True)


@pytest.mark.parametrize(
    ("figures", "reasons", "is_blamed"),
    [
        (INPUT_BOUND, ["power_cap"], False),
        (HEALTHY, ["power_cap"], True),
        (INPUT_BOUND, ["hardware_thermal"], True),
    ],
)
def test_the_power_cap_is_not_blamed_for_a_gpu_that_waits(figures, reasons, is_blamed):
    card = replay((2.9, figures), throttled_seconds=2.0, slowdown_reasons=reasons)
    assert ("2.0 s, by" in str(card)) == is_blamed


@pytest.mark.parametrize(
    ("mebibytes_at", "rate"),
    [
        (lambda t: 1000 + 10 * t, 10),
        (lambda t: 1000 + 20 * (t // 2), 10),  # in the steps of a caching allocator
        (lambda t: 1000 * min(t + 1, 15), 0),  # a warm-up
        (lambda t: 1000 + 5000 * (t > 30), 0),  # a second phase
        (lambda t: 1000 + 500 * (t % 5), 0),  # each step frees what it took
        (lambda t: 1000 + t / 10, 0),  # too little to matter
    ],
)
def test_only_steady_growth_is_noted(mebibytes_at, rate):
    samples = [sample(t / 10, 90, int(mebibytes_at(t / 10) * MIB)) for t in range(601)]
    growth = memory_growth(samples, find_busy_part(samples))
    assert growth == pytest.approx(rate * MIB, rel=0.06)
    sizes = {"total_memory": 80 * GIB, "peak_memory": 20 * GIB}
    text = str(replay((1, HEALTHY), memory_growth_bytes_per_second=rate * MIB, **sizes))
    assert ("600 MiB a minute, which would fill the card in another 102 min" in text) == bool(rate)


def test_the_timeline_in_a_terminal():
    loads = [0, 0, 0, 50, 100, 100, None, 1, 0]
    samples = [sample(t, load, t * GIB) for t, load in enumerate(loads)]
    assert draw_as_text(samples, unicode=True).rows == [
        ("Memory, to 8 GiB", "▁▂▃▄▅▆▇█"),
        ("Kernels, to 100%", "__▄██?▁_"),
        ("", "0  8.0 s"),
    ]
    assert all(line.isascii() for _, line in draw_as_text(samples, unicode=False).rows)


def hold_a_context(seconds):
    import time

    inside.set_device(0)
    with gpuprobe.track() as tracker:
        time.sleep(seconds)
    return tracker.usage


def test_each_counter_reaches_its_field(machine):
    keys = {"sm_activity": 91, "tensor_activity": 6, "fp32_activity": 52, "memory_activity": 12}
    host = machine(gpu(utilization=96, to_gpu=20, from_gpu=3, **keys))
    usage = host.run(hold_a_context, 0.6)
    (card,) = usage.gpus
    assert {key: getattr(card, f"{key}_percent") for key in keys} == pytest.approx(keys)
    copies = card.to_gpu_bytes_per_second, card.from_gpu_bytes_per_second
    assert copies == pytest.approx((20 * MIB, 3 * MIB))
    assert card.bottleneck == "fp32"
    assert re.search(r"FP32 activity +52%.*FP32 arithmetic limited the run", str(usage), re.S)


def test_before_hopper_it_cannot_tell(machine):
    host = machine(gpu(utilization=96, fail={"nvmlGpmSampleGet": Nvml.NOT_SUPPORTED}))
    (card,) = host.run(hold_a_context, 0.6).gpus
    assert (card.bottleneck, "Hopper" in card.advice) == (None, True)
    assert card.mean_utilization_percent == pytest.approx(96)


def test_the_cpu_time_of_real_processes(machine):
    """A loaded machine stretches the run, so this compares seconds of CPU, and not percentages."""

    def run():
        import os
        import subprocess
        import sys
        import time

        from processes import children_of, wait_for_state

        def compute(seconds):
            end = time.process_time() + seconds
            while time.process_time() < end:
                pass

        def cpu_of(work):
            with gpuprobe.track(interval=100) as tracker:
                work()
                time.sleep(0.5)  # the workers are read no more often than this
            (card,) = tracker.usage.gpus
            percents = card.main_cpu_percent, card.workers_cpu_percent
            return [percent / 100 * card.busy_seconds for percent in percents]

        def start_workers():
            """One worker ends, and another, a grandchild, lives on."""
            if not os.fork():
                compute(0.2)
                os._exit(0)
            os.wait()
            worker.stdin.write(b"go\n")
            worker.stdout.readline()

        code = "import time; print(flush=True); input(); end = time.process_time() + 0.2\nwhile time.process_time() < end: pass\nprint(flush=True); input()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        worker = subprocess.Popen(["sh", "-c", '"$0" -Sc "$1"; :', sys.executable, code], **pipes)
        worker.stdout.readline()
        for pid in (worker.pid, *children_of(worker.pid)):
            wait_for_state(pid, "S")
        inside.set_device(0)
        seconds = cpu_of(lambda: compute(0.2)), cpu_of(start_workers)
        worker.communicate(b"\n")
        return seconds

    host = machine(gpu(utilization=20)).with_env(PYTHONWARNINGS="ignore")
    (main, idle_workers), (_, workers) = host.run(run)
    assert main >= 0.19
    assert idle_workers < 0.05
    assert workers >= 0.34  # /proc rounds each of four times down, by up to 0.01 s
