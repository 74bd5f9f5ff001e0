"""List the kernels of binaries or compiler logs with their occupancy, or what they are built for."""

from __future__ import annotations

import argparse
import sys

from gpuprobe._base.errors import ArgumentError
from gpuprobe._cli import output
from gpuprobe._cli.kernel_config_command import block_size
from gpuprobe._launch.inspection import (
    Gates,
    Outcome,
    as_table,
    as_text,
    failures_of,
    notes_on,
    survey_files,
    survey_targets,
)
from gpuprobe._render.blocks import Fields, Heading, Styled

TYPE_CHECKING = False
if TYPE_CHECKING:
    pass

_KERNEL_FLAGS = ("kernel", "block_size", "dynamic_shared_memory", "min_occupancy", "no_spills")


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 0.5 or 50%")
    return share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a binary or a compiler log; - reads stdin")
    add(
        "--device",
        action="extend",
        type=lambda text: [part.strip() for part in text.split(",")],
        default=[],
        help="such as A100,sm_90,0 (default: each kernel's own architecture)",
    )
    add("--kernel", metavar="PATTERN", help="only names that contain this, or match it as a glob")
    add("--block-size", type=block_size, metavar="N", help="256 or 16x16 (default: the best)")
    add("--dynamic-shared-memory", metavar="SIZE", help="per block, which no file records")
    add("--min-occupancy", type=_share, metavar="SHARE", help="exit 4 below this: 0.5 or 50%%")
    add("--no-spills", action="store_true", default=None, help="exit 4 if a kernel may spill")
    add("--targets", action="store_true", help="list architectures; exit 4 if a --device has none")
    add("--cuda-driver", metavar="VERSION", help="with --targets: the driver's CUDA, such as 12.4")


def _list_targets(options: argparse.Namespace) -> output.Answer:
    ok, files, view = survey_targets(options.files, options.device, options.cuda_driver)
    return output.Answer(
        {"ok": ok, "files": files}, view, output.DONE if ok else output.ANSWER_IS_NO
    )


def _print_file(label: str, rows: list[list[Outcome]], devices: list[str]) -> str:
    heading = Heading(label, ", ".join(o.gpu._label() for o in rows[0] if o.gpu and devices))
    notes = notes_on([outcome for row in rows for outcome in row])
    width = output.line_width(sys.stdout is not None and sys.stdout.isatty())
    if width < sys.maxsize:
        return output.render([heading, as_table(rows, devices, width), *notes])
    text = f"{output.render([heading])}\n{as_text(rows, devices)}"
    return f"{text}\n\n{output.render(notes)}" if notes else text


def _list_kernels(options: argparse.Namespace) -> output.Answer:
    kernels: list[dict[str, object]] = []
    failures: list[str] = []
    parts: list[str] = []
    launch = {key: getattr(options, key) for key in ("block_size", "dynamic_shared_memory")}
    gates = Gates(options.min_occupancy, options.no_spills)
    for label, rows in survey_files(
        options.files, options.device, options.kernel, **launch
    ).items():
        outcomes = dict.fromkeys(outcome for row in rows for outcome in row)
        failures += failures_of(label, rows, options.device, gates)
        if options.json:
            kernels += [{"file": label, **outcome.to_dict()} for outcome in outcomes]
        else:
            parts.append(_print_file(label, rows, options.device))
    if failures:
        parts.append(output.render([Fields((Styled("FAIL", "bad"), text) for text in failures)]))
    data = {"ok": not failures, "kernels": kernels, "failures": failures}
    return output.Answer(data, "\n\n".join(parts), output.ANSWER_IS_NO if failures else output.DONE)


def run(options: argparse.Namespace) -> output.Answer:
    if options.cuda_driver is not None and not (options.targets and options.device):
        raise ArgumentError("--cuda-driver needs --targets and --device")
    if not options.targets:
        return _list_kernels(options)
    for name in _KERNEL_FLAGS:
        if getattr(options, name) is not None:
            raise ArgumentError(
                f"--targets reads no kernels, so --{name.replace('_', '-')} does not apply"
            )
    return _list_targets(options)
