"""What bench() measured, and how it is shown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from gpuprobe._result import Result
from gpuprobe._units import labelled, scaled
from gpuprobe._view import Bar, Block, Cell, Heading, Note, Styled, Table

TITLES = {
    "read": "Read",
    "write": "Write",
    "copy": "Copy",
    "host_to_device": "Host to GPU",
    "device_to_host": "GPU to host",
    "fp32": "FP32",
    "launch_latency": "Launch",
    "peer_copy": "GPU to GPU",
}
_SCALES = {"bytes_per_second": (1e9, "GB/s"), "flops": (1e12, "TFLOP/s"), "seconds": (1e-6, "us")}
_HEADER = ["Test", "Median", "Spread", "Peak", "Share", ""]


class Measurement(Result):
    """One figure of one GPU, or of the link from `device` to `peer`."""

    name: str
    device: int
    peer: int | None
    unit: Literal["bytes_per_second", "flops", "seconds"]
    median: float
    min: float
    max: float
    peak: float | None
    """What the hardware allows in theory."""

    _brief = ("name", "device", "peer", "median", "unit")

    def _shown(self, value: float | None) -> str | None:
        return scaled(value, *_SCALES[self.unit], digits=1)

    def _row(self) -> list[Cell]:
        share = self.median / self.peak if self.peak else None
        return [
            TITLES.get(self.name, self.name),
            self._shown(self.median),
            f"{(self.max - self.min) / (self.median or 1):.1%}",
            self._shown(self.peak),
            labelled("{:.0%}", share),
            "" if share is None else Bar(share),
        ]

    def _view(self) -> list[Block]:
        return [Table(_HEADER, [self._row()], range(1, 5))]


class Benchmark(Result):
    """The measurements of one run."""

    results: tuple[Measurement, ...]
    devices: tuple[Mapping[str, int | str | None], ...]
    """The index, name and uuid of each GPU."""
    notes: tuple[str, ...]
    """What was not measured, and why."""

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> Benchmark:
        results = tuple(map(Measurement._from_dict, values["results"]))
        return super()._from_dict({**values, "results": results})

    def __repr__(self) -> str:
        return f"Benchmark({len(self.results)} results on GPUs {[gpu['index'] for gpu in self.devices]})"

    def _matrix(self) -> list[Block]:
        rates: dict[object, float] = {
            (item.device, item.peer): item.median for item in self.results if item.peer is not None
        }
        if not rates:
            return []
        indices = [gpu["index"] for gpu in self.devices]
        rows = (
            [f"from {a}", *(scaled(rates.get((a, b)), 1e9, "", 1) for b in indices)]
            for a in indices
        )
        header = ["", *(f"to {index}" for index in indices)]
        return [Heading(TITLES["peer_copy"], "GB/s"), Table(header, rows, range(1, len(header)))]

    def _view(self) -> list[Block]:
        blocks: list[Block] = []
        for gpu in self.devices:
            rows = [
                item._row()
                for item in self.results
                if (item.device, item.peer) == (gpu["index"], None)
            ]
            if rows:
                blocks += [
                    Heading(f"GPU {gpu['index']}: {gpu['name']}"),
                    Table(_HEADER, rows, range(1, 5)),
                ]
        return [*blocks, *self._matrix(), *(Note(Styled(note, "warn")) for note in self.notes)]
