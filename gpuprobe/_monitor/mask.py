"""Reads CUDA_VISIBLE_DEVICES as the driver does. Where the driver can be asked, it is right."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Literal

    Fault = Literal[
        "empty", "negative", "junk", "too_large", "unknown", "ambiguous", "mixed", "repeated"
    ]

VARIABLE = "CUDA_VISIBLE_DEVICES"
_PREFIXES = ("GPU-", "MIG-")


def leading_number(entry: str) -> tuple[int | None, str]:
    """The number that C's strtol finds at the start, and the text after it."""
    text = entry.lstrip(" \t\n\v\f\r")
    unsigned = text[1:] if text[:1] in ("+", "-") else text
    rest = unsigned.lstrip("0123456789")
    if rest == unsigned:
        return None, entry
    digits = unsigned[: len(unsigned) - len(rest)].lstrip("0")[:20]  # int() refuses long text
    return int(digits or 0) * (-1 if text[0] == "-" else 1), rest


class Selection:
    """What a value selects among `count` GPUs with these UUIDs. Either may be unknown."""

    def __init__(self, value: str, count: int | None, uuids: Sequence[str] | None) -> None:
        self.entries = value.split(",")
        self.chosen: list[int | str] = []
        """For each entry that counts: a place in CUDA's order without the variable, or a UUID."""
        self.fault: Fault | None = None
        """What is wrong with the entry after those. "repeated" makes CUDA refuse the whole list."""
        for entry in self.entries:
            by_uuid = entry.startswith(_PREFIXES)
            if self.chosen and by_uuid != isinstance(self.chosen[0], str) and _is_valid(entry):
                self.fault = "mixed"
            elif by_uuid:
                self._take_uuid(entry, uuids)
            else:
                self._take_index(entry, count)
            if self.fault:
                break

    def _take(self, gpu: int | str) -> None:
        if gpu in self.chosen:
            self.fault = "repeated"
        else:
            self.chosen.append(gpu)

    def _take_index(self, entry: str, count: int | None) -> None:
        number, _ = leading_number(entry)
        if number is None:
            self.fault = "junk" if entry.strip() else "empty"
        elif number < 0:
            self.fault = "negative"
        elif count is not None and number >= count:
            self.fault = "too_large"
        else:
            self._take(number)

    def _take_uuid(self, entry: str, uuids: Sequence[str] | None) -> None:
        fitting = (
            [entry] if uuids is None else [u for u in uuids if u.lower().startswith(entry.lower())]
        )
        if entry in _PREFIXES or not fitting:
            self.fault = "unknown"
        elif len(fitting) > 1:
            self.fault = "ambiguous"
        else:
            self._take(fitting[0])

    @property
    def count(self) -> int:
        """How many GPUs CUDA would show."""
        return 0 if self.fault == "repeated" else len(self.chosen)


def _is_valid(entry: str) -> bool:
    number, _ = leading_number(entry)
    return entry.startswith(_PREFIXES) or (number is not None and number >= 0)
