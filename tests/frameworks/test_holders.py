"""The holders of the real PyTorch's memory. Its CPU tensors stand in for those of a fake GPU."""

import textwrap

import pytest

import gpuprobe
from fakes.machine import MIB, small_gpu
from ways_to_run_out import CAUSES, LEAST_NAMED

PRELUDE = """
import gc, gpuprobe, pickle, sys, torch, types
from fakes import torch_on_cpu
from gpuprobe._memory.holders import names
names._NEAR_SECONDS = names._FAR_SECONDS = 60  # however slow this machine is
allocator = torch_on_cpu.start(128 << 20)
def mib(count=1, **options): return torch.ones(count << 18, **options)
def report(): pickle.dump(gpuprobe.memory_breakdown(), open("found.pickle", "wb"))
"""


@pytest.fixture
def host(machine):
    return machine(small_gpu(136 * MIB, reserved=0), log=None)


@pytest.fixture
def holders(host):
    """Run a script that calls report(). Return the kind and the whole MiB of each holder, by name."""

    def run(script):
        import pickle

        (host.folder / "script.py").write_text(PRELUDE + textwrap.dedent(script))
        done = host.python("-W", "error::UserWarning", "script.py")
        assert (done.returncode, done.stderr) == (0, "")
        found = pickle.loads((host.folder / "found.pickle").read_bytes())
        assert found.unnamed < MIB
        return {(h.name, h.kind): h.bytes // MIB for h in found.holders if h.bytes >= MIB}

    return run


def test_each_way_to_run_out_gets_its_true_cause_and_its_advice_cures_it(host):
    def run(ways):
        import gc

        import running_out
        from fakes import torch_on_cpu
        from gpuprobe._memory import oom_observer

        allocator, found = torch_on_cpu.start(128 << 20), {}
        oom_observer._FREE_SECONDS = 1000
        for way in ways:
            found[way] = running_out.try_way(way, "cpu")
            gc.collect()
            assert allocator.in_use == 0
        return found

    for way, found in host.run(run, list(CAUSES)).items():
        assert CAUSES[way] in found.reason, (way, found.reason)
        assert found.unnamed <= (1 - LEAST_NAMED) * found.allocators[0].in_use, (way, str(found))
        assert (found._is_from_after, len(found._note().splitlines()) <= 12) == (False, True)


def test_the_names_are_those_that_the_user_would_write(holders):
    script = """
        import collections, decimal
        class Slotted:
            __slots__ = ("kept", "empty")
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = torch.nn.ModuleList(torch.nn.Linear(512, 512) for _ in range(2))
        def remember(tensor): return lambda: tensor

        plain = mib(3)
        view, another_view = plain[1:], plain.view(-1, 4)
        batches = [(mib(), "label") for _ in range(4)]
        trainer = types.SimpleNamespace(callbacks=[object(), types.SimpleNamespace(best=mib(5))])
        trainer.cache = {"keys": mib(6), "mask": mib()}
        recent = collections.deque(mib() for _ in range(2))
        slotted = Slotted(); slotted.kept = mib(7)
        hook = remember(mib(8))
        decimal.a_library_cache = {object(): mib(9)}
        data_set = [[n] for n in range(20_000)] + [[mib(10)]]
        net = Net()
        net.layers[1].last_input = mib(11)
        def train():
            local = mib(12)
            report()
        train()
    """
    assert holders(script) == {
        ("plain", "tensors"): 3,
        ("batches", "tensors"): 4,
        ("trainer.callbacks[1].best", "tensors"): 5,
        ("trainer.cache['keys']", "tensors"): 6,
        ("trainer.cache", "tensors"): 1,
        ("recent", "tensors"): 2,
        ("slotted.kept", "tensors"): 7,
        ("hook", "tensors"): 8,
        ("decimal.a_library_cache", "tensors"): 9,
        ("data_set[20000][0]", "tensors"): 10,
        ("net", "weights"): 2,
        ("net.layers[1].last_input", "tensors"): 11,
        ("local in train()", "tensors"): 12,
    }


def test_training_state_is_sorted_by_kind_and_shared_memory_counts_once(holders):
    script = """
        class Scaled(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(mib(2))
                context.aside = mib(3)
                return x.sum()
        model = torch.nn.Sequential(torch.nn.Linear(1024, 1024, False), torch.nn.Linear(1024, 1024, False))
        model[1].weight = model[0].weight
        model.register_buffer("table", mib())
        saved = model.state_dict()
        adam = torch.optim.Adam(model.parameters())
        model(torch.ones(1024)).sum().backward()
        adam.step()
        old = model(torch.ones(256, 1024)).sum()
        loss = Scaled.apply(model[0].weight)
        try:
            (lambda only_here: 1 / 0)(mib(6))
        except ZeroDivisionError as error:
            kept_error = error
        report()
    """
    assert holders(script) == {
        ("model", "weights"): 5,
        ("model", "gradients"): 4,
        ("adam", "optimizer"): 8,
        ("old", "activations"): 2,
        ("loss", "activations"): 5,
        ("kept_error", "tensors"): 6,
    }


def test_a_block_that_only_cpp_holds_is_named_only_if_the_running_step_makes_its_size(host):
    def run():
        import torch

        from fakes import torch_on_cpu

        allocator, model = torch_on_cpu.start(128 << 20), torch.nn.Linear(1024, 1024, False)
        allocator.sizes |= {1: 4 << 20, 2: 3 << 20}  # a copy of the weights, and something else
        allocator.in_use += 7 << 20

        def _multi_tensor_adam():
            return gpuprobe.memory_breakdown()

        assert model.weight.nbytes == 4 << 20
        return gpuprobe.memory_breakdown(), _multi_tensor_adam()

    outside, inside_the_step = host.run(run)
    assert (outside.unnamed, inside_the_step.unnamed) == (7 * MIB, 3 * MIB)
    assert "4 MiB  optimiser state of the running step" in str(inside_the_step)


def test_none_of_the_users_code_runs_and_no_reference_is_kept(holders):
    script = """
        import weakref
        ran = []
        class Nosy:
            def __getattribute__(self, name): ran.append(name); return object.__getattribute__(self, name)
            __dict__ = property(lambda self: ran.append("__dict__"))
        class NosyList(list):
            def __iter__(self): ran.append("iter"); return super().__iter__()
        class NosyTensor(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                ran.append(function); return super().__torch_function__(function, types, args, kwargs)
            grad = property(lambda self: ran.append("grad"))
        nosy = Nosy(); nosy.kept = mib()
        items = NosyList([mib(2)])
        odd = mib(3).as_subclass(NosyTensor)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: [t], lambda t: ran.append("unpack")):
            loss = (mib(4) * torch.ones((), requires_grad=True)).sum()

        def step():
            local = mib(5)
            alive = weakref.ref(local)
            report()
            del local
            assert alive() is None
        gc.disable()
        ran.clear()
        step()
        assert ran == [], ran
        del nosy, items, odd, loss
        assert allocator.in_use == 0
    """
    assert holders(script) == {
        ("nosy", "tensors"): 1,
        ("items[0]", "tensors"): 2,
        ("odd", "tensors"): 3,
        ("loss", "activations"): 4,
        ("local in step()", "tensors"): 5,
    }


def test_holders_are_named_while_another_thread_trains(host):
    """Unguarded reads of gradients and graphs crash in about half of these runs."""

    def run(seconds, expected):
        import gc
        import itertools
        import sys
        import time
        from concurrent.futures import ThreadPoolExecutor

        import torch
        from torch.utils.checkpoint import checkpoint

        from gpuprobe._memory.holders.ledger import Ledger
        from gpuprobe._memory.holders.torch_claims import claim_on

        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x * x

            @staticmethod
            def backward(context, gradient):
                return 2 * gradient * context.saved_tensors[0]

        def train():
            model, x = torch.nn.Linear(64, 64), torch.ones(64, 64)
            optimiser = torch.optim.Adam(model.parameters())
            for _ in range(5):
                optimiser.zero_grad()
                hidden = checkpoint(model, model(x).relu_(), use_reentrant=False)
                Square.apply(hidden[torch.arange(8)]).mean().backward()
                optimiser.step()

        def goes_on():
            """Activations can seldom be read safely, so go on for longer while a kind is missing."""
            return time.monotonic() - start < (seconds if kinds == expected else 10 * seconds)

        def look():
            while goes_on():
                claim_on(torch, torch.device("cpu"), ledger := Ledger())
                kinds.update([claim.kind for claim in ledger.claims])

        torch.set_num_threads(1)
        train()
        gc.freeze()  # so that a look takes little time
        # Quick switches provoke the crash, and slow ones let a guarded read through.
        intervals = itertools.cycle([1e-5, 1e-4, 1e-3])
        start, kinds = time.monotonic(), set()
        with ThreadPoolExecutor(2) as pool:
            looks = [pool.submit(look) for _ in range(2)]
            while goes_on():
                sys.setswitchinterval(next(intervals))
                train()
        for each in looks:
            each.result()
        return kinds

    every_kind = {"weights", "gradients", "optimizer", "activations", "tensors"}
    assert host.run(run, 15, every_kind) == every_kind


def test_in_a_real_notebook_the_advice_frees_the_memory(host):
    def execute(cells):
        import nbclient
        import nbformat

        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        nbclient.execute(notebook, timeout=100, allow_errors=True)
        last = (cell.outputs[-1] if cell.outputs else {} for cell in notebook.cells)
        return [" ".join(output.get("data", {}).get("text/plain", "").split()) for output in last]

    in_use = "gc.collect() * 0 + allocator.in_use"
    cells = [
        f"%load_ext gpuprobe\n{PRELUDE}",
        "mib(100)",
        "mib(50).sum()",
        f"%xdel _2\n{in_use}",
        "def fail(tensor): raise KeyError\nfail(mib(100))",
        "mib(50).sum()",
        "1 / 0",
        in_use,
    ]
    shown = host.run(execute, cells)
    assert "above all `Out[2]`, hold 100 MiB. To free that one, run `%xdel _2`" in shown[2]
    assert "the last traceback holds 100 MiB" in shown[5]
    assert (shown[3], shown[7]) == ("0", "0")
