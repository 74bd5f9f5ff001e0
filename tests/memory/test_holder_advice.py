"""The advice names the largest holder, with the same figures as the list of holders above it."""

import pytest

from fakes.machine import GIB
from gpuprobe._memory.holders.advice import advise
from gpuprobe._memory.holders.holder import Holder


def holder(kind, gib, name=None, origin=None, old_graph=False, checkpointed=False):
    return Holder(
        kind=kind,
        name=name,
        bytes=gib * GIB,
        count=1,
        _origin=origin,
        _is_old_graph=old_graph,
        _is_checkpointed=checkpointed,
    )


def temporary(gib):
    return holder("tensors", gib, "logits in forward()", "library_call")


@pytest.mark.parametrize(
    ("holders", "start"),
    [
        ([holder("activations", 60), temporary(1)], "activations hold 60 GiB. Use a smaller batch"),
        (
            [holder("activations", 30, checkpointed=True), temporary(20), holder("weights", 25)],
            "activations hold 30 GiB and the step's other tensors 20 GiB, even with checkpointing.",
        ),
        ([temporary(20), holder("weights", 4)], "the tensors of the running call hold 20 GiB."),
        (
            [holder("activations", 30), holder("optimizer", 20), holder("weights", 15)],
            "weights and optimiser state hold 35 GiB, whatever the batch.",
        ),
        (
            [holder("activations", 50, "losses", old_graph=True), holder("activations", 9)],
            "`losses` keeps the graphs of earlier results alive, with 50 GiB.",
        ),
        ([holder("tensors", 8, "cache")], "`cache` holds 8 GiB. Delete it"),
    ],
)
def test_the_advice_follows_from_the_largest_holder(holders, start):
    assert advise(holders, unnamed=0, wanted=0).startswith(start)


def test_there_is_no_advice_while_more_is_unnamed_than_the_largest_holder_has():
    assert advise([holder("weights", 4)], unnamed=5 * GIB, wanted=0) is None
