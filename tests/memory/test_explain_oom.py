"""Where the explanation of an out-of-memory error comes out. tests/frameworks has the holders."""

import sys
import textwrap

import pytest

import gpuprobe
from fakes.machine import GIB, gpu

AT_THE_ERROR = "21 GiB did not fit in PyTorch: PyTorch's live tensors hold 70 GiB"
FROM_AFTER = "figures are from after the error"
START = "from fakes.frameworks import start_torch\ntorch = start_torch([70])\n"
START += "import colorsys\n"  # the real PyTorch goes on importing too, which is when it is noticed


def run(host, code, *, start=f"import gpuprobe\n{START}"):
    return host.python("-c", start + textwrap.dedent(code))


@pytest.mark.parametrize(
    "code",
    [
        "gpuprobe.explain_oom()\ntorch.run_out(21)",
        "with gpuprobe.explain_oom(): torch.run_out(21)",
        "gpuprobe.explain_oom()\nwith gpuprobe.explain_oom(), gpuprobe.explain_oom(): torch.run_out(21)",
        "import threading; gpuprobe.explain_oom()\nthreading.Thread(target=torch.run_out, args=[21]).start()",
        """
        gpuprobe.explain_oom()
        try: torch.run_out(21)
        except RuntimeError as error: raise ValueError(f"step 7: {error}") from error
        """,
        """
        import sys
        gpuprobe.explain_oom()
        sys.excepthook = lambda kind, error, traceback: print(kind.__name__, file=sys.stderr)
        torch.run_out(21)
        """,
    ],
    ids=["left on", "with", "nested", "thread", "wrapped", "another hook"],
)
def test_the_traceback_gains_one_short_note_from_the_moment_of_the_error(machine, code):
    printed = run(machine(gpu()), code).stderr
    error, _, note = printed.partition("gpuprobe: GPU 0 had")
    assert ("OutOfMemoryError" in error, printed.count(AT_THE_ERROR)) == (True, 1), printed
    assert (FROM_AFTER in note, len(note.partition("\n\n")[0].splitlines()) <= 12) == (False, True)


def caught(setup):
    from fakes.frameworks import start_torch

    torch = start_torch([70])
    exec(setup)
    try:
        with gpuprobe.explain_oom():
            torch.run_out(21)
    except RuntimeError as error:
        return (
            str(error),
            getattr(error, "gpuprobe", None),
            gpuprobe.memory_breakdown(size="21GiB").fits,
        )


def test_the_error_carries_the_breakdown_although_the_block_fits_by_now(machine):
    _, found, fits_now = machine(gpu()).run(caught, "")
    assert (found.fits, found.size, found.allocators[0].in_use) == (False, 21 * GIB, 70 * GIB)
    assert fits_now


def test_without_the_observer_the_figures_are_said_to_be_from_after(machine):
    _, found, _ = machine(gpu()).run(caught, "del torch._C._cuda_attach_out_of_memory_observer")
    assert (found.fits, found.allocators[0].in_use) == (False, 0)
    assert FROM_AFTER in found._note()
    assert FROM_AFTER in str(found)
    assert "the cause cannot be told" in found.reason


@pytest.mark.parametrize("is_on", [False, True])
def test_memory_breakdown_takes_the_error_as_its_size(machine, is_on):
    def ask(is_on):
        from fakes.frameworks import start_torch

        torch = start_torch([70], ooms=1)
        if is_on:
            gpuprobe.explain_oom()
        try:
            torch.run_out(21)
        except RuntimeError as error:
            return gpuprobe.memory_breakdown(size=error)

    found = machine(gpu()).run(ask, is_on)
    assert (found.fits, found.size, FROM_AFTER in str(found)) == (False, 21 * GIB, not is_on)
    assert (AT_THE_ERROR if is_on else "its tensors held up to 76 GiB") in found.reason


def test_another_kind_of_error_is_no_size():
    with pytest.raises(ValueError, match="KeyError, which is no out-of-memory error"):
        gpuprobe.memory_breakdown(size=KeyError())


def test_an_earlier_error_of_another_size_is_not_mistaken_for_this_one(machine):
    code = """
        import contextlib
        with contextlib.suppress(RuntimeError), gpuprobe.explain_oom(): torch.run_out(21)
        with gpuprobe.explain_oom():
            raise sys.modules["fakes.frameworks"].OutOfMemoryError("Tried to allocate 5.00 GiB. GPU 0")
    """
    printed = run(machine(gpu()), code, start=f"import gpuprobe, sys\n{START}").stderr
    assert ("5 GiB did not fit" in printed, FROM_AFTER in printed) == (True, True)


@pytest.mark.parametrize(
    "code",
    [
        "gpuprobe.explain_oom()\ntry: torch.run_out(21)\nexcept RuntimeError: pass",
        "with gpuprobe.explain_oom(): pass\ntorch.run_out(21)",
        "gpuprobe.explain_oom()\nraise KeyError(1)",
        "gpuprobe.explain_oom()\nraise MemoryError('out of memory')",
        "gpuprobe.explain_oom()\nraise RuntimeError('DataLoader worker was killed: out of memory?')",
    ],
    ids=["retried", "turned off", "another error", "the host's memory", "a worker's memory"],
)
def test_nothing_else_is_explained(machine, code):
    done = run(machine(gpu()), code)
    assert "gpuprobe" not in done.stdout + done.stderr.rpartition("Error")[2]


@pytest.mark.parametrize(
    "fault",
    [
        "inside.change('fail.cudaMemGetInfo', 700); inside.change('fail.nvmlInit_v2', 9)",
        "import gpuprobe._memory.breakdown as module; module.find_holders = lambda *_: 1 / 0",
        "torch.cuda.memory_snapshot = lambda: [None]",
    ],
)
def test_a_fault_of_ours_never_replaces_the_users_error(machine, fault):
    def raised(fault):
        from fakes.frameworks import start_torch

        torch = start_torch([70])
        exec(fault)
        try:
            with gpuprobe.explain_oom():
                torch.run_out(21)
        except Exception as error:
            return type(error).__name__, error.__context__, hasattr(error, "gpuprobe")

    assert machine(gpu()).run(raised, fault) == ("OutOfMemoryError", None, False)


def test_a_program_that_keeps_running_out_is_not_held_up_for_ever(machine):
    def count():
        import contextlib

        from fakes.frameworks import start_torch
        from gpuprobe._memory import oom_observer

        torch, counts = start_torch([70]), []
        gpuprobe.explain_oom()
        for spent in (0, 1000):
            oom_observer._spent_seconds, before = spent, inside.calls("nvmlInit_v2")
            with contextlib.suppress(RuntimeError):
                torch.run_out(21)
            counts.append(inside.calls("nvmlInit_v2") > before)
        return counts

    assert machine(gpu()).run(count) == [True, False]


def write_lazy_torch(folder):
    """A package that, like PyTorch, must not be given the observer before it has started CUDA."""
    (folder / "torch").mkdir()
    (folder / "torch/cuda.py").write_text("queued = []\n_lazy_call = queued.append\n")
    (folder / "torch/nn.py").touch()
    (folder / "torch/__init__.py").write_text("from torch import cuda\nfrom torch import nn\n")


def test_it_imports_no_framework_and_starts_no_cuda(machine):
    host = machine(gpu())
    write_lazy_torch(host.folder)
    code = """
        gpuprobe.explain_oom(), gpuprobe.explain_oom()
        assert {"torch", "typing", "gpuprobe._base.result"}.isdisjoint(set(sys.modules) - before)
        import torch, json
        assert len(torch.cuda.queued) == 1
    """
    done = run(host, code, start="import sys\nbefore = set(sys.modules)\nimport gpuprobe\n")
    assert (done.returncode, done.stderr, host.calls()) == (0, "", [])


def test_track_explains_a_grandchild_and_keeps_its_own_sitecustomize(machine):
    host = machine(gpu())
    (host.folder / "site").mkdir()
    (host.folder / "site/sitecustomize.py").write_text("print('customised')\n")
    (host.folder / "rank.py").write_text(f"import sys; print(sys.path)\n{START}torch.run_out(21)\n")
    host = host.with_env(PYTHONPATH=f"{host.folder / 'site'}:{host.env['PYTHONPATH']}")
    launch = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, 'rank.py']))"
    plain, explained = (
        host.python("-m", "gpuprobe", "track", *flag, "--", sys.executable, "-c", launch)
        for flag in ([], ["--explain-oom"])
    )
    assert (explained.returncode, explained.stdout) == (1, plain.stdout)
    assert plain.stdout.count("customised") == 3
    assert (AT_THE_ERROR in plain.stderr, AT_THE_ERROR in explained.stderr) == (False, True)


def test_a_python_without_gpuprobe_runs_as_before(machine):
    host = machine(gpu())
    (host.folder / "site").mkdir()
    (host.folder / "site/gpuprobe.py").write_text("raise ImportError('not installed')\n")
    command = ["sh", "-c", f'PYTHONPATH="site:$PYTHONPATH" {sys.executable} -c "print(1)" 2>&1']
    done = host.cli("track", "--explain-oom", "--", *command)
    assert (done.returncode, done.stdout) == (0, "1\n")


@pytest.mark.sweep
def test_a_notebook_gets_the_bar_below_the_traceback(machine):
    def execute(cells):
        import nbclient
        import nbformat

        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        nbclient.execute(notebook, timeout=100, allow_errors=True)
        return [
            [dict(output.get("data", output)) for output in cell.outputs] for cell in notebook.cells
        ]

    cells = [
        "%load_ext gpuprobe",
        START,
        "torch.run_out(21)",
        "1 / 0",
        "%unload_ext gpuprobe",
        "torch.run_out(21)",
    ]
    outputs = machine(gpu()).run(execute, cells)
    assert list(map(len, outputs)) == [0, 0, 2, 1, 0, 1]
    error, explanation = outputs[2]
    assert (error["ename"], AT_THE_ERROR in explanation["text/plain"]) == ("OutOfMemoryError", True)
    assert "width:87.89%" in explanation["text/html"]  # 70 GiB of the card


def test_with_several_gpus_an_error_that_names_none_is_about_the_fullest(machine):
    def ask():
        for index, gibs in ((1, 75), (0, 10)):
            inside.set_device(index)
            inside.allocate(gibs << 30)
        return gpuprobe.memory_breakdown(size=RuntimeError("CUDA error: out of memory"))

    found = machine(gpu(), gpu()).run(ask)
    assert (found.device, found.size, found.fits) == (1, None, False)
    assert found.reason.startswith("An allocation did not fit: 75.51 GiB is held outside")


WORKERS = """
import concurrent.futures, multiprocessing, sys, traceback, types
import gpuprobe
from fakes.frameworks import OutOfMemoryError, start_torch

sys.modules["torch"] = types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError)  # for pickle
if sys.argv[1] == "at the top":
    gpuprobe.explain_oom()

def work():
    torch = start_torch([70])
    torch.OutOfMemoryError = OutOfMemoryError
    if sys.argv[1] == "in the worker":
        gpuprobe.explain_oom()
    import colorsys
    torch.run_out(21)

def send_as_text(errors):  # as torch.multiprocessing.spawn does
    try:
        work()
    except Exception:
        errors.put(traceback.format_exc())

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[2])
    (worker := context.Process(target=work)).start()
    worker.join()
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        print(pool.submit(work).exception().gpuprobe.reason)
    (worker := context.Process(target=send_as_text, args=[errors := context.SimpleQueue()])).start()
    worker.join()
    start_torch([1])  # the launcher's own memory is not what ran out
    raise RuntimeError(errors.get())
"""


@pytest.mark.parametrize(
    "case", [("at the top", "fork"), ("at the top", "spawn"), ("in the worker", "fork")], ids=str
)
def test_a_child_of_multiprocessing_explains_its_own_error(machine, case):
    host = machine(gpu())
    (host.folder / "launch.py").write_text(WORKERS)
    done = host.python("launch.py", *case)
    assert done.stdout.startswith(AT_THE_ERROR), done.stderr
    assert (done.stderr.count("gpuprobe: GPU 0"), done.stderr.count(AT_THE_ERROR)) == (2, 2)
