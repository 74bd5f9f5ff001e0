"""Which GPUs and drivers can run code that was built for a target such as sm_90a or compute_75."""

from __future__ import annotations

import re

# The PTX versions that do not follow the rule in cuda_for_ptx.
_CUDA_FOR_PTX = {
    (6, 3): (10, 0),
    (6, 4): (10, 1),
    (6, 5): (10, 2),
    (8, 6): (12, 7),
    (8, 7): (12, 8),
    (8, 8): (12, 9),
}
_THOR = (10, 1)  # CUDA 12's number for 11.0, which is not of the 10.x family


def split(target: str) -> tuple[tuple[int, int], str]:
    """((9, 0), "a") for "sm_90a". It also sorts targets."""
    number = target.partition("_")[2]
    digits = number.rstrip("af")
    return divmod(int(digits), 10), number[len(digits) :]


def fits(target: str, capability: tuple[int, int]) -> bool:
    built, suffix = split(target)
    if suffix == "a" or (suffix == "f" and _THOR in (built, capability)):
        return built == capability
    if suffix == "f" or target.startswith("sm_"):
        return built[0] == capability[0] and built <= capability
    return built <= capability


def cuda_for_ptx(version: tuple[int, int]) -> tuple[int, int]:
    """The oldest CUDA driver that compiles this version of the PTX language."""
    major, minor = version
    return _CUDA_FOR_PTX.get(version, (major + (4 if major >= 7 else 3), minor))


def parse_version(text: object, name: str) -> tuple[int, int]:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be text such as '12.4', not {type(text).__name__}")
    match = re.fullmatch(r"([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", text.strip())
    if not match:
        raise ValueError(f"{name} must be a CUDA version such as '12.4', not {text!r}")
    return int(match[1]), int(match[2] or 0)


def ptx_header(text: str) -> tuple[str, tuple[int, int]] | None:
    """The target and the language version, if `text` is PTX."""
    version = re.search(r"^[ \t]*\.version[ \t]+([0-9]{1,2})\.([0-9]{1,2})\b", text, re.MULTILINE)
    target = version and re.search(r"\.target[ \t]+(?:sm|compute)_([0-9]{2,3}[af]?)\b", text)
    if not version or not target:
        return None
    return f"compute_{target[1]}", (int(version[1]), int(version[2]))
