"""Describe the GPUs of this machine, or one from the built-in catalogue."""

from __future__ import annotations

import argparse

from gpuprobe import _core, _selector
from gpuprobe._cli.output import Answer
from gpuprobe._devices import devices, select
from gpuprobe._errors import InvalidDeviceError, NoDeviceError
from gpuprobe._properties import DeviceProperties
from gpuprobe._properties_view import in_full, summary
from gpuprobe._units import labelled, listed
from gpuprobe._versions import versions
from gpuprobe._view import Block, Fields, Heading, Note, Styled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="show every property and attribute")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--device", help="indices or UUIDs, a catalogue GPU (A100) or an architecture (sm_86)"
    )
    source.add_argument("--list-known", action="store_true", help="list the catalogue")
    parser.add_argument(
        "--from", dest="snapshot", metavar="FILE", help="describe a snapshot's GPUs"
    )


def _describe(
    gpus: Sequence[DeviceProperties], software: Mapping[str, str | None] | None, full: bool
) -> list[Block]:
    blocks = [block for gpu in gpus for block in (in_full if full else summary)(gpu)]
    if software:
        line = listed(
            labelled("Driver {}", software.get("driver")),
            labelled("CUDA driver {}", software.get("cuda_driver")),
            labelled("CUDA runtime {}", software.get("cuda_runtime")),
            labelled("gpuprobe {}", software.get("gpuprobe")),
        )
        blocks.append(Note(Styled(line or "", "dim")))
    return blocks


def _list_known() -> Answer:
    from gpuprobe._catalogue import architectures, known_gpus

    names = [arch.arch for arch in architectures().values()]
    view = [
        Heading("Catalogue", "where a name fits several, the first is meant"),
        *known_gpus()._view(),
        Heading("Architectures"),
        Note(" ".join(names)),
    ]
    return Answer({"devices": known_gpus(), "architectures": names}, view)


def _no_gpu(error: NoDeviceError) -> Answer:
    from gpuprobe._explain import has_unusable_hardware

    if has_unusable_hardware(error):
        raise error
    view: list[Block] = [
        Heading("No GPU is available"),
        Note(str(error)),
        Heading("These work without one"),
        Note(Styled("gpuprobe info --device A100", "code")),
        Note(Styled("gpuprobe kernel-config --device A100 --registers 64", "code")),
    ]
    return Answer({"devices": [], "versions": versions(), "reason": str(error)}, view)


def _saved_gpu(gpus: Sequence[DeviceProperties], name: str) -> DeviceProperties:
    selector = _selector.parse_live(name)
    if isinstance(selector, str):
        return gpus[_selector.match_uuid(selector, [gpu.uuid for gpu in gpus])]
    for gpu in gpus:
        if gpu.index == (selector or 0):
            return gpu
    raise InvalidDeviceError(f"device {name} is not in the snapshot")


def _from_snapshot(options: argparse.Namespace) -> Answer:
    from gpuprobe._snapshots.load import load_snapshot

    if options.list_known:
        raise ValueError("--from does not go with --list-known")
    saved = load_snapshot(options.snapshot)
    gpus = saved.devices
    if options.device is not None:
        gpus = tuple(_saved_gpu(gpus, name) for name in options.device.split(","))
    view: list[Block] = [Heading(f"Snapshot of {saved.host}", saved.time)]
    view += [block for item in saved.health._failures() for block in item._view()]
    view += _describe(gpus, saved.versions, options.all)
    view += saved.benchmark._view() if saved.benchmark else []
    return Answer({**saved._values(), "devices": gpus}, view)


def run(options: argparse.Namespace) -> Answer:
    if options.snapshot is not None:
        return _from_snapshot(options)
    if options.list_known:
        return _list_known()
    if options.device is None:
        try:
            _core.device_count()
        except NoDeviceError as error:
            return _no_gpu(error)
        gpus = devices()
    else:
        asked = [_selector.parse(part) for part in options.device.split(",")]
        gpus = [item if isinstance(item, DeviceProperties) else select(item) for item in asked]
    software = versions() if any(gpu.source == "cuda" for gpu in gpus) else None
    data: dict[str, object] = {"devices": gpus, "versions": software}
    view = _describe(gpus, software, options.all)
    live = sorted({gpu.index for gpu in gpus if gpu.index is not None})
    if options.all and len(live) > 1:
        peers = {a: [b for b in live if _core.can_access_peer(a, b)] for a in live}
        data["peer_access"] = [[a, b] for a in live for b in peers[a]]
        rows = ((f"From GPU {a}", f"to {listed(*map(str, peers[a])) or 'none'}") for a in live)
        view = [Heading("Peer access"), Fields(rows), *view]
    return Answer(data, view)
