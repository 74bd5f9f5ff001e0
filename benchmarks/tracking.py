"""What track() and explain_oom() cost a training loop: python benchmarks/tracking.py

The model is small, so the loop waits for launches, which is where a sampler could get in its way.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

import gpuprobe
from timing import power_limit

STEPS = 4000  # in all, on each side of a comparison
Watcher = Callable[[], AbstractContextManager[object]]


def main() -> None:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(512, 512), torch.nn.ReLU())]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.randn(256, 512, device="cuda")
    optimiser = torch.optim.SGD(model.parameters(), 0.01)

    def train(watcher: Watcher, steps: int) -> float:
        with watcher():
            start = time.perf_counter()
            for _ in range(steps):
                optimiser.zero_grad()
                model(batch).square().mean().backward()
                optimiser.step()
            torch.cuda.synchronize()
            return time.perf_counter() - start

    print(f"A step alone: {min(train(nullcontext, 100) for _ in range(3)) * 1e4:.0f} us")
    # Short turns cancel more of the noise, but a turn of track() must span a sample.
    for watcher, steps in ((gpuprobe.track, 100), (gpuprobe.explain_oom, 10)):
        turns = (nullcontext, watcher, watcher, nullcontext)  # so that drift hits both alike
        rounds = [[train(turn, steps) for turn in turns] for _ in range(STEPS // steps // 2)]
        ratios = [sum(watched) / (before + after) for before, *watched, after in rounds]
        low, median, high = statistics.quantiles(ratios)
        print(f"{watcher.__name__}: {median:.4f} times that (quartiles {low:.4f} and {high:.4f})")
    print(power_limit())


if __name__ == "__main__":
    main()
