"""Describe the GPUs of this machine, or one from the built-in catalogue."""

from __future__ import annotations

import argparse

from gpuprobe import _core, _selector
from gpuprobe._cli.output import Answer
from gpuprobe._devices import devices, select
from gpuprobe._errors import NoDeviceError
from gpuprobe._properties import DeviceProperties
from gpuprobe._properties_view import in_full, summary
from gpuprobe._units import labelled, listed
from gpuprobe._versions import versions
from gpuprobe._view import Block, Heading, Note, Styled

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


def _describe(
    gpus: Sequence[DeviceProperties], software: Mapping[str, str | None] | None, full: bool
) -> list[Block]:
    blocks = [block for gpu in gpus for block in (in_full if full else summary)(gpu)]
    if software:
        line = listed(
            labelled("Driver {}", software["driver"]),
            labelled("CUDA driver {}", software["cuda_driver"]),
            labelled("CUDA runtime {}", software["cuda_runtime"]),
            labelled("gpuprobe {}", software["gpuprobe"]),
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


def run(options: argparse.Namespace) -> Answer:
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
    return Answer({"devices": gpus, "versions": software}, _describe(gpus, software, options.all))
