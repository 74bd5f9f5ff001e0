"""What Triton records about a kernel's launch, in its cache's JSON and on its kernel objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpuprobe import _core
from gpuprobe._base.errors import FormatError


def _count(value: object, key: str, least: int) -> int:
    if not isinstance(value, (int, float)) or not least <= value < 1 << 24 or value != int(value):
        raise FormatError(f"Triton's metadata has no usable {key!r}: it is {value!r:.40}")
    return int(value)


def _cluster(metadata: Mapping[str, Any]) -> tuple[int, ...] | None:
    """Read the cluster's shape. Before version 3.6, Triton recorded it in cluster_dims."""
    blocks = _count(metadata.get("num_ctas", 1), "num_ctas", 1)
    sides = metadata.get("cluster_dims")
    if isinstance(sides, (list, tuple)) and len(sides) == 3 and list(sides) != [1, 1, 1]:
        return tuple(_count(side, "cluster_dims", 1) for side in sides)
    return (blocks, 1, 1) if blocks > 1 else None


def launch_fields(metadata: Mapping[str, Any], cubin: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a Kernel that `metadata` adds to those read from its `cubin`."""
    warps = _count(metadata.get("num_warps"), "num_warps", 1)
    threads = cubin["required_block_size"] or warps * _core.WARP_SIZE
    return {
        "dynamic_shared_memory": _count(metadata.get("shared"), "shared", 0),
        "required_block_size": threads,
        "max_block_size": threads,
        "cluster_size": cubin["cluster_size"] or _cluster(metadata),
    }


def read_metadata(data: bytes) -> Mapping[str, Any] | None:
    """Parse the JSON file beside a cubin. Return None if it is some other program's."""
    import json

    try:
        metadata = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"the JSON file beside it, which gives a Triton kernel's shared memory, is damaged ({error})"
        ) from None
    return metadata if isinstance(metadata, dict) and "num_warps" in metadata else None
