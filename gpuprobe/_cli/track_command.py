"""Run a command, and then print to stderr what the GPUs did and what limited the run."""

from __future__ import annotations

import argparse
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from gpuprobe._base.errors import ArgumentError
from gpuprobe._base.files import check_writable, write_file
from gpuprobe._cli import output
from gpuprobe._cli.wrapped_command import exit_as, has_failed, run_command
from gpuprobe._memory.explain_oom import STARTUP_FOLDER
from gpuprobe._readings.selection import parse_devices
from gpuprobe._render.blocks import Note
from gpuprobe._render.units import size
from gpuprobe._track.tracker import check_interval
from gpuprobe._track.tracking_process import TrackingProcess
from gpuprobe._track.usage import Usage

_NEARLY_FULL = 0.9
_TEARDOWN_SECONDS = 30  # a command can take this long to exit after an error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", help="only these CUDA indices or UUIDs (default: all that are visible)")
    add(
        "--interval",
        type=float,
        default=0.1,
        metavar="SECONDS",
        help="the time between samples (default: 0.1)",
    )
    add("-o", "--output", metavar="FILE", help="save the figures and the timeline as JSON")
    add(
        "--explain-oom",
        action="store_true",
        help="in each Python that the command starts, explain a GPU's out-of-memory error",
    )
    add(
        "command",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="the command to run, with its arguments",
    )


def _full_cards(usage: Usage, is_explained: bool) -> Iterator[Note]:
    """Name each GPU that was nearly full towards the end of a command that failed."""
    hint = "" if is_explained else " If it ran out of memory, run it again with --explain-oom."
    for gpu in usage.gpus:
        last = (s for s in usage._samples_of(gpu) if s.seconds >= usage.seconds - _TEARDOWN_SECONDS)
        peak = max((sample.used_memory or 0 for sample in last), default=0)
        could_be_ours = gpu.peak_process_memory != 0 or len(usage.gpus) == 1
        if could_be_ours and gpu.total_memory and peak >= _NEARLY_FULL * gpu.total_memory:
            which = "the GPU" if len(usage.gpus) == 1 else gpu.uuid
            yield Note(
                f"The command failed, and {which} was nearly full: "
                f"{size(peak)} of {size(gpu.total_memory)}.{hint}"
            )


def _report(tracking: TrackingProcess, options: argparse.Namespace, wait_status: int) -> None:
    usage = tracking.finish()
    document = output.json_text(usage.to_dict())
    if options.output is not None:
        try:
            write_file("/dev/stdout" if options.output == "-" else options.output, document + "\n")
        except OSError as error:
            output.complain(f"{options.output}: {error.strerror}")
    if options.json:
        output.show_aside(document)
        return
    full_cards = list(_full_cards(usage, options.explain_oom)) if has_failed(wait_status) else []
    if full_cards:  # advice on speed would only distract from running out of memory
        usage = usage._replace(gpus=[gpu._replace(advice=None) for gpu in usage.gpus])
    view = usage._view("unicode" if output.shows_unicode(sys.stderr) else "ascii")
    if usage.gpus and (missed := tracking.missed_seconds()):
        view.append(Note(f"NVML was slow to start, so the first {missed:.1f} s are missing."))
    output.show_aside([*view, *full_cards])


def run(options: argparse.Namespace) -> NoReturn:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise ArgumentError("give the command to run: gpuprobe track -- python train.py")
    if options.output not in (None, "-"):
        check_writable(options.output)
    tracking = TrackingProcess(parse_devices(options.device), check_interval(options.interval))
    if options.explain_oom:
        folders = STARTUP_FOLDER, os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    wait_status = run_command(command)
    try:
        with suppress(OSError):  # stderr may be closed
            _report(tracking, options, wait_status)
    except Exception:
        traceback.print_exc()
    finally:  # no fault of the report may change the command's exit code
        exit_as(wait_status)
