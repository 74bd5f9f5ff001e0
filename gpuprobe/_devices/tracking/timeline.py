"""A GPU's memory, load and power over time, and its chart."""

from __future__ import annotations

from gpuprobe._base.result import Result
from gpuprobe._render.blocks import Block, Fields
from gpuprobe._render.svg import BLUE, document, gridline, text
from gpuprobe._render.units import listed, scaled, size

_LEFT, _TOP, _WIDTH, _HEIGHT = 42, 22, 200, 90  # the plot within its panel
_PANEL_WIDTH, _PANEL_HEIGHT = 262, 134
# The title of each panel, its field, what makes one unit, and the least height of its axis.
_CURVES = (
    ("Memory (GiB)", "used_memory", 1 << 30, 1),
    ("Time with a kernel (%)", "utilization_percent", 1, 100),
    ("Power (W)", "power_watts", 1, 1),
)


class Sample(Result):
    """One point of a GPU's timeline. In a long run it has the peak memory and the means of several."""

    uuid: str
    seconds: float
    used_memory: int | None
    process_memory: int | None
    utilization_percent: float | None
    power_watts: float | None

    def _view(self) -> list[Block]:
        figures = (
            size(self.used_memory),
            scaled(self.utilization_percent, 1, "% busy"),
            scaled(self.power_watts, 1, "W"),
        )
        return [Fields([(f"{self.seconds:.2f} s", listed(*figures) or "not reported")])]


def _panel(title: str, points: list[tuple[float, float]], least_top: float) -> str:
    end = max(points[-1][0], 0.001)
    top = max(least_top, *(value for _, value in points))

    def y(value: float) -> float:
        return _TOP + _HEIGHT * (1 - value / top)

    line = " ".join(f"{_LEFT + _WIDTH * at / end:.1f},{y(value):.1f}" for at, value in points)
    return (
        "".join(gridline(_LEFT, y(level), _WIDTH, f"{level:.3g}") for level in (0, top / 2, top))
        + f'<polyline points="{line}" fill="none" stroke="{BLUE}" stroke-width="1.5"/>'
        + text(_LEFT + _WIDTH / 2, _TOP - 9, title)
        + text(_LEFT, y(0) + 15, "0", "start")
        + text(_LEFT + _WIDTH, y(0) + 15, f"{end:,.1f} s", "end")
    )


def draw(samples: list[Sample]) -> str:
    panels = []
    for title, field, unit, least_top in _CURVES:
        values = ((sample.seconds, getattr(sample, field)) for sample in samples)
        if points := [(at, value / unit) for at, value in values if value is not None]:
            panels.append(_panel(title, points, least_top))
    body = "".join(
        f'<g transform="translate({i * _PANEL_WIDTH})">{p}</g>' for i, p in enumerate(panels)
    )
    return (
        document(body, _PANEL_WIDTH * len(_CURVES), _PANEL_HEIGHT, "The GPU over time")
        if body
        else ""
    )
