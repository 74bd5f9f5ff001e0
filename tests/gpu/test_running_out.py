"""explain_oom() with a Llama of over a billion weights. Each case fills the card for a few seconds."""

import os
import sys
from pathlib import Path

import pytest

import gpuprobe
from ways_to_run_out import CAUSES, LEAST_NAMED

TRAINERS = """
import lightning, torch, transformers
from running_out import Training

run = Training("cuda")
model, tokens = run.model(), torch.randint(2000, (128, run.length))
if FRAMEWORK == "transformers":
    options = transformers.TrainingArguments("out", per_device_train_batch_size=128, report_to=[])
    rows = [{"input_ids": row, "labels": row} for row in tokens]
    transformers.Trainer(model, options, train_dataset=rows).train()

class Llama(lightning.LightningModule):
    def training_step(self, batch):
        return self.model(batch, labels=batch).loss
    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

llama = Llama()
llama.model = model
trainer = lightning.Trainer(max_steps=1, logger=False, enable_checkpointing=False)
trainer.fit(llama, torch.utils.data.DataLoader(tokens, 128))
"""

RANKS = """
import os, torch

def run_out(rank):
    torch.cuda.set_per_process_memory_fraction(0.02)
    batches = []
    while True:
        batches.append(torch.empty(1 << 26, device="cuda"))

if "LOCAL_RANK" in os.environ:
    run_out(0)
elif __name__ == "__main__":
    torch.multiprocessing.spawn(run_out, nprocs=2)
"""


@pytest.fixture
def host(host):
    """With running_out.py on the path."""
    paths = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    return host.with_env(PYTHONPATH=os.pathsep.join(paths))


@pytest.mark.full_power
@pytest.mark.parametrize("framework", ["transformers", "lightning"])
def test_an_unchanged_trainer_is_explained_under_track(host, needs, framework):
    needs("transformers", "accelerate", "lightning")
    script = f"FRAMEWORK = {framework!r}\nimport torch\n"
    script += "torch.backends.cuda.matmul.allow_tf32 = True\n" + TRAINERS
    (host.folder / "train.py").write_text(script)
    done = host.python("-m", "gpuprobe", "track", "--explain-oom", "--", sys.executable, "train.py")
    note = done.stderr.partition("\ngpuprobe: GPU 0 had")[2]
    print(note)
    assert (done.returncode, CAUSES["forward"] in " ".join(note.split())) == (1, True), done.stderr
    assert "after the error" not in note


@pytest.mark.parametrize(
    "launcher",
    [[], ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]],
    ids=["spawn", "torchrun"],
)
def test_a_rank_explains_its_own_error(host, needs, launcher):
    needs("torch")
    (host.folder / "train.py").write_text(RANKS)
    command = [sys.executable, *launcher, "train.py"]
    done = host.python("-m", "gpuprobe", "track", "--explain-oom", "--", *command)
    note = done.stderr.partition("gpuprobe: GPU 0 had")[2]
    print(note)
    assert (done.returncode, "`batches` in run_out()" in note) == (1, True), done.stderr
    assert "after the error" not in note


def test_naming_the_holders_takes_no_gpu_memory(host, needs):
    """Unpacking a saved tensor would recompute it, or copy it back from the CPU."""
    needs("torch")

    def run():
        import torch
        from torch.utils.checkpoint import checkpoint

        def state():
            return torch.cuda.memory_stats(), torch.cuda.mem_get_info()

        layer, batch = torch.nn.Linear(4096, 4096).cuda(), torch.ones(4096, 4096, device="cuda")
        hidden = checkpoint(lambda x: layer(x).sin(), batch.cos(), use_reentrant=False)
        with torch.autograd.graph.save_on_cpu():
            loss = layer(hidden).sin().sum()
        before, found, after = state(), gpuprobe.memory_breakdown(), state()
        loss.backward()
        return before, found, after

    before, found, after = host.run(run)
    print(found)
    assert (after, "activations" in {holder.kind for holder in found.holders}) == (before, True)


@pytest.mark.full_power
@pytest.mark.parametrize(
    "ways",
    [("forward", "backward", "optimizer"), ("checkpointed",), ("losses", "traceback", "fraction")],
)
def test_the_cause_is_the_true_one_and_the_advice_cures_it(host, needs, ways):
    needs("torch", "transformers")

    def run(ways):
        import gc

        import torch

        import running_out

        torch.backends.cuda.matmul.allow_tf32 = True
        found = {}
        for way in ways:
            found[way] = running_out.try_way(way, "cuda")
            gc.collect()
            torch.cuda.empty_cache()
        return found

    found_by_way = host.run(run, ways)
    for way, found in found_by_way.items():
        print(way, found.unnamed / found.allocators[0].in_use, found._note(), sep="\n")
    for way, found in found_by_way.items():
        assert (CAUSES[way] in found.reason, found._is_from_after) == (True, False)
        assert found.unnamed <= (1 - LEAST_NAMED) * found.allocators[0].in_use


@pytest.mark.parametrize(
    ("framework", "take"),
    [
        ("cupy", "cupy.empty(gibs << 30, 'uint8')"),
        ("jax", "jax.numpy.zeros((gibs, 1 << 28)).block_until_ready()"),
    ],
)
def test_the_arrays_of_other_frameworks_are_named_after_the_error(host, needs, framework, take):
    needs(framework)

    def run(framework, take):
        names, batches = {framework: __import__(framework), "gibs": 4}, []
        try:
            with gpuprobe.explain_oom():
                while True:
                    batches.append(eval(take, names))
        except Exception as error:
            return error.gpuprobe

    found = host.run(run, framework, take)
    print(found._note())
    assert (found.holders[0].name, found._is_from_after) == ("batches in run()", True)
    assert found.unnamed <= 0.05 * found.allocators[0].in_use
