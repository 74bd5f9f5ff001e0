"""The result of kernel_config()."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._launch.plan import LaunchPlan
from gpuprobe._render.blocks import Block


class KernelConfig(LaunchPlan):
    """A launch that runs, and how well it fills the GPU."""

    _brief = ("block_size", "dynamic_shared_memory", "blocks_per_sm", "occupancy", "limited_by")
    _derived = ("advice",)

    @property
    def advice(self) -> tuple[str, ...]:
        """Say what the launch needs, and the nearest changes that would move its occupancy."""
        from gpuprobe._launch.advice import advise

        return advise(self)

    def _as_svg(self) -> str:
        """Draw the picture as a file of its own."""
        from gpuprobe._launch.picture import draw

        return draw(self, standalone=True)

    def _view(self) -> list[Block]:
        from gpuprobe._launch.config_view import view

        return view(self, self.advice)


_core.bind(KernelConfig)
