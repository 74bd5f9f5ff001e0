"""find_holders(): has each framework claim its live memory, and names the claims."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any

from gpuprobe import _core
from gpuprobe._base.grouping import grouped
from gpuprobe._memory.holders import torch_claims
from gpuprobe._memory.holders.holder import Holder
from gpuprobe._memory.holders.ledger import Claim, Ledger
from gpuprobe._memory.holders.names import Name, Names
from gpuprobe._memory.holders.roots import Origin, running_frames
from gpuprobe._memory.holders.torch_temporaries import claim_temporaries
from gpuprobe._memory.pools import cupy_pool, jax_pool

_NEGLIGIBLE = 0.05  # the share of the bytes that is not worth a slow search for a name
_MOST_HOLDERS = 100


def _claim_torch(torch: Any, index: int, ledger: Ledger) -> None:
    torch_claims.claim_on(torch, torch.device("cuda", index), ledger)
    claim_temporaries(torch, index, ledger)


def _claim_cupy(cupy: Any, index: int, ledger: Ledger) -> None:
    for array in _core.instances_of((cupy.ndarray,)):
        pointer = cupy.ndarray.data.__get__(array)
        ledger.claim("tensors", [array], [cupy_pool.pooled_block(cupy, pointer, index)])


def _claim_jax(jax: Any, index: int, ledger: Ledger) -> None:
    for array in jax_pool.started_backend().live_arrays():
        with suppress(RuntimeError):  # its computation has failed, or it was donated
            shards = (
                s.data for s in array.addressable_shards if s.device.local_hardware_id == index
            )
            blocks = [(s.unsafe_buffer_pointer(), s.on_device_size_in_bytes()) for s in shards]
            ledger.claim("tensors", [array], blocks)


_CLAIMERS: dict[str, Callable[[Any, int, Ledger], None]] = {
    "torch": _claim_torch,
    "cupy": _claim_cupy,
    "jax": _claim_jax,
}


def _name_each(claims: list[Claim], frames: Sequence[FrameType]) -> list[Name | None]:
    names = Names(frames, {id(owner) for claim in claims for owner in claim.owners})

    def is_enough() -> bool:
        nameless = sum(claim.bytes for claim in claims if names.best_named(claim.owners) is None)
        return nameless <= _NEGLIGIBLE * sum(claim.bytes for claim in claims)

    names.search(is_enough)
    owners = [(names.best_named(claim.owners), claim.bytes) for claim in claims]
    found = iter(names.of([owner for owner in owners if owner[0] is not None]))
    return [None if owner is None else next(found) for owner, _ in owners]


def _holder_key(named: tuple[Claim, Name | None]) -> tuple[str, Name | None]:
    """Say which claims make one holder."""
    claim, name = named
    if name and name.origin is Origin.TRACEBACK:  # whatever it holds goes in the same way
        return "tensors", name
    if claim.kind == "activations" and name and name.origin is Origin.LIBRARY_CALL:
        return claim.kind, None  # the branches of the step that is running
    return claim.kind, name


def _holder(kind: str, name: Name | None, claims: list[Claim]) -> Holder:
    return Holder(
        kind=kind,
        name=name and name.text,
        bytes=sum(claim.bytes for claim in claims),
        count=sum(claim.count for claim in claims),
        _origin=name and name.origin.name.lower(),
        _is_old_graph=bool(name) and any(claim.is_old_graph for claim in claims),
        _is_checkpointed=any(claim.is_checkpointed for claim in claims),
    )


def _holders_of(ledger: Ledger, frames: Sequence[FrameType]) -> list[Holder]:
    """Name the claims, and merge those of one name. Plain tensors with no name are left out."""
    owned = [claim for claim in ledger.claims if not claim.given_name]
    named = list(zip(owned, _name_each(owned, frames), strict=True))
    named += ((c, Name(c.given_name, Origin.LIBRARY_CALL)) for c in ledger.claims if c.given_name)
    holders = [
        _holder(kind, name, [claim for claim, _ in group])
        for (kind, name), group in grouped(named, _holder_key).items()
        if name or kind != "tensors"
    ]
    return sorted(holders, key=lambda holder: -holder.bytes)[:_MOST_HOLDERS]


def find_holders(
    frameworks: Iterable[str], index: int, failed: TracebackType | None
) -> list[Holder]:
    """List what holds these frameworks' live memory on a GPU, largest first.

    The variables of the calls that `failed` has ended count as those of running calls.
    """
    ledger = Ledger()
    for name in frameworks:
        # In a version that we cannot read, the framework's memory stays unnamed.
        with suppress(AttributeError, TypeError, RuntimeError):
            _CLAIMERS[name](sys.modules[name], index, ledger)
    return _holders_of(ledger, running_frames(failed)) if ledger.claims else []
