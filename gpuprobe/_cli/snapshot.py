"""Save this machine's versions, GPUs, readings and health as JSON. A broken machine gives one too."""

from __future__ import annotations

import argparse

from gpuprobe._cli.output import Answer, complain, keywords
from gpuprobe._snapshots.snapshot import snapshot
from gpuprobe._units import plural
from gpuprobe._view import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--bench", action="store_true", help="measure the GPUs too")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help="a file, or a folder for a file a host (default: stdout)",
    )
    add("--timeout", type=float, metavar="SECONDS", help="for all the probing (default: 60)")


def run(options: argparse.Namespace) -> Answer:
    # Exit 0 even on a broken node: a launcher would stop the other nodes.
    taken = snapshot(**keywords(options, "output"))
    for item in taken.health._failures():
        complain(f"{taken.host}: {item.message}")
    if options.output is None:
        return Answer(taken.to_dict(), taken._json())
    path = taken.save(options.output)
    return Answer(taken.to_dict(), printable(f"Saved {path} ({plural(len(taken.devices), 'GPU')})"))
