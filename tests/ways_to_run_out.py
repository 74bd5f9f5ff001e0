"""For each way of running_out.py, words of the right reason."""

LEAST_NAMED = 0.95  # of the live memory
CAUSES = {
    "forward": "activations hold",
    "backward": "activations hold",
    "checkpointed": "even with checkpointing",
    "optimizer": "foreach=False",
    "losses": "`history` in evaluate() keeps the graphs of earlier results alive",
    "traceback": "the last traceback holds",
    "fraction": "a memory fraction limits PyTorch",
}
