"""Runs whose bottleneck is known, most of them a small transformer's training. Each lasts 1.3 s."""

import time

import torch

import gpuprobe

SECONDS, WIDTH, LENGTH = 1.3, 1024, 512


def compute(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


class Slow(torch.utils.data.IterableDataset):
    def __init__(self, spend):
        self.spend = spend

    def __iter__(self):
        while True:
            yield self.spend(0.08) or 0


def training(dtype, batch=32, length=LENGTH):
    layer = torch.nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).to("cuda", dtype)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4)
    tokens = torch.randn(batch, length, WIDTH, device="cuda", dtype=dtype)

    def step():
        optimiser.zero_grad()
        model(tokens).square().mean().backward()
        optimiser.step()

    return step


def fed_by_a_worker(spend, train):
    batches = iter(torch.utils.data.DataLoader(Slow(spend), None, num_workers=1, prefetch_factor=1))
    return lambda: (next(batches), train())


def runs():
    """Yield each run's name, its bottleneck, and one step of it."""
    train, pageable = training(torch.bfloat16), torch.ones(1 << 26)
    yield "pageable copies", "copies", lambda: (pageable.cuda(), train())
    yield "a busy worker", "input", fed_by_a_worker(compute, train)
    yield "a worker that waits", "input", fed_by_a_worker(time.sleep, train)
    yield "loading in the main process", "host", lambda: (compute(0.08), train())
    yield "tiny batches", "host", training(torch.bfloat16, 1, 8)
    large = torch.randn(1 << 28, device="cuda")
    yield "results fetched at each step", "copies", lambda: (train(), large[: 1 << 26].cpu())
    yield "elementwise work", "memory", lambda: [large.add_(1) for _ in range(20)]
    weights = large.view(torch.bfloat16).view(-1, 8192).normal_()
    yield "one token at a time", "memory", lambda: [weights @ weights[0] for _ in range(40)]
    yield "FP32 by mistake", "fp32", training(torch.float32)
    yield "healthy", "tensor_cores", train
    convolution = torch.nn.Conv2d(512, 512, 3).to(
        "cuda", torch.half, memory_format=torch.channels_last
    )
    images = torch.randn(64, 64, 64, 512, device="cuda").half().permute(0, 3, 1, 2)
    yield "convolutions", "tensor_cores", lambda: [convolution(images) for _ in range(9)]


def track(step):
    step()
    torch.cuda.synchronize()
    time.sleep(0.6)  # so that NVML's utilization no longer shows the earlier work
    with gpuprobe.track(0) as tracker:
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            step()
            torch.cuda.synchronize()
    return tracker.usage.gpus[0]


def track_each():
    return [(name, bottleneck, track(step)) for name, bottleneck, step in runs()]
