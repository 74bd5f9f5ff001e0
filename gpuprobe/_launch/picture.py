"""Draws occupancy against block size, registers and shared memory, as SVG."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._render.svg import BLUE, ORANGE, document, gridline, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._launch.plan import LaunchPlan

_LEFT, _TOP, _WIDTH, _HEIGHT = 42, 24, 200, 120  # the plot within its panel
_PANEL_WIDTH, _PANEL_HEIGHT = 262, 186
_TITLE_HEIGHT = 24
_LONGEST_TITLE = 110


def _y(occupancy: float) -> float:
    return _TOP + _HEIGHT * (1 - occupancy)


def _grid() -> str:
    return "".join(
        gridline(_LEFT, _y(share), _WIDTH, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)
    )


def _panel(
    label: str, steps: list[tuple[int, float]], now: int, occupancy: float, unit: int
) -> str:
    """Draw one curve. `unit` is how many of the steps' values make one on the axis."""
    most = max(steps[-1][0] if steps else 0, now, 1)

    def x(value: float) -> float:
        return _LEFT + _WIDTH * value / most

    start = _y(steps[0][1] if steps else 0)
    line = "".join(f"V{_y(share):.1f}H{x(last):.1f}" for last, share in steps)
    stride = unit << max((most // unit - 1).bit_length() - 2, 0)
    ticks = (text(x(at), _y(0) + 15, str(at // unit)) for at in range(0, most + 1, stride))
    return (
        f"{_grid()}{''.join(ticks)}{text(x(most / 2), _y(0) + 33, label)}"
        f'<path d="M{_LEFT} {start:.1f}{line}" fill="none" stroke="{BLUE}" stroke-width="2"/>'
        f'<circle cx="{x(now):.1f}" cy="{_y(occupancy):.1f}" r="4.5" fill="{ORANGE}"/>'
        + text(x(most / 2), _TOP - 11, f"now {now / unit:.4g}: {occupancy:.1%} occupancy")
    )


def _title(config: LaunchPlan) -> str:
    device = f" on {config.device._label()}"
    name, room = config.name or "Launch", max(_LONGEST_TITLE - len(device), 20)
    return (name if len(name) <= room else name[: room - 3] + "...") + device


def draw(config: LaunchPlan, *, standalone: bool = False) -> str:
    """Draw the picture. A `standalone` one has the title and the background that a page would give it."""
    curves = _core.launch_curves(config.device, **config._inputs())
    shared = config.static_shared_memory + config.dynamic_shared_memory
    panels = (
        ("Threads per block", curves["block_size"], config.block_size, 1),
        ("Registers per thread", curves["registers"], config.registers, 1),
        ("Shared memory per block (KiB)", curves["shared_memory"], shared, 1024),
    )
    top = _TITLE_HEIGHT if standalone else 0
    width, height = _PANEL_WIDTH * len(panels), _PANEL_HEIGHT + top
    body = "".join(
        f'<g transform="translate({i * _PANEL_WIDTH} {top})">'
        f"{_panel(label, steps, now, config.occupancy, unit)}</g>"
        for i, (label, steps, now, unit) in enumerate(panels)
    )
    if standalone:
        title = text(8, 17, _title(config), "start")
        body = f'<rect width="100%" height="100%" fill="white"/>{title}{body}'
    return document(
        body, width, height, "Occupancy against block size, registers and shared memory"
    )
