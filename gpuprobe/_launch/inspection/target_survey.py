"""Reads the targets of some files, and says whether each GPU can run them."""

from __future__ import annotations

from gpuprobe._binaries import gpu_and_driver, named_sources, read_targets
from gpuprobe._render.blocks import Block, Fields, Heading, Styled


def survey_targets(
    paths: list[str], names: list[str], cuda_driver: str | None
) -> tuple[bool, object, list[Block]]:
    gpus = [gpu_and_driver(device, cuda_driver) for device in names]
    files = []
    view: list[Block] = []
    ok = True
    for label, source in named_sources(paths):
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
    return ok, files, view
