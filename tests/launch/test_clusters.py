"""Clusters, carve-outs, grids and stacks, against what the H100's driver answered."""

import math

import pytest

import gpuprobe
from cuda_files import ROOT, TINY, assemble
from fakes.machine import gpu
from gpuprobe import LaunchError, kernel_config, read_kernels

NEEDS = ("registers", "static_shared_memory", "block_size", "dynamic_shared_memory")


def drivers_answers(name):
    """(keywords, the column's value, the driver's answer) for each cell of a table."""
    lines = (ROOT / "tests/data" / name).read_text().splitlines()
    columns, *rows = [list(map(int, line.split())) for line in lines if line[0] != "#"]
    return [
        (dict(zip(NEEDS, row[:4], strict=True)), column, answer)
        for row in rows
        for column, answer in zip(columns, row[4:], strict=True)
    ]


def declaring(directives, arch="sm_90"):
    text = TINY.replace("sm_80", "sm_90").replace(".reqntid 32, 2, 1", directives)
    return assemble(arch, text=text)[0]


@pytest.mark.parametrize("device", ["H100", "H200"])
def test_every_cluster_answer_of_the_driver(device):
    answers = drivers_answers("h100-clusters.txt")
    assert len(answers) == 1650
    for needs, size, clusters in answers:
        config = kernel_config(device=device, cluster_size=size, **needs)
        assert (config.max_active_clusters, config.min_grid_size) == (clusters, clusters * size)


def test_every_carveout_answer_of_the_driver():
    answers = drivers_answers("h100-carveout.txt")
    assert len(answers) == 1200
    for needs, share, blocks in answers:
        assert kernel_config(device="H100", carveout=share, **needs).blocks_per_sm == blocks, needs


def test_a_cubins_cluster_shapes_its_grid():
    needs = {"block_size": 256, "elements": 25600, "dynamic_shared_memory": 229376}
    config = kernel_config(declaring(".reqnctapercluster 8, 1, 1"), device="H100", **needs)
    assert (config.cluster_size, config.grid_dim, config.min_grid_size) == (
        (8, 1, 1),
        (104, 1, 1),
        120,
    )
    assert "NonPortable" not in str(config)
    assert "NonPortable" in str(kernel_config(device="H100", cluster_size=(3, 3)))


@pytest.mark.parametrize("arch", ["sm_90", "sm_100a"])
def test_a_cubin_records_its_cluster(arch):
    (kernel,) = read_kernels(declaring(".reqnctapercluster 2, 3, 1", arch))
    assert kernel.cluster_size == (2, 3, 1)
    assert read_kernels(declaring("", arch))[0].cluster_size is None


@pytest.mark.parametrize(
    ("needs", "grid"),
    [
        ({"elements": (4096, 4096), "block_size": (16, 16)}, (256, 256, 1)),
        ({"elements": (100, 50, 9), "block_size": (8, 8, 4)}, (13, 7, 3)),
        ({"elements": (1000, 37), "block_size": 64, "cluster_size": (3, 2)}, (18, 38, 1)),
        ({"elements": 1000, "block_size": (8, 8)}, (16, 1, 1)),
        ({"elements": 25600, "block_size": 64, "cluster_size": (4, 2)}, (400, 2, 1)),
    ],
)
def test_the_grid_covers_each_dimension_in_whole_clusters(needs, grid):
    config = kernel_config(device="H100", **needs)
    assert (config.grid_dim, config.grid_size) == (grid, math.prod(grid))


@pytest.mark.parametrize(
    ("directives", "needs", "message"),
    [
        (None, {"cluster_size": 17}, "over the limit of 16"),
        (None, {"cluster_size": (4, 4, 2)}, "over the limit of 16"),
        (None, {"cluster_size": 2, "device": "A100"}, "need sm_90"),
        (None, {"elements": (8, 65536), "block_size": 8}, "along y"),
        (None, {"static_shared_memory": 174916, "device": "RTX 4090"}, "49152.*make it dynamic"),
        (".reqnctapercluster 4, 1, 1", {"cluster_size": 2}, "exactly 4"),
        (".maxclusterrank 4", {"cluster_size": 8}, "allow 4 blocks"),
    ],
)
def test_a_launch_that_would_fail_is_refused(directives, needs, message):
    with pytest.raises(LaunchError, match=message):
        kernel_config(directives and declaring(directives), **{"device": "H100", **needs})


@pytest.mark.parametrize(
    "needs",
    [{"cluster_size": 0}, {"cluster_size": (1, 1, 1, 1)}, {"carveout": 101}, {"elements": (4, -1)}],
)
def test_nonsense_names_its_argument(needs):
    with pytest.raises(ValueError, match=next(iter(needs))):
        kernel_config(device="H100", **needs)


def test_what_is_not_known_is_named():
    bound = kernel_config(device="B200", cluster_size=8)
    assert "max_active_clusters" in bound.assumed
    assert "upper bound" in str(bound)
    assert kernel_config(device="sm_90", cluster_size=8).max_active_clusters is None
    assert "cluster_size" in kernel_config(declaring(".explicitcluster"), device="H100").assumed
    allocates = (
        ".version 8.7\n.target sm_100a\n.address_size 64\n.visible .entry k() {.shared .b32 at;"
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [at], 512; ret; }"
    )
    assert "Tensor memory" in str(
        kernel_config(assemble("sm_100a", text=allocates)[0], device="B200")
    )
    assert "Tensor memory" not in str(kernel_config(declaring("", "sm_100a"), device="B200"))


def test_the_driver_counts_clusters_once_there_is_a_context(machine):
    def count(with_context):
        if with_context:
            inside.make_own_context(0)
        config = gpuprobe.kernel_config(block_size=1024, registers=64, cluster_size=8)
        return config.max_active_clusters, "sm_groups" in config.assumed

    card = machine(gpu(group_size=12))
    assert card.run(count, False) == (15, True)
    assert "cuDevicePrimaryCtxRetain" not in card.calls()
    assert card.run(count, True) == (132 // 12, False)


@pytest.mark.parametrize(
    ("stack", "taken"),
    [(512, 0), (1032, 4194304), (1504, 130023424), (5000, 1075838976), (32768, 8581545984)],
)
def test_local_memory_is_what_a_launch_took(stack, taken):
    dump = f"arch = sm_90\nFunction k:\n REG:9 STACK:{stack} SHARED:0 LOCAL:0 CONSTANT[0]:9 TEXTURE:0 SAMPLER:0\n"
    config = kernel_config(dump.encode(), device="H100")
    assert (config.stack, config.local_memory) == (stack, taken)
    assert ("takes 7.99 GiB" in str(config)) == (stack == 32768)


def test_the_command_takes_shapes(host):
    flags = "--device H100 --elements 4096x4096 --block-size 16x16 --cluster-size 2x2 --carveout 50"
    config = host.json("kernel-config", *flags.split())
    assert [config[key] for key in ("grid_dim", "cluster_size", "carveout")] == [
        [256, 256, 1],
        [2, 2, 1],
        50,
    ]
