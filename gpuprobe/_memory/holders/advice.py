"""Says what to do about live memory, from the largest of its holders."""

import re
from collections.abc import Sequence

from gpuprobe._base.grouping import grouped
from gpuprobe._memory.holders.holder import Holder
from gpuprobe._memory.holders.roots import LAST_TRACEBACK
from gpuprobe._render.units import in_words, size

_MODEL_STATE = {"weights": "weights", "gradients": "gradients", "optimizer": "optimiser state"}
_WORTH_SAYING = 0.1  # a second holder is mentioned if it has over this share of the first


def _group_of(holder: Holder) -> tuple[str, str | None]:
    """Say which holders have one remedy, and so count together."""
    if holder._origin in ("traceback", "output"):
        return holder._origin, holder.name if holder._origin == "traceback" else None
    if holder.kind in _MODEL_STATE:
        return "model", None
    is_of_the_step = holder.kind == "activations" or holder._origin == "library_call"
    return ("step", None) if is_of_the_step and not holder._is_old_graph else ("named", holder.name)


def _total(holders: Sequence[Holder]) -> int:
    return sum(holder.bytes for holder in holders)


def _for_a_traceback(holder: Holder) -> str:
    held = f"holds {size(holder.bytes)} in the variables of the calls that failed"
    if holder.name == LAST_TRACEBACK:
        release = "Raise any other error, such as 1/0, and then call gc.collect()."
        return f"{LAST_TRACEBACK} {held}. {release}"
    if holder._quoted_name().startswith("`"):
        return f"the traceback of {holder._quoted_name()} {held}. Keep its text, and delete it."
    return f"{holder.name} {held}. Try again after the `except` block, and not inside it."


def _for_the_model(holders: Sequence[Holder], of_the_step: Sequence[Holder], wanted: int) -> str:
    kinds = [word for kind, word in _MODEL_STATE.items() if any(h.kind == kind for h in holders)]
    remedy = (
        "Load the model in a smaller type, such as bfloat16, or spread it over several GPUs."
        if kinds == ["weights"]
        else "Train fewer weights (LoRA), use an 8-bit optimiser, or shard over several GPUs (FSDP)."
    )
    # With gradients and no activations, the step is the optimiser's, and no batch is involved.
    has_batch = kinds == ["weights"] or any(h.kind == "activations" for h in of_the_step)
    by_the_batch = _total(of_the_step) + wanted if of_the_step and has_batch else 0
    if by_the_batch > _WORTH_SAYING * _total(holders):
        remedy += f" A smaller batch would save up to {size(by_the_batch)}."
    return f"{in_words(kinds)} hold {size(_total(holders))}, whatever the batch. {remedy}"


def _for_the_step(holders: Sequence[Holder]) -> str:
    smaller = "Use a smaller batch or smaller inputs"
    activations = _total([holder for holder in holders if holder.kind == "activations"])
    others = _total(holders) - activations
    if not activations:
        return f"the tensors of the running call hold {size(others)}. {smaller}."
    held = f"activations hold {size(activations)}"
    if others > _WORTH_SAYING * activations:
        held += f" and the step's other tensors {size(others)}"
    if any(holder._is_checkpointed for holder in holders):
        return f"{held}, even with checkpointing. {smaller}."
    return f"{held}. {smaller}, or gradient checkpointing; if this is not training, use torch.no_grad()."


def _for_a_name(holders: Sequence[Holder]) -> str:
    name, held = holders[0]._quoted_name(), size(_total(holders))
    if holders[0].kind == "activations":
        return (
            f"{name} keeps the graphs of earlier results alive, with {held}. If no backward "
            "pass needs them, keep .item() or .detach() instead. Otherwise use a smaller batch."
        )
    return f"{name} holds {held}. Delete it once it is not needed, make it smaller, or move it to the CPU."


def _for_outputs(holders: Sequence[Holder]) -> str:
    """`%reset -f out` would leave the last three outputs alive, and `del Out[7]` would leave `_7`."""
    name = holders[0].name or ""
    match = re.match(r"Out\[(\d+)\]|_+\d*", name)
    command = f"%xdel {f'_{match[1]}' if match[1] else match[0]}" if match else f"del {name}"
    return (
        f"the notebook's outputs, above all {holders[0]._quoted_name()}, hold "
        f"{size(_total(holders))}. To free that one, run `{command}`."
    )


def advise(holders: Sequence[Holder], unnamed: int, wanted: int) -> str | None:
    """Name the largest holder and its remedy. Return None if more memory than that is unnamed."""
    groups = grouped(holders, _group_of)
    if not groups:
        return None
    (remedy, _), largest = max(groups.items(), key=lambda item: _total(item[1]))
    if _total(largest) < unnamed:
        return None
    if remedy == "model":
        return _for_the_model(largest, groups.get(("step", None), ()), wanted)
    if remedy == "traceback":
        return _for_a_traceback(largest[0])
    return {"output": _for_outputs, "step": _for_the_step, "named": _for_a_name}[remedy](largest)
