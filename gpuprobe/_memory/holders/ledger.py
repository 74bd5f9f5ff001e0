"""Gives each block of GPU memory to the first holder that claims it, so that none is counted twice."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

Kind = Literal["weights", "gradients", "optimizer", "activations", "tensors"]
Storage = tuple[int, int]
"""The address and the size of a block."""


class Claim:
    """Blocks that one object holds. `owners` are that object, and others whose name would do."""

    def __init__(self, kind: Kind, owners: list[object]) -> None:
        self.kind, self.owners = kind, owners
        self.given_name: str | None = None  # for blocks that have no owner in Python
        self.bytes = self.count = 0
        self.is_old_graph = False  # activations that the newest computation does not need
        self.is_checkpointed = False


class Ledger:
    def __init__(self) -> None:
        self.claims: list[Claim] = []
        self._claim_at: dict[int, Claim] = {}
        self._sizes: dict[Kind, set[int]] = defaultdict(set)

    def sizes_of(self, kind: Kind) -> set[int]:
        return self._sizes[kind]

    def claim(self, kind: Kind, owners: list[object], storages: Iterable[Storage | None]) -> Claim:
        """Claim those of the blocks that are still free. None stands for memory that is elsewhere."""
        claim = Claim(kind, owners)
        for address, size in filter(None, storages):
            if (earlier := self._claim_at.get(address)) is None:
                self._claim_at[address] = claim
                self._sizes[kind].add(size)
                claim.bytes += size
                claim.count += 1
            elif earlier is not claim and earlier.kind == kind == "tensors":
                earlier.owners += owners  # views of one block, of which any may have a name
        if claim.count:
            self.claims.append(claim)
        return claim
