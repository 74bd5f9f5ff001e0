"""Reads PyTorch's allocator: native, with or without expandable segments, or cudaMallocAsync."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import ceil
from typing import Any

from gpuprobe import _core
from gpuprobe._memory.pools.pool import PAGE, Pool

_DEFAULT_POOL = (0, 0)  # other pools belong to CUDA graphs and to torch.cuda.MemPool
_EXPANDABLE_PAGES = {"large": 20 << 20, "small": PAGE}
_ASYNC_SLACK = 128 << 20
# The default sizes for cuBLAS from Hopper on, for cuBLAS before that, and for cuBLASLt.
_WORKSPACE_SIZES = (32 << 20, (8 << 20) + (128 << 10), 1 << 20)

Segment = Mapping[str, Any]


def _holes(segment: Segment) -> Iterator[tuple[int, int]]:
    """Give the start and the end of each free block, within its segment."""
    start = 0
    for block in segment["blocks"]:
        if block["state"] != "active_allocated":  # PyTorch waits for a pending free if it must
            yield start, start + block["size"]
        start += block["size"]


def _releasable(segment: Segment) -> int:
    """Count the bytes that can be released: an empty segment, or an expandable segment's free pages."""
    if not segment.get("is_expandable"):
        return 0 if segment["allocated_size"] else int(segment["total_size"])
    page = _EXPANDABLE_PAGES[segment["segment_type"]]
    return sum(max(end // page - ceil(start / page), 0) * page for start, end in _holes(segment))


def _pool_of(segment: Segment) -> tuple[int, ...]:
    return tuple(segment.get("segment_pool_id", _DEFAULT_POOL))


def _deleted_pools(cuda: Any, pools: set[tuple[int, ...]]) -> set[tuple[int, ...]]:
    """Find the private pools whose graphs have all gone. PyTorch frees them before it runs out."""
    if not (private := pools - {_DEFAULT_POOL}):
        return set()
    try:
        live = [graph.pool() for graph in _core.instances_of((cuda.CUDAGraph,))]
    except RuntimeError:  # a graph tells its pool only once it is captured
        return set()
    live += (
        pool.id for pool in _core.instances_of((cuda.MemPool,) if hasattr(cuda, "MemPool") else ())
    )
    return private - set(map(tuple, live))


def _with_segments(pool: Pool, cuda: Any, index: int) -> Pool:
    on_gpu = [segment for segment in cuda.memory_snapshot() if segment["device"] == index]
    deleted = _deleted_pools(cuda, set(map(_pool_of, on_gpu)))
    segments = [segment for segment in on_gpu if _pool_of(segment) == _DEFAULT_POOL]
    freed = sum(_releasable(segment) for segment in on_gpu if _pool_of(segment) in deleted)
    private = (segment for segment in on_gpu if _pool_of(segment) != _DEFAULT_POOL)
    # PyTorch reuses a block only on the stream for which it was first allocated.
    stream = cuda.current_stream(index).cuda_stream
    holes = [end - start for s in segments if s["stream"] == stream for start, end in _holes(s)]
    is_expandable = any(segment.get("is_expandable") for segment in segments)
    return pool._replace(
        largest_hole=max(holes, default=0),
        releasable=sum(map(_releasable, segments)) + freed,
        slack=3 * _EXPANDABLE_PAGES["large"] if is_expandable else pool.slack,
        is_exact=True,
        set_aside=sum(s["total_size"] - s["allocated_size"] for s in private) - freed,
        is_expandable=is_expandable,
    )


def _with_limit(pool: Pool, cuda: Any, index: int) -> Pool:
    if not hasattr(cuda, "get_per_process_memory_fraction"):  # PyTorch has it from version 2.6 on
        return pool._replace(hides_limit=True)
    fraction = cuda.get_per_process_memory_fraction(index)
    total = cuda.get_device_properties(index).total_memory
    return pool._replace(limit=int(fraction * total)) if fraction < 1 else pool


def _tensor_addresses(torch: Any) -> set[int]:
    base, addresses = torch.Tensor.__base__, set()
    with torch._C.DisableTorchFunction():  # or a subclass would see each of our reads
        for tensor in _core.instances_of((base,)):
            with suppress(RuntimeError):  # a sparse tensor, or a wrapper, has no storage
                addresses.add(base.untyped_storage(tensor).data_ptr())
    return addresses


def live_blocks(torch: Any, index: int) -> dict[int, int]:
    """Give the size that was asked for at each address in use. Only the native allocator tells."""
    if torch.cuda.get_allocator_backend() != "native":
        return {}
    sizes = {}
    for segment in (s for s in torch.cuda.memory_snapshot() if s["device"] == index):
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                sizes[address] = block.get("requested_size", block["size"])
            address += block["size"]
    return sizes


def workspace_bytes(torch: Any, index: int) -> int:
    """Count what PyTorch keeps for cuBLAS: live blocks of a workspace's size that no tensor has."""
    sizes = {at: size for at, size in live_blocks(torch, index).items() if size in _WORKSPACE_SIZES}
    return sum(sizes[at] for at in sizes.keys() - _tensor_addresses(torch)) if sizes else 0


def release_cache(torch: Any, index: int) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def read(torch: Any, index: int, with_layout: bool) -> Pool | None:
    cuda = torch.cuda
    if not cuda.is_initialized():
        return None
    in_use = cuda.memory_allocated(index)
    cached = cuda.memory_reserved(index) - in_use
    pool = Pool("torch", in_use, cached, None, 0, 0, is_exact=False)
    if not with_layout:
        return pool
    stats = cuda.memory_stats(index)
    peak = stats["allocated_bytes.all.peak"] if stats.get("num_ooms") else 0
    pool = _with_limit(pool._replace(peak_if_ran_out=peak), cuda, index)
    if cuda.get_allocator_backend() != "cudaMallocAsync":
        return _with_segments(pool, cuda, index)
    # The driver's pool moves its pages to where they are needed. Its limit is on live bytes alone.
    return pool._replace(releasable=cached, slack=_ASYNC_SLACK, is_exact=True)
