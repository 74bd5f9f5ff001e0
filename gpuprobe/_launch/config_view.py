"""How a KernelConfig is shown."""

from __future__ import annotations

from gpuprobe._launch.cautions import LARGE_LOCAL_MEMORY
from gpuprobe._launch.picture import draw
from gpuprobe._launch.plan import LaunchPlan
from gpuprobe._render.blocks import Block, Cell, Fields, Heading, Note, Picture, Styled
from gpuprobe._render.units import labelled, listed, number, plural, shape, size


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


def _stack(config: LaunchPlan) -> Cell:
    spills = {None: "spills not recorded" if config.stack else None, 0: "no spills"}
    text = listed(
        number(config.stack, "bytes a thread"),
        spills.get(config.spill_stores, f"{config.spill_stores or 0:,} bytes spilled"),
        labelled("takes {} of GPU memory", size(config.local_memory or None)),
    )
    is_costly = config.spill_stores or (config.local_memory or 0) >= LARGE_LOCAL_MEMORY
    return Styled(text, "warn") if text and is_costly else text


def view(config: LaunchPlan, advice: tuple[str, ...]) -> list[Block]:
    limits = (
        labelled(name.replace("_", " ") + " {}", count) for name, count in config.limits.items()
    )
    blocks = plural(config.blocks_per_sm, "block")
    dynamic = listed(
        f"{config.dynamic_shared_memory:,} bytes"
        + (" (assumed)" if "dynamic_shared_memory" in config.assumed else ""),
        "needs opt-in" if config.needs_opt_in else None,
        f"up to {config.max_dynamic_shared_memory:,} keeps {blocks}",
    )
    sides = config.grid_dim and config.grid_dim[1:] != (1, 1) and shape(config.grid_dim)
    grid = listed(
        labelled("{} blocks cover the elements", sides or number(config.grid_size)),
        labelled("{} fill the GPU once", number(config.min_grid_size, "blocks")),
    )
    at_most = "at most " if "max_active_clusters" in config.assumed else ""
    cluster = listed(
        labelled("{} blocks", shape(config.cluster_size)),
        labelled(at_most + "{} active at once", number(config.max_active_clusters)),
    )
    rows = [
        ("Kernel", _inputs(config)),
        ("Stack", _stack(config)),
        (
            "Block size",
            f"{shape(config._block_dim) or config.block_size} (at most {config.max_launchable_block_size})",
        ),
        ("Dynamic shared", dynamic),
        ("Carve-out", labelled("{}%", config.carveout)),
        ("Cluster", cluster),
        ("Grid", grid),
        ("Occupancy", f"{config.occupancy:.1%}, {blocks} per SM"),
        ("Limited by", ", ".join(config.limited_by).replace("_", " ")),
        ("Blocks allowed by", listed(*limits)),
    ]
    title = f"{config.name or 'Launch'} on {config.device._label()}"
    return [Heading(title), Fields(rows), Picture(draw(config)), *map(Note, advice)]
