"""memory_breakdown, in the states whose answers were measured with the real frameworks."""

import pytest

import gpuprobe
from fakes.codes import EXCLUSIVE, Nvml
from fakes.machine import GIB, MIB, gpu

HOLES = "start_torch([2, -2] * 19"


def ask(setup, size=None):
    from fakes import frameworks

    exec(setup, vars(frameworks))
    return gpuprobe.memory_breakdown(size=size)


def parts(found):
    held = sum(allocator.in_use + allocator.cached for allocator in found.allocators)
    others = sum(process.used_memory for process in found.other_processes or ())
    return (found.driver_reserved or 0), others, held, found.unattributed, found.free


@pytest.mark.parametrize(
    ("setup", "gibs", "cause"),
    [
        ("start_torch([10], [-60])", 68.66, "PyTorch's live tensors hold 10 GiB"),
        ("start_torch([3], fraction=0.25)", 17, "a memory fraction limits PyTorch to 20 GiB"),
        (f"{HOLES})", 2.66, "fragmentation. PyTorch has 38 GiB cached, in pieces of at most 2 GiB"),
        (f"{HOLES}, is_expandable=True)", 40.3, "live tensors hold 38 GiB"),
        (f"{HOLES}, backend='cudaMallocAsync')", 40.54, "live tensors hold 38 GiB"),
        ("start_torch([-70])", 78.66, "more than the card has"),
        ("start_jax(60, 8, 52)", 52, "a memory fraction limits JAX to 60 GiB"),
        ("start_torch([1]); start_jax(60, 0, 60)", 17.66, "JAX's preallocation holds 60 GiB"),
    ],
)
def test_the_largest_block_and_why_more_does_not_fit(machine, setup, gibs, cause):
    host = machine(gpu())
    found = host.run(ask, setup, int((gibs + 1) * GIB))
    assert found.allocators[0].largest_block / GIB == pytest.approx(gibs, abs=0.1)
    assert (found.fits, cause in found.reason) == (False, True), found.reason
    assert (sum(parts(found)), found.unattributed) == (found.total, 523 * MIB)
    assert host.run(ask, setup, found.allocators[0].largest_block).fits


def test_a_gpu_full_of_tensors_is_not_blamed_on_a_few_holes(machine):
    reason = machine(gpu()).run(ask, "start_torch([38, -1, 37, -1, 1])", "2GiB").reason
    assert reason.startswith("2 GiB does not fit in PyTorch: PyTorch's live tensors hold 76 GiB")
    assert "2 GiB cached, in pieces" in reason


def test_a_neighbour_is_named_without_making_a_context(machine):
    host = machine(gpu(neighbours=2, used=70 * GIB, process_memory=35 * GIB))
    found = host.run(ask, "", "20GiB")
    assert parts(found)[:4] == (480 * MIB, 70 * GIB, 0, 0)
    assert "2 other processes, above all PID 4000000, hold 70 GiB" in found.reason
    assert "context" not in host.calls()
    assert host.run(ask, "", found.free - 100 * MIB).fits is False  # its context would come first


def test_under_the_hosts_pids_only_sizes_tell_which_process_is_ours(machine):
    keys = {"neighbours": 1, "used": GIB, "own_pid": 3999999, "own_memory": 11 * GIB}
    found = machine(gpu(**keys)).run(ask, "start_torch([10])")
    assert [process.pid for process in found.other_processes] == [4000000]
    unclear = machine(gpu(**keys)).run(ask, "start_torch([0.5])")
    assert (unclear.other_processes, sum(parts(unclear))) == (None, unclear.total)
    assert "could not be told" in str(unclear)


def test_without_nvml_the_rest_is_unattributed(machine):
    found = machine(gpu(used=GIB), nvml=False).run(ask, "start_torch([2])")
    assert (found.driver_reserved, found.other_processes, found.unattributed) == (
        None,
        None,
        GIB + 523 * MIB,
    )


def test_a_pool_that_hides_its_blocks_gets_no_yes(machine):
    found = machine(gpu()).run(ask, "start_jax(60, 8, 0)", "40GiB")
    assert (found.fits, found.allocators[0].largest_block) == (None, None)
    assert found.reason.startswith("Could not tell")


def test_a_framework_that_is_only_imported_is_not_asked(machine):
    setup = (
        "sys.modules.update(torch=SimpleNamespace(), cupy=SimpleNamespace(), jax=SimpleNamespace())"
    )
    assert machine(gpu()).run(ask, setup).allocators == ()


def test_max_alloc_names_a_cache(machine):
    def run():
        from fakes.frameworks import start_torch

        start_torch([-60])
        return gpuprobe.max_alloc()

    found = machine(gpu()).run(run)
    assert (found.measured, found < 19 * GIB) == (True, True)
    assert "PyTorch holds a further 60 GiB" in found.reason


def test_the_bar_is_to_scale(machine):
    found = machine(gpu()).run(ask, "start_torch([20], [-40])")
    bar = str(found).splitlines()[1].strip()
    assert (len(bar), bar.count("B"), bar.count("C")) == (64, 16, 33)
    assert "width:50.22%" in found._repr_html_()


def test_nothing_fits_on_an_exclusive_gpu_that_is_taken(machine):
    found = machine(gpu(neighbours=1, used=GIB, attributes=EXCLUSIVE)).run(ask, "", 1)
    assert (found.fits, "compute mode" in found.reason) == (False, True)


def test_an_exclusive_gpu_whose_processes_are_unknown_gets_no_yes(machine):
    unlisted = {
        "nvmlDeviceGetComputeRunningProcesses_v3": Nvml.NO_PERMISSION,
        "nvmlDeviceGetGraphicsRunningProcesses_v3": Nvml.NO_PERMISSION,
    }
    found = machine(gpu(attributes=EXCLUSIVE, neighbours=1, fail=unlisted)).run(ask, "", 1)
    assert (found.fits, "compute mode" in found.reason) == (None, True)


def test_beside_an_allocator_that_cannot_be_read_nothing_is_promised(machine):
    unreadable = "start_torch([3], fraction=0.25); del sys.modules['torch'].cuda"
    found = machine(gpu()).run(ask, f"import sys; {unreadable}", "40GiB")
    assert (found.fits, found.reason) == (
        None,
        "Could not tell: the allocator of PyTorch could not be read.",
    )


@pytest.mark.parametrize("ooms", [0, 1])
def test_a_block_that_fits_only_since_the_failed_step_was_freed(machine, ooms):
    found = machine(gpu()).run(ask, f"start_torch([15], [-60], ooms={ooms})", "12GiB")
    assert found.fits
    assert ("held up to 76 GiB, and hold 15 GiB now" in found.reason) == bool(ooms)


def test_a_fraction_is_named_when_cache_that_cannot_be_released_fills_it(machine):
    found = machine(gpu()).run(ask, "start_torch([0.5, -0.5] * 20, fraction=0.25)", "1GiB")
    assert "limits PyTorch to 20 GiB, of which 10 GiB is in use, and 10 GiB cached" in found.reason


@pytest.mark.parametrize(("gibs", "fits"), [(1, True), (40, None), (79, False)])
def test_a_pytorch_that_hides_its_fraction_gets_a_yes_only_from_its_cache(machine, gibs, fits):
    setup = "del start_torch([3, -2], fraction=0.25).cuda.get_per_process_memory_fraction"
    found = machine(gpu()).run(ask, setup, gibs * GIB)
    assert (found.fits, found.allocators[0].largest_block) == (fits, None)


@pytest.mark.parametrize(("options", "fits"), [("", True), (", preallocate=False", False)])
def test_the_pool_of_a_new_jax_grows_past_its_preallocation(machine, options, fits):
    setup = f"start_jax(60, 0, 60, memory_fraction_policy='0.75+'{options})"
    found = machine(gpu()).run(ask, setup, "65GiB")
    assert (found.fits, "XLA_CLIENT_MEM_FRACTION" in found.reason) == (fits, not fits)


@pytest.mark.parametrize(("graph", "fits"), [("CUDAGraph()", False), ("None", True)])
def test_the_pool_of_a_graph_counts_as_lost_only_while_the_graph_lives(machine, graph, fits):
    setup = f"graph = {graph}; start_torch([1], of_graph=[[-60]])"
    found = machine(gpu()).run(ask, setup, "40GiB")
    assert (found.fits, "CUDA graphs" in found.reason) == (fits, not fits)


def test_expandable_segments_are_not_advised_where_they_are_on(machine):
    setup = "start_torch([1 / 64, -1 / 64] * 2400, is_expandable=True)"
    reason = machine(gpu()).run(ask, setup, "20GiB").reason
    assert ("fragmentation" in reason, "expandable_segments" in reason) == (True, False)


def test_arrays_are_named_and_the_largest_holder_gets_the_advice(machine):
    def run():
        import gc
        import weakref

        from fakes.frameworks import start_cupy

        class Solver:
            def __init__(self):
                self.history = [cupy.empty(10) for _ in range(6)]

        gc.disable()
        cupy = start_cupy()
        solver, grid = Solver(), cupy.empty(5)
        view = cupy.ndarray()
        view.data, alive = grid.data, weakref.ref(solver)
        found = gpuprobe.memory_breakdown(size="20GiB"), gpuprobe.memory_breakdown(holders=False)
        del solver
        return *found, alive()

    found, without, kept = machine(gpu()).run(run)
    assert [(h.name, h.bytes, h.count) for h in found.holders] == [
        ("solver.history in run()", 60 * GIB, 6),
        ("grid in run()", 5 * GIB, 1),
    ]
    assert "`solver.history` in run() holds 60 GiB" in found.reason
    assert (found.unnamed, without.holders, without.unnamed, kept) == (0, None, None, None)


def test_a_hidden_process_is_named_as_the_holder(machine):
    found = machine(gpu(hidden=70 * GIB)).run(ask, "", 20 * GIB)
    assert (found.fits, found.other_processes, found.unattributed) == (False, (), 70 * GIB)
    assert "another container, holds 70 GiB" in found.reason
    assert "A hidden process  70 GiB" in str(found)
