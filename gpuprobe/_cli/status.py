"""Show what the GPUs are doing. It starts no CUDA, and makes no context."""

from __future__ import annotations

import argparse

from gpuprobe import _core
from gpuprobe._cli.output import Answer, answer_with
from gpuprobe._errors import InvalidDeviceError
from gpuprobe._monitor.status import GpuStatus, Status, status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="show every reading")
    parser.add_argument("--device", help="only these CUDA indices or UUIDs (0,1)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--pick",
        type=int,
        metavar="N",
        help="print the UUIDs of the N least used GPUs, for CUDA_VISIBLE_DEVICES",
    )
    mode.add_argument(
        "--watch",
        type=float,
        nargs="?",
        const=1.0,
        metavar="SECONDS",
        help="refresh until Ctrl-C (default: every second)",
    )


def _find(gpus: tuple[GpuStatus, ...], text: str) -> GpuStatus:
    from gpuprobe import _selector
    from gpuprobe._monitor.freest import UNCERTAIN

    selector = _selector.parse_live(text)
    if isinstance(selector, str):
        return gpus[_selector.match_uuid(selector, [gpu.uuid for gpu in gpus])]
    index = selector or 0
    indexed = {gpu.index: gpu for gpu in gpus if gpu.index is not None}
    if index not in indexed and any(gpu.index is None and gpu.visible is not False for gpu in gpus):
        raise InvalidDeviceError(f"device {index}: {UNCERTAIN}")
    return indexed[_selector.check_index(index, len(indexed))]


def _read(devices: str | None) -> Status:
    found = status()
    if devices is None:
        return found
    chosen = (_find(found.gpus, text) for text in devices.split(","))
    return found._replace(gpus=tuple(dict.fromkeys(chosen)))


def _answer(options: argparse.Namespace) -> Answer:
    found = _read(options.device)
    if options.all and found.gpus:
        return Answer(found.to_dict(), [block for gpu in found.gpus for block in gpu._view()])
    return answer_with(found)


def run(options: argparse.Namespace) -> Answer:
    if options.pick is not None:
        if options.all:
            raise ValueError("--all cannot be used with --pick, which prints only UUIDs")
        count = _core.as_integer(options.pick, "--pick", 1, 2**31 - 1)
        uuids = _read(options.device).freest(count)
        return Answer({"uuids": uuids}, ",".join(uuids))
    if options.watch is not None:
        from gpuprobe._cli.watch import watch

        if options.json:
            raise ValueError("--watch cannot be used with --json, which prints one document")
        watch(lambda: _answer(options), options.watch)
    return _answer(options)
