"""The steps of the self-test, as they run in a child process.

Each step first tells the parent which GPUs to suspect if it never ends, and then sends its finding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import compress, permutations
from typing import Any

from gpuprobe import _core
from gpuprobe._base import progress_bar
from gpuprobe._base.jobs import Emit
from gpuprobe._base.report import Finding, finding
from gpuprobe._devices.child_context import make_context
from gpuprobe._memory.allocation import memory_info
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.status import Status
from gpuprobe._render.units import plural, size
from gpuprobe._stress import burn_in, card_changes, step_findings
from gpuprobe._stress.gpu_lookup import identify, identity_of
from gpuprobe._stress.memory_findings import memory_finding

_EVERYTHING = 2**63 - 1
# What is free beside a job may be what its next step needs, so the test takes little of it.
_SHARE_BESIDE_A_JOB, _MOST_BESIDE_A_JOB = 0.25, 256 << 20
_SMALL_BUFFERS = 16 << 20  # about what the steps take besides the memory test and the boards
_INTEGRATED_MEMORY = 1 << 30
_CPU_SHARE = 0.6  # the share of the progress bar for the CPU's Game of Life


class _Steps:
    def __init__(self, emit: Emit, plan: dict[str, Any], gpus: list[dict[str, Any]]) -> None:
        self.emit, self.plan = emit, plan
        self.gpus = {fields["index"]: DeviceProperties._from_dict(fields) for fields in gpus}
        self.before = Status._from_dict(plan["status"])
        # Sends empty events during a long step, so that the parent does not report a hang.
        self.still_working = progress_bar.emitting(lambda event: emit({}))
        self.failed = False
        self.proven: set[int] = set()  # the GPUs that have finished a Game of Life
        self.boards = b"", b""  # the first generation, and the CPU's last generation
        self.neighbours: dict[int, str] = {}  # for each GPU that may be shared, a phrase saying so

    def begin(self, step: str, suspects: list[int]) -> None:
        self.emit({"step": step, "suspects": suspects})

    def send(self, item: Finding) -> None:
        if item.verdict == "fail":
            self.failed = True
            if item.id == f"selftest.{self.plan['fault']}":
                message = f"{item.message} (a fault was injected on purpose)"
                item = item._replace(message=message, fix=None)
        self.emit({"finding": item.to_dict()})

    def report_cleanup(self, result: _core.StepVerdict) -> None:
        if trouble := result["cleanup"]:
            self.send(finding("selftest.cleanup", "fail", f"Cleaning up: {trouble}"))

    @contextmanager
    def watching_cards(self) -> Iterator[None]:
        """Send what NVML reports of the cards during these steps, even if a step raises."""
        known = [gpu for gpu in self.gpus.values() if self.before._card_of(gpu.uuid)]
        # NVML starts in another thread, so that it does not delay the slower start of CUDA.
        before = self.before, self.plan["status_at"]
        starting = ThreadPoolExecutor(1).submit(card_changes.CardWatcher, known, *before)
        try:
            yield
        finally:
            if known:
                self.send_card_changes(starting.result())

    def send_card_changes(self, cards: card_changes.CardWatcher) -> None:
        cards.read_counters()
        findings: list[Finding] = []
        for facts in cards.facts():
            readings = {"Xids": facts.sampled.get("xids"), "new faults": facts.now.card}
            readings |= facts.growth_of_known_counters() if facts.now.card else {}
            findings += card_changes.judge(facts) + card_changes.unwatched(facts.gpu, readings)
        self.failed |= any(item.verdict == "fail" for item in findings)
        self.emit({"card_changes": [item.to_dict() for item in findings], "stage": "steps"})

    def start_gpu(self, index: int) -> None:
        """Make the GPU's context, and note whether it may have a neighbour."""
        gpu = self.gpus[index]
        make_context(self.emit, gpu)
        _core.smoke_test(index)
        shared = self.before._is_shared(gpu.uuid, _core.is_plainly_empty(index))
        if shared:
            self.neighbours[index] = "another process computes on this GPU"
        elif shared is None:
            self.neighbours[index] = "another process may be computing on this GPU"

    def room(self, index: int) -> int:
        """Return the bytes that the test may take."""
        if index not in self.neighbours:
            return _EVERYTHING
        return min(int(memory_info(index).free * _SHARE_BESIDE_A_JOB), _MOST_BESIDE_A_JOB)

    def has_room(self, index: int) -> bool:
        """Say whether the steps fit beside the GPU's neighbour, and send a skip if not."""
        boards = 2 * _core.life_board_bytes(self.plan["width"], self.plan["height"])
        if self.room(index) >= boards + _SMALL_BUFFERS:
            return True
        message = (
            f"GPU {index} was not tested: {self.neighbours[index]}, and may need the "
            f"{size(memory_info(index).free)} that is free"
        )
        item = finding("selftest.error", "skip", message, device=index)
        self.send(item._replace(unchecked=f"GPU {index}", required=True))
        return False

    def memory_to_test(self, gpu: DeviceProperties) -> int:
        wanted: int | None = self.plan["memory"]
        if gpu.integrated:  # taking all of the host's memory can freeze it
            wanted = _INTEGRATED_MEMORY if wanted is None else wanted
            wanted = min(wanted, (gpu.total_memory or 0) // 4)
        return min(_EVERYTHING if wanted is None else wanted, self.room(gpu.index or 0))

    def memory(self, index: int) -> None:
        gpu, inject = self.gpus[index], self.plan["fault"] == "memory"
        self.begin("The memory test", [index])
        result = _core.test_memory(index, self.memory_to_test(gpu), inject, self.still_working)
        self.report_cleanup(result)
        neighbour = self.neighbours.get(index)
        self.send(memory_finding(gpu, result["memory"], self.plan["memory"], neighbour))

    def compute(self, index: int) -> None:
        self.begin("The compute test", [index])
        seed, faulty_unit = self.plan["seed"], "fp32" if self.plan["fault"] == "compute" else None
        result = _core.test_compute(index, seed, faulty_unit, self.still_working)
        self.report_cleanup(result)
        self.send(step_findings.compute_finding(self.gpus[index], result["units"], seed))

    def link(self, source: int, target: int, inject: bool) -> None:
        self.begin(f"The copy from GPU {source} to GPU {target}", [source, target])
        result = _core.test_link(source, target, inject)
        self.report_cleanup(result)
        self.send(step_findings.link_finding(self.gpus[source], self.gpus[target], result))

    def reference(self, update: progress_bar.Update) -> None:
        """Play the Game of Life on the CPU, while CUDA starts in another thread."""
        self.begin("The CPU's Game of Life", [])
        width, height, generations = (self.plan[key] for key in ("width", "height", "generations"))
        pool = ThreadPoolExecutor(1)
        starts = {index: pool.submit(self.start_gpu, index) for index in self.gpus}
        start = _core.life_board(width, height, self.plan["seed"])
        self.boards = start, _core.life_on_cpu(start, width, height, generations, update)
        for index, started in starts.items():
            self.emit({"step": "CUDA's start", "suspects": [index], "is_start": True})
            started.result()

    def play(self, devices: list[int], inject: bool = False) -> _core.LifeVerdict:
        unproven = [index for index in devices if index not in self.proven]
        self.begin("The Game of Life", list(dict.fromkeys(unproven or devices)))
        shape = self.plan["width"], self.plan["height"], self.plan["generations"]
        result = _core.life_on_gpus(*self.boards, *shape, devices, inject, self.still_working)
        self.proven.update(devices)
        self.report_cleanup(result)
        return result

    def blame(self, devices: list[int], wrong_cells: list[int]) -> tuple[list[int], str, str]:
        """Find the GPUs at fault for a wrong board, with the cause and the fix in words.

        Wrong cells spread across slabs, so each GPU then plays the whole board alone.
        """
        faulty = list(dict.fromkeys(devices))
        if len(faulty) > 1:
            faulty = [index for index in faulty if any(self.play([index])["wrong_cells"])]
        affected = list(dict.fromkeys(compress(devices, wrong_cells)))
        names = " and ".join(identify(self.gpus[index]) for index in faulty or affected)
        if faulty:
            return faulty, f"{names} computes wrongly", step_findings.BAD_GPU
        cause = f"they are on {names}, but every GPU is right alone: suspect the links"
        return affected, cause, step_findings.BAD_LINK

    def life(self, devices: list[int], inject: bool) -> None:
        result = self.play(devices, inject)
        shape = {name: self.plan[name] for name in ("width", "height", "generations", "seed")}
        evidence = {"devices": devices, **shape, **step_findings.figures(result)}
        noun = "GPU" if len(set(devices)) == len(devices) else "slab"
        title = f"Life on {plural(len(devices), noun)}"
        if wrong := sum(result["wrong_cells"]):
            suspects, cause, fix = self.blame(devices, result["wrong_cells"])
            place = f"row {result['first_wrong_row']}, column {result['first_wrong_column']}"
            message = f"{title}: {plural(wrong, 'wrong cell')}, the first at {place}; {cause}"
            if len(suspects) == 1:
                evidence |= identity_of(self.gpus[suspects[0]])
            evidence["suspects"] = suspects
            self.send(finding("selftest.life", "fail", message, fix=fix, **evidence))
        else:
            board = f"{shape['width']} x {shape['height']} cells"
            age = plural(shape["generations"], "generation")
            message = f"{title}: all {board} equal the CPU's after {age}"
            self.send(finding("selftest.life", "pass", message, **evidence))

    def burn(self) -> None:
        self.begin(burn_in.STEP, list(self.gpus))
        watcher = burn_in.BurnWatcher(self.emit, list(self.gpus.values()), self.plan, self.before)
        loads = [(index, self.memory_to_test(gpu)) for index, gpu in self.gpus.items()]
        seed, seconds = self.plan["seed"], self.plan["seconds"]
        result = _core.burn_in(loads, seed, seconds, watcher.watch, self.still_working)
        for state in watcher.states:
            if state["error"]:
                raise state["error"]
        self.report_cleanup(result)


def alone(emit: Emit, gpu: dict[str, Any], plan: dict[str, Any]) -> None:
    """Run the tests that need only one GPU."""
    steps, index = _Steps(emit, plan, [gpu]), gpu["index"]
    with steps.watching_cards():
        steps.start_gpu(index)  # before the first step's shorter time limit: CUDA can start slowly
        if steps.has_room(index):
            if plan["memory"] != 0:
                steps.memory(index)
            steps.compute(index)


def _links_and_life(steps: _Steps, devices: list[int]) -> list[Callable[[], None]]:
    fault = steps.plan["fault"]
    pairs = list(permutations(steps.gpus, 2))
    if not pairs:
        message = "No link was tested: that takes two different GPUs"
        steps.send(finding("selftest.peer", "skip", message))
        pairs = [(devices[0], devices[0])] if fault == "peer" else []
    counts = range(min(steps.plan["startwith"], len(devices)), len(devices) + 1)
    return [
        *(partial(steps.link, *pair, fault == "peer" and pair == pairs[0]) for pair in pairs),
        *(partial(steps.life, devices[:n], fault == "life" and n == counts[-1]) for n in counts),
    ]


def together(emit: Emit, gpus: list[dict[str, Any]], plan: dict[str, Any], failed: bool) -> None:
    """Test the links, play Life and run any burn-in. `failed` says whether an earlier test failed."""
    steps, share = _Steps(emit, plan, gpus), burn_in.SHARE_BEFORE if plan["seconds"] else 1
    update = progress_bar.part(progress_bar.emitting(emit), 0, share)
    with steps.watching_cards():
        steps.reference(progress_bar.part(update, 0, _CPU_SHARE))
        work = _links_and_life(steps, [gpu["index"] for gpu in gpus])
        for done, step in enumerate(work, 1):
            step()
            update(_CPU_SHARE + (1 - _CPU_SHARE) * done / len(work))
    if plan["seconds"] and (failed or steps.failed):
        message = "Soak: not begun, since a test had failed"
        item = finding("selftest.soak", "skip", message, rounds=0, seconds=0.0)
        steps.send(item._replace(unchecked="the burn-in"))
    elif plan["seconds"]:
        steps.burn()
