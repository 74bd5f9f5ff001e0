"""List the kernels of binaries or compiler logs with their occupancy, or what they are built for."""

from __future__ import annotations

import argparse
import sys
from fnmatch import fnmatchcase

from gpuprobe._cli import output
from gpuprobe._cli.kernel_config import block_size
from gpuprobe._devices import device_properties
from gpuprobe._errors import FormatError
from gpuprobe._kernels import inputs, naming
from gpuprobe._kernels.configure import UNLINKED
from gpuprobe._kernels.inspection import Outcome, survey
from gpuprobe._kernels.inspection_view import as_table, as_text
from gpuprobe._kernels.read import load
from gpuprobe._kernels.targets import gpu_and_driver, read_targets
from gpuprobe._view import Block, Fields, Heading, Note, Styled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpuprobe._kernels.kernel import Kernel

_PROBLEMS_SHOWN = 5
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


def _sources(files: list[str]) -> Iterator[tuple[str, str | bytes]]:
    for file in dict.fromkeys(files):
        yield ("stdin", inputs.read_stdin()) if file == "-" else (file, file)


def _list_targets(options: argparse.Namespace) -> output.Answer:
    gpus = [gpu_and_driver(device, options.cuda_driver) for device in options.device]
    files = []
    view: list[Block] = []
    ok = True
    for label, source in _sources(options.files):
        targets = read_targets(source, label)
        verdicts = [(gpu, *targets._verdict(gpu, driver)) for gpu, driver in gpus]
        ok = ok and all(runs for _, runs, _ in verdicts)
        devices = [{"device": gpu.name, "runs": runs, "reason": why} for gpu, runs, why in verdicts]
        files.append({"file": label, **targets.to_dict(), "devices": devices})
        view += [Heading(label), *targets._view()]
        if verdicts:
            rows = (
                (gpu._label(), f"yes: {why}" if runs else Styled(f"no: {why}", "bad"))
                for gpu, runs, why in verdicts
            )
            view.append(Fields(rows))
    return output.Answer(
        {"ok": ok, "files": files}, view, output.DONE if ok else output.ANSWER_IS_NO
    )


def _matches(kernel: Kernel, pattern: str | None) -> bool:
    if pattern is None:
        return True
    names = (kernel.name, kernel.mangled_name or "")
    if any(pattern in name for name in names):
        return True
    is_glob = not set(pattern).isdisjoint("*?[")
    return is_glob and any(
        fnmatchcase(name, pattern) for name in (*names, naming.short(kernel.name))
    )


def _spill_failure(kernel: Kernel) -> str | None:
    if kernel._spills() is None:
        return (
            "may spill: it has a stack, and only the output of `nvcc -Xptxas -v` says what is on it"
        )
    if kernel.spill_stores or kernel.spill_loads:
        return f"spills: {kernel.spill_stores:,} bytes stored, {kernel.spill_loads:,} loaded"
    return None


def _failures(outcome: Outcome, options: argparse.Namespace) -> Iterator[str]:
    """A check that cannot be made fails too: it must not let a build through."""
    least = options.min_occupancy
    if outcome.refused or (outcome.problem and least is not None):
        yield str(outcome.problem)
    elif least is not None and outcome.launch and outcome.launch.occupancy < least:
        yield f"occupancy is {outcome.launch.occupancy:.1%}, below {least:.1%}"
    if options.no_spills and outcome.kernel and (failure := _spill_failure(outcome.kernel)):
        yield failure


def _about(outcome: Outcome, text: str) -> str:
    where = outcome.gpu.name if outcome.gpu else outcome.kernel and outcome.kernel.arch
    return f"{naming.short(outcome.name)}{f' on {where}' if where else ''}: {text}"


def _notes(outcomes: list[Outcome]) -> list[Block]:
    problems: dict[str, str] = {}
    for outcome in outcomes:
        if outcome.problem and not outcome.refused:
            problems.setdefault(outcome.problem, _about(outcome, outcome.problem))
    notes = list(problems.values())[:_PROBLEMS_SHOWN]
    if any(outcome.kernel and outcome.kernel.relocatable for outcome in outcomes):
        notes.append(f"This is {UNLINKED}.")
    if any(outcome.kernel and outcome.kernel.relocatable is None for outcome in outcomes):
        notes.append("Compiler output leaves out launch bounds, which may need a smaller block.")
    return [Note(Styled(note, "dim")) for note in notes]


def _survey_files(options: argparse.Namespace) -> dict[str, list[list[Outcome]]]:
    gpus = [device_properties(device) for device in options.device]
    likely = gpus[0].arch if len({gpu.arch for gpu in gpus}) == 1 else None
    launch = {key: getattr(options, key) for key in ("block_size", "dynamic_shared_memory")}
    found, total = {}, 0
    for label, source in _sources(options.files):
        # A glob such as *.o also takes in host code.
        kernels = load(source, label, likely_arch=lambda: likely, allow_none=len(options.files) > 1)
        total += len(kernels)
        if chosen := [kernel for kernel in kernels if _matches(kernel, options.kernel)]:
            found[label] = survey(chosen, gpus, **launch)
    if not total:
        raise FormatError(f"there is no kernel in {', '.join(options.files)}")
    if not found:
        raise ValueError(f"--kernel {options.kernel!r} matches none of the {total:,} kernels")
    return found


def _print_file(label: str, rows: list[list[Outcome]], devices: list[str]) -> str:
    heading = Heading(label, ", ".join(o.gpu._label() for o in rows[0] if o.gpu and devices))
    notes = _notes([outcome for row in rows for outcome in row])
    width = output.line_width(sys.stdout is not None and sys.stdout.isatty())
    if width < sys.maxsize:
        return output.render([heading, as_table(rows, devices, width), *notes])
    text = f"{output.render([heading])}\n{as_text(rows, devices)}"
    return f"{text}\n\n{output.render(notes)}" if notes else text


def _list_kernels(options: argparse.Namespace) -> output.Answer:
    kernels: list[dict[str, object]] = []
    failures: list[str] = []
    parts: list[str] = []
    for label, rows in _survey_files(options).items():
        outcomes = dict.fromkeys(outcome for row in rows for outcome in row)
        failures += [_about(o, failure) for o in outcomes for failure in _failures(o, options)]
        failures += [
            f"{label} has no kernel that device {device} can run"
            for column, device in enumerate(options.device)
            if not any(row[column].kernel for row in rows)
        ]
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
        raise ValueError("--cuda-driver needs --targets and --device")
    if not options.targets:
        return _list_kernels(options)
    for name in _KERNEL_FLAGS:
        if getattr(options, name) is not None:
            raise ValueError(
                f"--targets reads no kernels, so --{name.replace('_', '-')} does not apply"
            )
    return _list_targets(options)
