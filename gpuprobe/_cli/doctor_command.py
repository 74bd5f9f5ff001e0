"""Say why CUDA does not work: the first broken link, its evidence, and the fix."""

from __future__ import annotations

import argparse

from gpuprobe._cli.output import Answer, answer_with_report
from gpuprobe._diagnosis import doctor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long to wait for the driver and the GPUs (default: 60)",
    )


def run(options: argparse.Namespace) -> Answer:
    return answer_with_report(doctor(timeout=options.timeout))
