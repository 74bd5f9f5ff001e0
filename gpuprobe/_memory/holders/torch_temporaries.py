"""Claims what only PyTorch's C++ holds in the middle of backward() or of an optimiser's step.

No Python object leads to such a block, so it is known by its size, among the blocks that are left.
"""

from collections.abc import Iterable
from math import prod
from types import FrameType
from typing import Any

from gpuprobe._memory.holders.ledger import Kind, Ledger
from gpuprobe._memory.holders.roots import running_frames
from gpuprobe._memory.pools.torch_pool import live_blocks


def is_in_foreach_step(frames: Iterable[FrameType]) -> bool:
    """Say whether an optimiser's step with foreach=True is running, such as _multi_tensor_adam()."""
    return any(frame.f_code.co_name.startswith("_multi_tensor_") for frame in frames)


def _gradient_sizes(node: Any) -> set[int]:
    """Give the sizes of the gradients that enter and leave one node of the autograd graph."""
    nodes = [node, *(earlier for earlier, _ in node.next_functions if earlier is not None)]
    gradients = (gradient for each in nodes for gradient in each._input_metadata)
    return {prod(gradient.shape) * gradient.dtype.itemsize for gradient in gradients}


def claim_temporaries(torch: Any, index: int, ledger: Ledger) -> None:
    def claim(kind: Kind, name: str, sizes: set[int]) -> None:
        blocks = (block for block in live_blocks(torch, index).items() if block[1] in sizes)
        ledger.claim(kind, [], blocks).given_name = name

    if (node := torch._C._current_autograd_node()) is not None:
        claim("tensors", "the gradients passing through backward()", _gradient_sizes(node))
    elif is_in_foreach_step(running_frames(None)):
        claim("optimizer", "the running step", ledger.sizes_of("weights"))
