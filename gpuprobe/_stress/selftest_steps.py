"""The steps of the self-test, as they run in a child process.

Each is announced with the GPUs to suspect if it never ends, and then sends its finding.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import TYPE_CHECKING, Any, TypeVar

from gpuprobe import _core
from gpuprobe._base.report import Finding, finding
from gpuprobe._machine.properties import DeviceProperties
from gpuprobe._render.units import plural, size
from gpuprobe._stress import progress_bar
from gpuprobe._stress.roster import identify

if TYPE_CHECKING:
    from gpuprobe._base.jobs import Emit

    _Verdict = TypeVar("_Verdict", bound=_core.StepVerdict)

_EVERYTHING = 2**63 - 1
_INTEGRATED_MEMORY = 1 << 30
_BAD_GPU = "Run it again with the same seed. If it fails again, take the GPU out of service."
_BAD_LINK = (
    "Turn off the IOMMU or PCIe ACS, or keep programs from using the link (NCCL_P2P_DISABLE=1)."
)


def _figures(result: _core.StepVerdict) -> dict[str, Any]:
    return {name: value for name, value in result.items() if name != "cleanup"}


class _Steps:
    def __init__(self, emit: Emit, plan: dict[str, Any], gpus: list[dict[str, Any]]) -> None:
        self.emit, self.plan = emit, plan
        self.gpus = {fields["index"]: DeviceProperties._from_dict(fields) for fields in gpus}
        self.failed = False
        self.proven: set[int] = set()  # the GPUs that have got through a Game of Life
        self.boards = b"", b""

    def begin(self, step: str, suspects: list[int]) -> None:
        self.emit({"step": step, "suspects": suspects})

    def send(self, key: object, item: Finding) -> None:
        if item.verdict == "fail":
            self.failed = True
            if item.id == f"selftest.{self.plan['fault']}":
                message = f"{item.message} (a fault was injected on purpose)"
                item = item._replace(message=message, fix=None)
        self.emit({"key": f"{item.id} {key}", "finding": item.to_dict()})

    def cleaned(self, result: _Verdict) -> _Verdict:
        """Report it if the step could not clean up after itself."""
        if trouble := result["cleanup"]:
            self.send("", finding("selftest.cleanup", "fail", f"Cleaning up: {trouble}"))
        return result

    def identity(self, index: int) -> dict[str, Any]:
        gpu = self.gpus[index]
        return {"device": index, "uuid": gpu.uuid, "pci_bus_id": gpu.pci_bus_id}

    def memory(self, index: int, inject: bool = False, only_failure: bool = False) -> None:
        gpu, wanted = self.gpus[index], self.plan["memory"]
        self.begin("The memory test", [index])
        limit = wanted or (_INTEGRATED_MEMORY if gpu.integrated else _EVERYTHING)
        if gpu.integrated:  # taking all of the host's memory can freeze it
            limit = min(limit, (gpu.total_memory or 0) // 4)
        result = self.cleaned(_core.test_memory(index, limit, inject, None))
        evidence = {**self.identity(index), **_figures(result)}
        if result["bad_words"]:
            message = (
                f"Memory of {identify(gpu)}: {plural(result['bad_words'], 'bad word')} in "
                f"{size(result['bytes'])}, the first at offset {result['first_bad_offset']:#x}"
            )
            self.send(index, finding("selftest.memory", "fail", message, fix=_BAD_GPU, **evidence))
        elif not only_failure:
            message = f"Memory of GPU {index}: {size(result['bytes'])} held both patterns"
            short = result["bytes"] < wanted if wanted else bool(gpu.integrated)
            if short:
                message += (
                    "; only part of an integrated GPU is tested, since it shares its memory with the host"
                    if gpu.integrated
                    else "; no more was free"
                )
            self.send(
                index, finding("selftest.memory", "warn" if short else "pass", message, **evidence)
            )

    def link(self, source: int, target: int, inject: bool) -> None:
        self.begin(f"The copy from GPU {source} to GPU {target}", [source, target])
        result = self.cleaned(_core.test_link(source, target, inject))
        evidence = {**self.identity(source), "peer": target, **_figures(result)}
        route = (
            "on one GPU"
            if source == target
            else "direct"
            if result["direct"]
            else "through the host"
        )
        if result["bad_bits"]:
            message = (
                f"Copy from {identify(self.gpus[source])} to {identify(self.gpus[target])}, {route}: "
                f"{plural(result['bad_bits'], 'wrong bit')}, "
                f"the first at offset {result['first_bad_offset']:#x}"
            )
            item = finding("selftest.peer", "fail", message, fix=_BAD_LINK, **evidence)
        else:
            message = f"Copy from GPU {source} to GPU {target}, {route}: intact"
            item = finding("selftest.peer", "pass", message, **evidence)
        self.send((source, target), item)

    def reference(self, update: progress_bar.Update) -> None:
        self.begin("The CPU's Game of Life", [])
        width, height = self.plan["width"], self.plan["height"]
        start = _core.life_board(width, height, self.plan["seed"])
        self.boards = (
            start,
            _core.life_on_cpu(start, width, height, self.plan["generations"], update),
        )

    def play(self, devices: list[int], inject: bool = False) -> _core.LifeVerdict:
        unproven = [index for index in devices if index not in self.proven]
        self.begin("The Game of Life", list(dict.fromkeys(unproven or devices)))
        shape = self.plan["width"], self.plan["height"], self.plan["generations"]
        result = self.cleaned(_core.life_on_gpus(*self.boards, *shape, devices, inject, None))
        self.proven.update(devices)
        return result

    def blame(self, devices: list[int], wrong_cells: list[int]) -> tuple[list[int], str]:
        """Find the GPUs at fault for a wrong board, and say so in words.

        Wrong cells spread across slabs, so each GPU gets to play the whole board alone.
        """
        distinct = list(dict.fromkeys(devices))
        alone = (
            distinct
            if len(distinct) == 1
            else [i for i in distinct if any(self.play([i])["wrong_cells"])]
        )
        holders = list(
            dict.fromkeys(i for i, wrong in zip(devices, wrong_cells, strict=True) if wrong)
        )
        names = " and ".join(identify(self.gpus[index]) for index in alone or holders)
        if alone:
            return alone, f"{names} computes wrongly"
        return holders, f"they are on {names}, but every GPU is right alone: suspect the links"

    def life(self, devices: list[int], inject: bool) -> None:
        result = self.play(devices, inject)
        shape = {name: self.plan[name] for name in ("width", "height", "generations", "seed")}
        evidence = {"devices": devices, **shape, **_figures(result)}
        noun = "GPU" if len(set(devices)) == len(devices) else "slab"
        title = f"Life on {plural(len(devices), noun)}"
        if wrong := sum(result["wrong_cells"]):
            suspects, cause = self.blame(devices, result["wrong_cells"])
            place = f"row {result['first_wrong_row']}, column {result['first_wrong_column']}"
            message = f"{title}: {plural(wrong, 'wrong cell')}, the first at {place}; {cause}"
            evidence |= {
                "suspects": suspects,
                **(self.identity(suspects[0]) if len(suspects) == 1 else {}),
            }
            item = finding("selftest.life", "fail", message, fix=_BAD_GPU, **evidence)
        else:
            board = f"{shape['width']} x {shape['height']} cells"
            age = plural(shape["generations"], "generation")
            message = f"{title}: all {board} equal the CPU's after {age}"
            item = finding("selftest.life", "pass", message, **evidence)
        self.send(len(devices), item)


def alone(emit: Emit, gpu: dict[str, Any], plan: dict[str, Any], last: bool) -> None:
    steps, index = _Steps(emit, plan, [gpu]), gpu["index"]
    if plan["memory"] != 0:
        steps.memory(index, inject=last and plan["fault"] == "memory")
    else:  # a GPU that cannot even start must still be kept from the rest
        _core.smoke_test(index)


def _one_round(steps: _Steps, devices: list[int], startwith: int) -> list[Callable[[], None]]:
    fault = steps.plan["fault"]
    pairs = list(permutations(steps.gpus, 2))
    if not pairs:
        message = "No link was tested: that takes two different GPUs"
        steps.send("", finding("selftest.peer", "skip", message))
        pairs = [(devices[0], devices[0])] if fault == "peer" else []
    counts = range(startwith, len(devices) + 1)
    return [
        *(partial(steps.link, *pair, fault == "peer" and pair == pairs[0]) for pair in pairs),
        *(partial(steps.life, devices[:n], fault == "life" and n == counts[-1]) for n in counts),
    ]


def together(emit: Emit, gpus: list[dict[str, Any]], plan: dict[str, Any], startwith: int) -> None:
    steps, update, seconds = _Steps(emit, plan, gpus), progress_bar.emitting(emit), plan["seconds"]
    cpu_share, gpu_share = (0.05, 0.0) if seconds else (0.6, 0.4)
    steps.reference(progress_bar.part(update, 0, cpu_share))
    began, rounds = time.monotonic(), 1
    work = _one_round(steps, [gpu["index"] for gpu in gpus], startwith)
    for done, step in enumerate(work, 1):
        step()
        update(cpu_share + gpu_share * done / len(work))
    if not seconds:
        return
    if plan["memory"] != 0:
        work += [partial(steps.memory, index, only_failure=True) for index in steps.gpus]
    while not steps.failed and (elapsed := time.monotonic() - began) < seconds:
        update(cpu_share + (1 - cpu_share) * elapsed / seconds)
        rounds += 1
        for step in work:
            step()
    elapsed = time.monotonic() - began
    ending = ", ended by a failure" if steps.failed else ""
    message = f"Soak: {plural(rounds, 'round')} in {elapsed:.0f} s{ending}"
    steps.send(
        "",
        finding(
            "selftest.soak",
            "skip" if steps.failed else "pass",
            message,
            rounds=rounds,
            seconds=elapsed,
        ),
    )
    update(1)
