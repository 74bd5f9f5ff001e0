"""Says whether a block fits, and if not, names the main cause and what to do about it."""

from __future__ import annotations

from gpuprobe._memory.breakdown_result import MemoryBreakdown, describe_process
from gpuprobe._memory.holders.advice import advise
from gpuprobe._memory.pools.pool import TITLES, Pool
from gpuprobe._render.units import size

_CUDA_MALLOC = Pool("plain", 0, 0, None, 0, 0)  # used where no framework has started
_USUAL_CONTEXT = 1 << 30
_MINOR_SHARE = 0.1  # a cache under this share of the largest holder did not fill the GPU
_RELEASE = {
    "torch": "Call torch.cuda.empty_cache().",
    "cupy": "Call cupy.get_default_memory_pool().free_all_blocks().",
    "jax": "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or a lower XLA_CLIENT_MEM_FRACTION, "
    "before JAX starts.",
}
_LIMIT_SETTING = {
    "torch": "torch.cuda.set_per_process_memory_fraction()",
    "cupy": "the pool's set_limit(), or CUPY_GPU_MEMORY_LIMIT",
    "jax": "XLA_CLIENT_MEM_FRACTION",
}
_DEFRAGMENT = {
    "torch": "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or free the small tensors between.",
    "cupy": "Free the arrays between, or use cupy.cuda.MemoryAsyncPool.",
    "jax": "Free the arrays between, or allocate the large ones first.",
}


def _title(pool: Pool) -> str:
    return TITLES.get(pool.name, "cudaMalloc")


def _in_pools(pools: list[Pool]) -> str:
    return " and".join(f" in {_title(pool)}" for pool in pools)


def _how_to_defragment(pool: Pool) -> str:
    return "Free the small tensors between." if pool.is_expandable else _DEFRAGMENT[pool.name]


def _fragmentation(pool: Pool) -> str:
    if 2 * pool.set_aside > pool.cached - pool.releasable:
        return (
            f"CUDA graphs or private pools keep {size(pool.set_aside)} of {_title(pool)}'s cache for "
            "themselves. Delete them, and call torch.cuda.empty_cache()."
        )
    return (
        f"fragmentation. {_title(pool)} has {size(pool.cached)} cached, in pieces of at most "
        f"{size(pool.largest_hole)} that it cannot give back. {_how_to_defragment(pool)}"
    )


def _caches(pools: list[Pool], requester: Pool) -> list[tuple[int, str]]:
    caches = []
    for pool in (pool for pool in pools if pool is not requester):
        kind = "preallocation" if pool.name == "jax" else "cache"
        text = f"{_title(pool)}'s {kind} holds {size(pool.cached)}, which {_title(requester)} cannot use."
        is_stuck = pool.name != "jax" and pool.is_exact and 2 * pool.releasable < pool.cached
        remedy = _how_to_defragment(pool) if is_stuck else _RELEASE[pool.name]
        caches.append((pool.cached, f"{text} {remedy}"))
    return caches


def _live_memory(account: MemoryBreakdown, pools: list[Pool]) -> list[tuple[int, str]]:
    """Give the frameworks' live bytes, with the remedy for their largest holder where that is known."""
    if advice := advise(account.holders or (), account.unnamed or 0, account.size or 0):
        return [(sum(pool.in_use for pool in pools), advice)]
    remedy = "Delete some, or use a smaller batch."
    return [
        (p.in_use, f"{_title(p)}'s live tensors hold {size(p.in_use)}. {remedy}") for p in pools
    ]


def _holders(account: MemoryBreakdown, pools: list[Pool]) -> list[tuple[int, str]]:
    """List the holders of memory other than caches, each as its bytes and a sentence."""
    holders = _live_memory(account, pools)
    if others := account.other_processes:
        their_bytes = sum(process.used_memory or 0 for process in others)
        largest = describe_process(max(others, key=lambda process: process.used_memory or 0))
        who = (
            f"another process, {largest}, holds"
            if len(others) == 1
            else f"{len(others)} other processes, above all {largest}, hold"
        )
        holders.append(
            (
                their_bytes,
                f"{who} {size(their_bytes)}. Wait, or take another GPU: `gpuprobe status` lists them.",
            )
        )
    if hidden := account._hidden_bytes or 0:
        who = "a process that NVML does not list here, such as one of another container"
        holders.append((hidden, f"{who}, holds {size(hidden)}. Wait, or take another GPU."))
    rest = max(account.unattributed - hidden, 0)
    text = (
        f"{size(rest)} is held outside the known allocators: by contexts, by libraries such as NCCL "
        "and cuDNN, by plain cudaMalloc, or by a process that NVML cannot show."
    )
    return [*holders, (rest, text)]


def _room_when_empty(account: MemoryBreakdown, context: int) -> int:
    own_context = context or min(account.unattributed, _USUAL_CONTEXT)
    return max(account.total - (account.driver_reserved or 0) - own_context, 0)


def _is_limited(pool: Pool, wanted: int, free: int) -> bool:
    """Say whether the pool's limit is the cause, and not the size of the GPU."""
    if pool.limit is None:
        return False
    is_over = pool.in_use + wanted + pool.slack > pool.limit
    fits_without = wanted <= pool._replace(limit=None).largest_block(free)
    return (
        wanted > pool.limit
        or (is_over and wanted <= free + pool.cached)
        or (fits_without and wanted > pool.largest_block(free))
    )


def _limit(pool: Pool) -> str:
    stuck = pool.cached - pool.releasable if pool.name == "torch" else 0
    cache = f", and {size(stuck)} cached in pieces" if stuck > pool.slack else ""
    return (
        f"a memory fraction limits {_title(pool)} to {size(pool.limit)}, of which "
        f"{size(pool.in_use)} is in use{cache}. Raise it with {_LIMIT_SETTING[pool.name]}."
    )


def _cause(
    account: MemoryBreakdown, pools: list[Pool], requester: Pool, wanted: int, context: int
) -> str:
    capacity = _room_when_empty(account, context)
    if wanted + requester.slack > capacity:
        return (
            f"that is more than the card has for a process, about {size(capacity)}. Split the work."
        )
    free = max(account.free - context, 0)
    if _is_limited(requester, wanted, free):
        return _limit(requester)
    shortfall = wanted - (free + requester.cached)
    if shortfall <= 0 and requester.cached - requester.releasable > requester.slack:
        held, holder = max(_holders(account, pools))
        if requester.cached > _MINOR_SHARE * held:
            return _fragmentation(requester)
        return f"{holder} {_title(requester)} also has {size(requester.cached)} cached, in pieces."
    # A cache is the cheapest memory to free, so blame a cache if freeing it would be enough.
    caches = _caches(pools, requester)
    enough = [cache for cache in caches if cache[0] >= shortfall + requester.slack]
    return max(enough or [*caches, *_holders(account, pools)])[1]


def _earlier_shortages(pools: list[Pool]) -> str:
    """Mention an allocation that failed earlier, since its step's tensors are often gone by now."""
    return "".join(
        f" {_title(pool)} has run out before, though: its tensors held up to "
        f"{size(pool.peak_if_ran_out)}, and hold {size(pool.in_use)} now. To learn why, give that "
        "error as `size`."
        for pool in pools
        if pool.peak_if_ran_out > pool.in_use
    )


def judge(
    account: MemoryBreakdown, pools: list[Pool], wanted: int, context: int
) -> tuple[bool | None, str]:
    """Say whether `wanted` bytes fit in every allocator, and why.

    `context` is the memory that this process must still spend on a context.
    """
    free = max(account.free - context, 0)
    requesters = pools or [_CUDA_MALLOC]
    lacking = [pool for pool in requesters if wanted > pool.largest_block(free)]
    unsure = [p for p in requesters if p.hides_limit and wanted > max(p.largest_hole, p.releasable)]
    if unsure and not lacking:
        return None, (
            f"Could not tell whether {size(wanted)} fits: the GPU has room, but this version of "
            f"{_title(unsure[0])} does not say whether a memory fraction limits it."
        )
    if not lacking:
        note = (
            f" A new context takes about {size(context)}, which is allowed for." if context else ""
        )
        if wanted > _CUDA_MALLOC.largest_block(free):
            note = f" That counts on its cache: any other library finds only {size(free)} free."
        return True, f"{size(wanted)} fits{_in_pools(pools)}.{note}{_earlier_shortages(pools)}"
    surely_lacking = [pool for pool in lacking if pool.is_exact or wanted > pool.room(free)]
    if not surely_lacking:
        return None, (
            f"Could not tell whether {size(wanted)} fits: {_title(lacking[0])} has "
            f"{size(lacking[0].cached)} cached, and does not show whether that is in one piece."
        )
    requester = min(surely_lacking, key=lambda pool: pool.largest_block(free))
    elsewhere = "".join(
        f" It fits in {_title(pool)}." for pool in requesters if pool not in lacking
    )
    cause = _cause(account, pools, requester, wanted, context)
    return (
        False,
        f"{size(wanted)} does not fit{_in_pools([requester] if pools else [])}: {cause}{elsewhere}",
    )


def _cause_of_failure(account: MemoryBreakdown, pools: list[Pool], requester: Pool) -> str:
    if account.size and account.size > requester.largest_block(account.free):
        return _cause(account, pools, requester, account.size, 0)
    # The block would fit now, or the error does not give its size.
    if requester.hides_limit and not account._is_from_after:
        return f"the GPU has room, so a limit must be set. Raise it with {_LIMIT_SETTING['torch']}."
    if requester.peak_if_ran_out > (1 + _MINOR_SHARE) * requester.in_use:
        return (
            f"its tensors held up to {size(requester.peak_if_ran_out)}, of which only "
            f"{size(requester.in_use)} is left to be named. Call gpuprobe.explain_oom() before the "
            "work, to see them at the error."
        )
    if 2 * requester.room(account.free) > account.total:
        return (
            "most of the GPU is free now, so the cause cannot be told. The memory has been freed "
            "since, or the request was very large, or it was for the host's pinned memory."
        )
    return max([*_holders(account, pools), *_caches(pools, requester)])[1]


def explain_failure(
    account: MemoryBreakdown, pools: list[Pool], framework: str | None, is_in_foreach_step: bool
) -> str:
    """Say why the allocation of `account.size` failed, in the allocator of `framework`."""
    requester = next((pool for pool in pools if pool.name == framework), _CUDA_MALLOC)
    cause = _cause_of_failure(account, pools, requester)
    if is_in_foreach_step:
        cause += (
            " The optimiser's step makes a copy as large as the weights: foreach=False avoids it."
        )
    where = _in_pools([requester] if requester in pools else [])
    return f"{size(account.size) or 'An allocation'} did not fit{where}: {cause}"
