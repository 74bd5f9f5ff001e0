"""How long explain_oom() delays an error, on a real GPU: python benchmarks/out_of_memory.py

Needs PyTorch, transformers and pynvml. A Llama of 1.1 billion weights holds its activations and
AdamW's state, and an allocation of the whole card then fails.
"""

import time
from contextlib import suppress

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import gpuprobe
from timing import calls, power_limit, report


def run_out() -> None:
    torch.empty(gpuprobe.device_properties().total_memory, dtype=torch.uint8, device="cuda")


def plain() -> None:
    with suppress(torch.OutOfMemoryError):
        run_out()


def explained() -> None:
    with suppress(torch.OutOfMemoryError), gpuprobe.explain_oom():
        run_out()


def main() -> None:
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(**sizes, num_key_value_heads=4))
        tokens, optimiser = torch.randint(2000, (8, 512)), torch.optim.AdamW(model.parameters())
    model(tokens[:1], labels=tokens[:1]).loss.backward()
    optimiser.step()
    loss = model(tokens, labels=tokens).loss
    print(f"{model.num_parameters():,} weights, and a loss of {loss.item():.1f}")
    start = time.perf_counter()
    explained()
    seconds = {"the first explained error": time.perf_counter() - start}
    seconds |= calls({"a later one": explained, "a plain error": plain}, 1, 5)
    report(f"Running out, {power_limit()}", seconds, "ms", 1e3, "a plain error")
    print(f"\n{gpuprobe.memory_breakdown()}")


if __name__ == "__main__":
    main()
