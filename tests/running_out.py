"""Ways in which training a Llama runs out of memory, each with the cure that gpuprobe should advise.

tests/gpu runs them on a real GPU with over a billion weights, and tests/frameworks on the CPU with
a small model. Each sizes itself to the device's memory. It returns the error's breakdown, and raises
if the cure does not work.
"""

import gc
import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import gpuprobe

SIZES = {  # TinyLlama's, and a miniature of it
    "cuda": {"hidden_size": 2048, "intermediate_size": 5632, "vocab_size": 32000, "num_hidden_layers": 22},
    "cpu": {"hidden_size": 128, "intermediate_size": 352, "vocab_size": 2000, "num_hidden_layers": 8},
}  # fmt: skip


class Training:
    def __init__(self, device):
        self.device, self.sizes = device, dict(SIZES[device])
        self.length = 512 if device == "cuda" else 32
        self.room = torch.cuda.mem_get_info()[0]

    def model(self):
        config = LlamaConfig(
            **self.sizes, num_attention_heads=16, num_key_value_heads=2, use_cache=False
        )
        with torch.device(self.device):
            return LlamaForCausalLM(config).train()

    def loss(self, model, batch, length=None):
        tokens = torch.randint(2000, (batch, length or self.length), device=self.device)
        return model(tokens, labels=tokens).loss

    def batch_for(self, model, share):
        """The batch whose forward pass peaks at this share of the memory."""
        peaks = []
        for batch in (2, 2, 4):  # the first also takes the libraries' workspaces
            torch.cuda.reset_peak_memory_stats()
            self.loss(model, batch)
            peaks.append(torch.cuda.max_memory_allocated())
        return 2 + int((share * self.room - peaks[1]) / ((peaks[2] - peaks[1]) / 2))


def failure_of(work):
    try:
        with gpuprobe.explain_oom():
            work()
    except torch.OutOfMemoryError as error:
        return error.gpuprobe
    raise AssertionError("it did not run out")


def forward(run):
    model = run.model()
    batch = run.batch_for(model, 1.5)
    found = failure_of(lambda: run.loss(model, batch))
    run.loss(model, batch // 3).backward()
    return found


def backward(run):
    """With a large vocabulary, the gradients of the logits need more than the forward pass did."""
    run.sizes["vocab_size"] *= 4
    model = run.model()
    batch = run.batch_for(model, 0.93)
    loss = run.loss(model, batch)
    found = failure_of(loss.backward)
    del loss
    run.loss(model, batch // 2).backward()
    return found


def checkpointed(run):
    model = run.model()
    model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    batch = run.batch_for(model, 1.05)
    found = failure_of(lambda: run.loss(model, batch).backward())
    run.loss(model, batch // 8).backward()
    return found


def optimizer(run):
    """AdamW takes 16 bytes a weight, and 20 during a step with foreach=True."""
    hidden, inner, words = (
        run.sizes[key] for key in ("hidden_size", "intermediate_size", "vocab_size")
    )
    layer = 2.25 * hidden**2 + 3 * hidden * inner
    run.sizes["num_hidden_layers"] = int((run.room / 18 - 2 * words * hidden) / layer)
    model = run.model()
    adam = torch.optim.AdamW(model.parameters(), foreach=True)
    run.loss(model, 1, 8).backward()
    found = failure_of(adam.step)
    adam.param_groups[0]["foreach"] = False
    adam.step()
    return found


def losses(run):
    model = run.model()
    batch = run.batch_for(model, 0.12)

    def evaluate(keep):
        history = []
        for _ in range(30):
            history.append(keep(run.loss(model, batch)))

    found = failure_of(lambda: evaluate(lambda loss: loss))
    evaluate(lambda loss: loss.item())
    return found


def traceback(run):
    """As at Python's prompt, which keeps the last error."""
    model = run.model()
    batch = run.batch_for(model, 0.62)

    def step_with_a_typo():
        loss = run.loss(model, batch)
        loss.backwards()

    try:
        step_with_a_typo()
    except AttributeError as error:
        sys.last_value = error
    found = failure_of(lambda: run.loss(model, batch))
    sys.last_value = ZeroDivisionError()
    gc.collect()
    run.loss(model, batch)
    return found


def fraction(run):
    model = run.model()
    batch = run.batch_for(model, 0.5)
    torch.cuda.set_per_process_memory_fraction(0.25)
    return failure_of(lambda: run.loss(model, batch))


def try_way(name, device):
    return globals()[name](Training(device))
