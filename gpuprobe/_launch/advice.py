"""Puts the cliffs around a launch into words."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._launch import cautions
from gpuprobe._render.units import plural

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpuprobe._launch.plan import LaunchPlan

_NEARLY_EMPTY = 0.25  # of a wave
_MANY_WAVES = 20  # from here on the last one costs under 5% of the time
_NEAR_REGISTERS = 8  # one unit of allocation
_CAVEAT = (
    "More occupancy is not always faster: fewer registers can mean spills, and less shared memory "
    "more traffic. Time both."
)


def _needs(config: LaunchPlan) -> Iterator[str]:
    default = config.device.shared_memory_per_block
    if config.static_shared_memory > default:
        yield (
            f"Over {default:,} bytes of static shared memory compile only for the target "
            f"{config.device.arch}a. For any other, make the rest dynamic."
        )
    if config.needs_opt_in and config.dynamic_shared_memory:
        yield (
            f"Over {default:,} bytes of shared memory need an opt-in before the launch: "
            "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, "
            f"{config.dynamic_shared_memory}). In CuPy, set kernel.max_dynamic_shared_size_bytes; "
            "Triton does it for you."
        )
    if idle := -config.block_size % config.device.warp_size:
        yield (
            f"A block of {plural(config.block_size, 'thread')} leaves {idle} of the "
            f"{config.device.warp_size} lanes of its last warp idle."
        )


def _savings(config: LaunchPlan, variant: _core.Variant) -> str:
    shared = config.static_shared_memory + config.dynamic_shared_memory
    changes = (
        (variant["registers"], config.registers, plural(variant["registers"], "register")),
        (variant["shared"], shared, f"{variant['shared']:,} bytes of shared memory"),
        (variant["barriers"], config.barriers, plural(variant["barriers"], "barrier")),
    )
    return " with ".join(f"{text} instead of {now:,}" for then, now, text in changes if then != now)


def _gains(config: LaunchPlan, cliffs: _core.Cliffs) -> Iterator[str]:
    leaner, resized, both = cliffs["leaner"], cliffs["resized"], cliffs["leaner_sized"]
    if config.spill_stores:  # fewer registers would only spill more
        leaner, both = leaner if leaner and leaner["registers"] == config.registers else None, None
    instead = f"occupancy instead of {config.occupancy:.1%}"
    if resized:
        yield (
            f"A block size of {resized['block_size']} instead of {config.block_size} gives "
            f"{resized['occupancy']:.1%} {instead}."
        )
    elif both and not (leaner and config.registers > leaner["registers"] >= both["registers"]):
        yield (
            f"{plural(both['registers'], 'register')} instead of {config.registers}, at a block "
            f"size of {both['block_size']}, gives {both['occupancy']:.1%} {instead}."
        )
    if leaner:
        yield (
            f"{_savings(config, leaner)} gives {leaner['blocks']} blocks instead of "
            f"{config.blocks_per_sm} ({leaner['occupancy']:.1%} {instead})."
        )


def _loss(config: LaunchPlan, heavier: _core.Variant | None) -> Iterator[str]:
    if "registers" in config.assumed:
        yield (
            f"{config.registers} registers is an assumption: give the kernel itself, or the count "
            "that `nvcc -Xptxas -v` prints."
        )
    elif heavier and heavier["registers"] - config.registers <= _NEAR_REGISTERS:
        outcome = (
            f"gives {plural(heavier['blocks'], 'block')} instead of {config.blocks_per_sm}"
            if heavier["blocks"]
            else f"cannot launch blocks of {config.block_size}"
        )
        yield f"{heavier['registers']} registers instead of {config.registers} {outcome}."


def _waves(config: LaunchPlan) -> Iterator[str]:
    if not config.grid_size or not config.min_grid_size:
        return
    full, rest = divmod(config.grid_size, config.min_grid_size)
    if not 0 < rest <= _NEARLY_EMPTY * config.min_grid_size or full >= _MANY_WAVES:
        return
    share = f"{rest:,} of the {config.min_grid_size:,} blocks that the GPU holds at once"
    if full:
        yield (
            f"The last wave is nearly empty: after {plural(full, 'full wave')} it has {share}. "
            f"A grid-stride loop over {config.min_grid_size:,} blocks spreads that work."
        )
    else:
        yield f"The only wave is nearly empty: it has {share}."


def advise(config: LaunchPlan) -> tuple[str, ...]:
    cliffs = _core.launch_cliffs(config.device, **config._inputs())
    gains = list(_gains(config, cliffs))
    return (
        *cautions.spills(config),
        *_needs(config),
        *cautions.clusters(config),
        *cautions.carveout(config),
        *gains,
        *_loss(config, cliffs["heavier"]),
        *_waves(config),
        *cautions.assumptions(config),
        *([_CAVEAT] if gains else []),
    )
