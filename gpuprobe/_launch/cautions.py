"""What a launch needs in order to run, what it costs, and what its figures had to leave out."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from gpuprobe import _core
from gpuprobe._launch.plan import LaunchPlan
from gpuprobe._render.units import plural, size

LARGE_LOCAL_MEMORY = 256 << 20
ASSUMPTIONS = {
    "dynamic_shared_memory": "Dynamic shared memory is taken to be 0, since the file does not record "
    "it. If the launch has any, give its size: occupancy may be lower.",
    "cluster_size": "The kernel must be launched in clusters, whose size it leaves to the launch. "
    "Give that size, or the grid may not launch.",
    "sm_groups": "The count of active clusters is that of another card of this model. The driver is "
    "asked instead once this process has a context on the GPU.",
    "max_active_clusters": "The count of active clusters is an upper bound, since the groups of this "
    "GPU's SMs are not known. The driver is asked instead once this process has a context on the GPU.",
    "tensor_memory": "Tensor memory is not modelled. Where the kernel allocates some, blocks wait for "
    "each other's share of the SM's 512 columns, and fewer may run at once.",
    "grid_dim": "The kernel is declared with __block_size__, so its launch counts clusters. The grid "
    "here counts blocks: divide it by the cluster's shape.",
}
"""What to say for each name in `assumed` whose meaning is not obvious."""


def spills(config: LaunchPlan) -> Iterator[str]:
    fix = "Use smaller tiles, fewer live values, or a higher limit on registers."
    if config.spill_stores:
        yield (
            f"The kernel spills {config.spill_stores:,} bytes of registers to memory, which usually "
            f"costs more than occupancy gains. {fix}"
        )
    elif config.stack and config.spill_stores is None:
        yield (
            f"The kernel has a stack of {config.stack:,} bytes, and may spill registers to it. The "
            "output of `nvcc -Xptxas -v` says whether it does."
        )
    if (config.local_memory or 0) >= LARGE_LOCAL_MEMORY:
        yield (
            f"Its first launch takes {size(config.local_memory)} of GPU memory, which the context then "
            f"keeps: the driver sets a stack of {config.stack:,} bytes aside for every thread that the "
            "GPU can hold. Move large local arrays to shared or global memory."
        )


def clusters(config: LaunchPlan) -> Iterator[str]:
    if config.cluster_size is None:
        return
    if prod(config.cluster_size) > _core.PORTABLE_CLUSTER:
        yield (
            f"A cluster of over {_core.PORTABLE_CLUSTER} blocks needs an opt-in before the launch, and "
            "not every GPU can run one: "
            "cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1)."
        )
    if config.blocks_per_sm > _core.CLUSTER_BLOCKS_PER_SM:
        yield (
            f"In clusters an SM holds at most {_core.CLUSTER_BLOCKS_PER_SM} blocks, so occupancy "
            f"reaches only {config._reached_occupancy():.1%}. Use larger blocks."
        )
    if config.elements and (config.grid_size or 0) * config.block_size > _count(config.elements):
        yield "The grid is rounded up to whole clusters, so the kernel must check its bounds."


def _count(elements: int | tuple[int, ...]) -> int:
    return elements if isinstance(elements, int) else prod(elements)


def carveout(config: LaunchPlan) -> Iterator[str]:
    if config.carveout is None:
        return
    inputs = config._inputs()
    inputs["carveout"] = None
    blocks = _core.plan_launch(config.device, **inputs).blocks_per_sm
    if blocks > config.blocks_per_sm:
        yield (
            f"The carve-out of {config.carveout}% leaves room for "
            f"{plural(config.blocks_per_sm, 'block')}. With none, {blocks} would fit."
        )


def assumptions(config: LaunchPlan) -> Iterator[str]:
    return (ASSUMPTIONS[name] for name in config.assumed if name in ASSUMPTIONS)
