"""How a KernelConfig is shown."""

from __future__ import annotations

from gpuprobe._launch.picture import draw
from gpuprobe._launch.plan import LaunchPlan
from gpuprobe._render.blocks import Block, Fields, Heading, Note, Picture
from gpuprobe._render.units import labelled, listed, number, plural


def _inputs(config: LaunchPlan) -> str | None:
    parts = {
        "registers": plural(config.registers, "register"),
        "static_shared_memory": f"{config.static_shared_memory:,} bytes static shared",
    }
    if config.limits["barriers"] is not None:
        parts["barriers"] = plural(config.barriers, "barrier")
    return listed(
        *(f"{text} (assumed)" if name in config.assumed else text for name, text in parts.items())
    )


def view(config: LaunchPlan, advice: tuple[str, ...]) -> list[Block]:
    limits = (
        labelled(name.replace("_", " ") + " {}", count) for name, count in config.limits.items()
    )
    blocks = plural(config.blocks_per_sm, "block")
    dynamic = listed(
        f"{config.dynamic_shared_memory:,} bytes",
        "needs opt-in" if config.needs_opt_in else None,
        f"up to {config.max_dynamic_shared_memory:,} keeps {blocks}",
    )
    grid = listed(
        labelled("{} cover the elements", number(config.grid_size, "blocks")),
        labelled("{} fill the GPU once", number(config.min_grid_size, "blocks")),
    )
    rows = [
        ("Kernel", _inputs(config)),
        ("Block size", f"{config.block_size} (at most {config.max_launchable_block_size})"),
        ("Dynamic shared", dynamic),
        ("Grid", grid),
        ("Occupancy", f"{config.occupancy:.1%}, {blocks} per SM"),
        ("Limited by", ", ".join(config.limited_by).replace("_", " ")),
        ("Blocks allowed by", listed(*limits)),
    ]
    title = f"{config.name or 'Launch'} on {config.device._label()}"
    return [Heading(title), Fields(rows), Picture(draw(config)), *map(Note, advice)]
