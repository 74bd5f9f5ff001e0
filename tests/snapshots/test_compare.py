import json
import os

import pytest

import fleet
import gpuprobe
from fakes.codes import Nvml
from fakes.machine import (
    GIB,
    benchable_gpu,
    gpu,
    slice_uuid,
    small_gpu,
    uuid,
)
from gpuprobe import compare


def save(folder, document, name=None):
    (path := folder / f"{name or document['host']}.json").write_text(json.dumps(document))
    return path


def twin(snapshot):
    """Another node in the same state."""

    def renamed(uuid):
        return uuid and f"{uuid[:-4]}beef"

    devices = [device._replace(uuid=renamed(device.uuid)) for device in snapshot.devices]
    readings = [
        reading._replace(uuid=renamed(reading.uuid), parent_uuid=renamed(reading.parent_uuid))
        for reading in snapshot.status.gpus
    ]
    status = snapshot.status._replace(gpus=readings)
    return snapshot._replace(host="twin", devices=devices, status=status)


def test_exactly_the_planted_faults_among_1000_nodes(tmp_path):
    planted = fleet.write(tmp_path, 1000)
    report = compare(tmp_path, expect=1000)
    assert fleet.faults_in(report) == planted
    assert len(planted) == 12


def test_other_models_are_groups_and_not_faults(tmp_path):
    for number in range(5):
        document = fleet.node(number, gpus=8 if number < 3 else 4)
        for device in document["devices"] if number >= 3 else ():
            device["name"] = "NVIDIA L40S"
        save(tmp_path, document)
    report = compare(tmp_path)
    assert [(f.verdict, f.evidence["gpus"], len(f.evidence["hosts"])) for f in report.findings] == [
        ("pass", 8, 3),
        ("pass", 4, 2),
    ]


def test_unreadable_files_hide_nothing(tmp_path):
    planted = fleet.write(tmp_path, 30)
    (tmp_path / "cut.json").write_text("{")
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "notes.txt").write_text("not a snapshot")
    assert fleet.faults_in(compare(tmp_path)) == [
        *planted,
        *[(None, "compare.unreadable", None)] * 2,
    ]


def test_expect_is_not_fooled_by_a_copy_or_an_empty_folder(tmp_path):
    assert not compare(tmp_path)
    (
        save(tmp_path, fleet.node(0)),
        save(tmp_path, fleet.node(0), "copy"),
        save(tmp_path, fleet.node(1)),
    )
    assert compare(tmp_path, expect=2)
    assert "expected 3 nodes, found 2" in str(compare(tmp_path, expect=3))


def test_the_same_gpus_under_two_host_names_are_one_node(tmp_path):
    for pod in ("pod-a", "pod-b"):
        save(tmp_path, {**fleet.node(0), "host": pod})
    assert verdicts(compare(tmp_path)) == [("compare.group", "skip")]
    assert "expected 2 nodes, found 1" in str(compare(tmp_path, expect=2))


def test_a_broken_node_is_named_with_its_cause(machine):
    good = machine(gpu()).call("snapshot")
    broken = machine(gpu(), env={"CUDA_VISIBLE_DEVICES": ""}).call("snapshot")._replace(host="odd")
    assert fleet.faults_in(compare(good, twin(good), broken)) == [("odd", "compare.health", None)]
    assert "CUDA_VISIBLE_DEVICES" in str(compare(good, broken))


def test_a_narrow_link_is_one_finding_even_where_all_have_it(machine):
    good, narrow = (machine(gpu(pcie_width=width)).call("snapshot") for width in (16, 4))
    assert [id for _, id, _ in fleet.faults_in(compare(good, twin(good), narrow))] == [
        "compare.link"
    ]
    assert verdicts(compare(narrow)) == [("compare.group", "skip"), ("compare.health", "warn")]


def test_a_node_with_none_like_it_is_said_not_to_have_been_compared(tmp_path):
    report = compare(save(tmp_path, fleet.node(0), "alone"))
    assert (report.ok, verdicts(report)) == (True, [("compare.group", "skip")])
    assert "no other of its model" in report.findings[0].message
    save(tmp_path, fleet.node(0), "copy")
    assert verdicts(compare(tmp_path)) == [("compare.group", "skip")]


@pytest.mark.parametrize(("plant", "id", "device"), fleet.FAULTS)
def test_what_changed_between_two(tmp_path, plant, id, device):
    plant(changed := fleet.node(1))
    [change] = compare(save(tmp_path, fleet.node(0)), save(tmp_path, changed)).findings
    assert (change.id, change.verdict, change.device) == (
        id,
        "fail",
        7 if id == "compare.gpus" else device,
    )


def test_what_always_changes_is_ignored(machine):
    idle, busy = (
        machine(gpu()),
        machine(gpu(used=80 * GIB, neighbours=2, temperature=81, pcie_generation=1)),
    )
    for host in (idle, busy):
        host.cli("snapshot", "-o", "now.json")
    assert (
        idle.json("compare", "now.json", busy.folder / "now.json")["findings"][0]["id"]
        == "compare.same"
    )


def test_a_lost_gpu_is_not_mistaken_for_replaced_ones(machine):
    before = machine(gpu(), gpu(), gpu()).call("snapshot")
    [lost] = compare(
        before, machine(gpu(uuid=uuid(1)), gpu(uuid=uuid(2))).call("snapshot")
    ).findings
    assert f"{uuid(0)}) is gone" in lost.message
    [swap] = compare(before, machine(gpu(), gpu(uuid=uuid(9)), gpu()).call("snapshot")).findings
    assert (swap.device, swap.evidence["new"]) == (1, uuid(9))


def test_bad_input(machine):
    host = machine()
    (host.folder / "cut.json").write_text("{")
    assert (
        host.json("compare", "nowhere", exit_code=2)["error"]["message"]
        == "nowhere: No such file or directory"
    )
    assert (
        host.json("compare", fleet.TEMPLATE, "cut.json", exit_code=2)["error"]["type"]
        == "FormatError"
    )
    with pytest.raises(TypeError, match="snapshots"):
        gpuprobe.compare(3)
    with pytest.raises(ValueError, match="expect"):
        gpuprobe.compare(host.folder, expect=0)


def slower_by(share):
    def plant(document):
        results = document["benchmark"]["results"]
        next(item for item in results if item["name"] == "copy")["median"] = 3e12 * (1 - share)

    return plant


def with_readings(**readings):
    return lambda document: document["status"]["gpus"][0].update(readings)


def verdicts(report):
    return [(item.id, item.verdict) for item in report.findings if item.verdict != "pass"]


@pytest.mark.parametrize(
    ("plant", "tolerance", "expected"),
    [
        (slower_by(0.06), 0.2, []),
        (slower_by(0.18), 0.2, [("compare.bandwidth", "warn")]),
        (slower_by(0.18), 0.12, [("compare.bandwidth", "fail")]),
        (slower_by(0.3), 0.4, [("compare.bandwidth", "warn")]),
        (with_readings(remapped_rows=40), 0.2, [("compare.remapped_rows", "warn")]),
        (with_readings(active_nvlinks=17), 0.2, [("compare.link", "fail")]),
        (with_readings(vbios="96.00.01"), 0.2, [("compare.property", "warn")]),
        (lambda document: document.update(benchmark=None), 0.2, [("compare.unmeasured", "warn")]),
    ],
)
def test_one_node_among_five_and_against_its_past(tmp_path, plant, tolerance, expected):
    nodes = [fleet.node(number, gpus=1) for number in range(5)]
    for document in nodes:
        slower_by(0)(document)
        with_readings(remapped_rows=0, active_nvlinks=18, vbios="96.00.99")(document)
    before = save(tmp_path, nodes[0], ".before")
    plant(nodes[0])
    after, *_ = [save(tmp_path, document) for document in nodes]
    assert verdicts(compare(tmp_path, tolerance=tolerance)) == expected
    assert verdicts(compare(before, after, tolerance=tolerance)) == expected


def test_a_rate_that_one_benchmark_lacks_is_not_called_the_same(machine):
    whole = machine(benchable_gpu()).call("snapshot", bench=True)
    kept = [item for item in whole.benchmark.results if item.name not in ("copy", "bf16")]
    partial = whole._replace(benchmark=whole.benchmark._replace(results=kept))
    for snapshots in ((whole, partial), (partial, whole), (whole, twin(whole), partial)):
        report = compare(*snapshots)
        assert verdicts(report) == [("compare.unmeasured", "warn")]
        assert "BF16 and Copy" in report.findings[-1].message
    assert verdicts(compare(partial, partial)) == []
    assert verdicts(compare(partial, twin(partial), partial)) == []


def test_link_errors_count_by_growth_and_not_by_their_total(tmp_path):
    def saved(errors):
        document = fleet.node(0, gpus=1)
        with_readings(nvlink_errors=errors, pcie_replays=5000)(document)
        return save(tmp_path, document, str(errors))

    assert verdicts(compare(saved(900), saved(900))) == []
    assert verdicts(compare(tmp_path)) == [("compare.group", "skip")]
    assert verdicts(compare(saved(900), saved(901))) == [("compare.link_errors", "warn")]


def test_a_slow_tensor_rate_is_found(machine):
    def measure(**keys):
        return machine(small_gpu(attributes={"L2CacheSize": 4096}, **keys)).call(
            "snapshot", bench=True
        )

    report = compare(measure(), measure(**{"rate.bf16": 7 * 10**12}))
    assert "BF16 rate was" in str(report)
    assert not report.ok


@pytest.mark.parametrize("tolerance", ["20", "-0.1", "nan", "a fifth"])
def test_a_bad_tolerance_is_refused(machine, tolerance):
    done = machine().cli("compare", fleet.TEMPLATE, f"--tolerance={tolerance}")
    assert (done.returncode, "tolerance" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("keys", "unread"),
    [
        ({"nvml": False}, "health"),
        ({"fail": {"nvmlDeviceGetTotalEccErrors": Nvml.NO_PERMISSION}}, "ECC errors"),
    ],
)
def test_readings_that_a_snapshot_lacks_are_not_called_the_same(machine, keys, unread):
    good = machine(gpu()).call("snapshot")
    blind = machine(gpu(uncorrected=2), **keys).call("snapshot")
    for snapshots in ((good, blind), (blind, good), (blind, blind), (good, twin(good), blind)):
        report = compare(*snapshots)
        assert verdicts(report) == [("compare.unread", "warn")]
        assert f"NVML did not give its {unread}" in report.findings[-1].message
        assert "Nothing has changed" not in str(report)


def test_a_mig_slice_has_the_faults_of_its_card(machine):
    def sliced(**card):
        part = gpu(parent=0, uuid=slice_uuid(1), name="H100 MIG 2g.20gb", memory=20 * GIB)
        host = machine(gpu(mig=1, **card), part, env={"CUDA_VISIBLE_DEVICES": part["uuid"]})
        return host.call("snapshot")

    good, faulty = sliced(), sliced(uncorrected=2)
    assert verdicts(compare(good, good)) == []
    assert verdicts(compare(good, faulty)) == [("compare.ecc", "fail")]
    assert verdicts(compare(good, twin(good), faulty)) == [("compare.ecc", "fail")]
