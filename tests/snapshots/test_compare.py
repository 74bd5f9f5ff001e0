import json
import os

import pytest

import fleet
import gpuprobe
from fakes.codes import Clock, Nvml
from fakes.machine import (
    GIB,
    MASK,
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


@pytest.mark.sweep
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
    [failure] = compare(good, twin(good), broken)._failures()
    assert (failure.evidence["host"], failure.id) == ("odd", "compare.health")
    assert verdicts(compare(good, twin(good))) == []
    assert "CUDA_VISIBLE_DEVICES" in str(compare(good, broken))


def test_a_narrow_link_is_one_finding_even_where_all_have_it(machine):
    good, narrow = (machine(gpu(pcie_width=width)).call("snapshot") for width in (16, 4))
    assert [id for _, id, _ in fleet.faults_in(compare(good, twin(good), narrow))] == [
        "compare.link"
    ]
    assert verdicts(compare(narrow)) == [("compare.group", "skip"), ("compare.health", "warn")]


def test_a_node_with_none_like_it_is_said_not_to_have_been_compared(tmp_path):
    report = compare(save(tmp_path, fleet.node(0), "alone"))
    assert (report.ok, verdicts(report)) == (False, [("compare.group", "skip")])
    assert "no other node of its model" in report.findings[0].message
    assert report.unchecked == ("how node00000 compares with other nodes",)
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
    after = machine(gpu(uuid=uuid(1)), gpu(uuid=uuid(2))).call("snapshot")
    [lost] = fleet.remarks(compare(before, after))
    assert f"{uuid(0)}) is gone" in lost.message
    after = machine(gpu(), gpu(uuid=uuid(9)), gpu()).call("snapshot")
    [swap] = fleet.remarks(compare(before, after))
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
    with pytest.raises(ValueError, match="max_age"):
        gpuprobe.compare(host.folder, max_age=-1)


def slower_by(share):
    def plant(document):
        results = document["benchmark"]["results"]
        next(item for item in results if item["name"] == "copy")["median"] = 3e12 * (1 - share)

    return plant


def with_readings(**readings):
    return lambda document: document["status"]["gpus"][0].update(readings)


def verdicts(report):
    return [(item.id, item.verdict) for item in fleet.remarks(report)]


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
        assert "BF16 and Copy" in fleet.remarks(report)[0].message
        assert (report.ok, "the speed of some GPUs" in report.unchecked) == (True, True)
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
        # The snapshot's own finding about NVML may be passed on beside this one.
        [gap] = [item for item in fleet.remarks(report) if item.id != "compare.unchecked"]
        assert (gap.id, gap.verdict, report.ok) == ("compare.unread", "warn", True)
        assert f"NVML did not give its {unread}" in gap.message
        assert "some readings of the GPUs" in report.unchecked
        assert "Nothing has changed" not in str(report)


def test_a_mig_slice_has_the_faults_of_its_card(machine):
    def sliced(**card):
        part = gpu(parent=0, uuid=slice_uuid(1), name="H100 MIG 2g.20gb", memory=20 * GIB)
        host = machine(gpu(mig=1, **card), part, env={"CUDA_VISIBLE_DEVICES": part["uuid"]})
        return host.call("snapshot")

    good, faulty = sliced(), sliced(uncorrected=2)
    # NVML cannot read a card's remapped rows under MIG, so every such snapshot has that gap.
    ecc, inherited = ("compare.ecc", "fail"), ("compare.unchecked", "skip")
    same = compare(good, good)
    assert (same.ok, verdicts(same)) == (True, [inherited])
    assert same.unchecked == ("GPU 0's remapped memory",)
    assert verdicts(compare(good, faulty)) == [ecc, inherited]
    assert verdicts(compare(good, twin(good), faulty)) == [ecc, inherited]


def last_line(done):
    return done.returncode, done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("age", "is_recent"),
    [(3600, True), (3601, False), (None, False)],
)
def test_a_file_from_an_earlier_run_does_not_count_as_a_node(machine, age, is_recent):
    time = fleet.ago(age) if age else "last week"
    host = machine()
    (nodes := host.folder / "nodes").mkdir()
    first, _ = save(nodes, fleet.node(0)), save(nodes, fleet.node(1))
    old = save(nodes, {**fleet.node(2), "time": time})
    assert host.cli("compare", "nodes", "--expect", 3).returncode == (0 if is_recent else 4)
    assert compare(old, first, expect=2).ok == is_recent
    assert verdicts(compare(old, first)) == []  # before and after
    report = compare(nodes)
    assert (report.ok, bool(report.unchecked)) == (True, not is_recent)
    assert fleet.faults_in(report) == [("node00002", "compare.stale", None)] * (not is_recent)


def test_nodes_are_not_counted_if_even_the_newest_snapshot_is_old(tmp_path):
    for number in range(2):
        save(tmp_path, {**fleet.node(number), "time": fleet.ago(86400)})
    report = compare(tmp_path, expect=2)
    assert (report.ok, report.unchecked) == (False, ("the present state of the nodes",))
    assert (compare(tmp_path).ok, compare(tmp_path, expect=2, max_age=2 * 86400).ok) == (True, True)


def test_max_age_admits_a_run_that_took_longer(machine):
    host = machine()
    save(host.folder, fleet.node(0))
    save(host.folder, {**fleet.node(1), "time": fleet.ago(4 * 3600)})
    shown = host.cli("compare", ".", "--expect", 2).stdout
    assert "node00001: its snapshot is 4 h older than the newest, which is from node00000" in shown
    assert "expected 2 nodes, found 1, not counting 1 old snapshot" in shown
    assert host.cli("compare", ".", "--expect", 2, "--max-age", 5 * 3600).returncode == 0


@pytest.mark.parametrize("masks", [("0,1", "0,1"), ("0", "1"), ("0", "0,1")])
def test_one_machine_is_one_node_under_any_masks(machine, masks):
    host = machine(gpu(), gpu())
    for name, mask in zip(("a.json", "b.json"), masks, strict=True):
        host.with_env(**{MASK: mask}).cli("snapshot", "-o", name)
    for paths in (["."], ["a.json", "b.json"], ["a.json", "a.json"]):
        done = host.cli("compare", *paths, "--expect", 2)
        assert (done.returncode, "expected 2 nodes, found 1" in done.stdout) == (4, True)


def test_machines_with_one_host_name_are_told_apart_by_their_files(tmp_path):
    for number, name in enumerate(("vm", "vm+2")):
        document = {**fleet.node(number, gpus=1), "host": "vm"}
        with_readings(uncorrected_ecc_errors=1)(document)
        save(tmp_path, document, name)
    names = {item.message.partition(",")[0] for item in fleet.remarks(compare(tmp_path))}
    assert names == {"vm", "vm+2"}


def test_copies_of_a_node_do_not_outvote_the_other_nodes(tmp_path):
    odd = fleet.node(0)
    odd["versions"]["driver"] = "590.1"
    for name in ("a", "b", "c"):
        save(tmp_path, odd, name)
    save(tmp_path, fleet.node(1)), save(tmp_path, fleet.node(2))
    report = compare(tmp_path)
    assert set(fleet.faults_in(report)) == {("node00000", "compare.driver", None)}
    assert report.findings[0].evidence["hosts"] == ("node00000", "node00001", "node00002")


@pytest.mark.parametrize(
    ("fault", "words", "exit_code"),
    [
        ({"uncorrected": 2}, "2 uncorrected ECC errors", 4),
        ({"recovery_action": 1}, "needs recovery", 4),
        ({"fail": {"context": 999}}, "GPU 0", 4),
        ({"pcie_width": 4}, "PCIe link of x4", 0),
    ],
)
def test_a_fault_that_two_snapshots_share_is_named(machine, fault, words, exit_code):
    host = machine(gpu(**fault))
    faulty = host.call("snapshot")
    faulty.save(host.folder / "a.json"), twin(faulty).save(host.folder / "b.json")
    for second in ("a.json", "b.json"):
        findings = host.json("compare", "a.json", second, exit_code=exit_code)["findings"]
        [shared] = [item for item in findings if item["evidence"].get("in_both")]
        assert shared["message"].startswith("In both: ")
        assert words in shared["message"]
        assert any(item["id"] == "compare.same" for item in findings) == (exit_code == 0)


@pytest.mark.parametrize(("first", "second", "verdict"), [(5, 2, "fail"), (5, 0, "warn")])
def test_fewer_ecc_errors_are_not_called_the_same(tmp_path, first, second, verdict):
    nodes = [fleet.node(number, gpus=1) for number in range(2)]
    for document, errors in zip(nodes, (first, second), strict=True):
        with_readings(uncorrected_ecc_errors=errors)(document)
    report = compare(*(save(tmp_path, document) for document in nodes))
    assert [(item.id, item.verdict) for item in report.findings] == [("compare.ecc", verdict)]


def with_finding(document, id, verdict, **fields):
    item = {"id": id, "verdict": verdict, "message": id, "evidence": {}, **fields}
    document["health"]["findings"].append(item)
    return document


def test_a_further_fault_of_a_known_kind_is_new(tmp_path):
    old, new = fleet.node(0), fleet.node(0)
    for document in (old, new, new):
        with_finding(document, "gpu.lost", "warn")
    with_finding(old, "gpu.xid", "warn", device=0, evidence={"xid": 63})
    with_finding(new, "gpu.xid", "warn", device=0, evidence={"xid": 92})
    report = compare(save(tmp_path, old, "old"), save(tmp_path, new, "new"))
    assert sorted(item.message for item in report.findings) == [
        *("Gone: gpu.xid", "In both: gpu.lost", "New: gpu.lost", "New: gpu.xid")
    ]


@pytest.mark.parametrize("events", [Clock.HARDWARE_THERMAL, Clock.HARDWARE])
def test_a_slowed_gpu_is_a_warning(machine, events):
    good, slowed = (
        machine(gpu(**keys)).call("snapshot") for keys in ({}, {"clock_events": events})
    )
    for snapshots in ((good, twin(good), slowed), (good, slowed), (slowed, twin(slowed))):
        report = compare(*snapshots)
        assert (report.ok, verdicts(report)) == (True, [("compare.health", "warn")])


def test_an_unknown_driver_is_a_warning_and_unchecked(tmp_path):
    unknown = fleet.node(2)
    unknown["versions"]["driver"] = None
    good, _, blind = (save(tmp_path, node) for node in (fleet.node(0), fleet.node(1), unknown))
    for snapshots in ([tmp_path], [good, blind], [blind, good], [blind, blind]):
        report = compare(*snapshots)
        assert verdicts(report) == [("compare.driver", "warn")]
        assert (report.ok, report.unchecked) == (True, ("the driver version",))
        assert "Nothing has changed" not in str(report)


def test_a_setting_that_only_some_snapshots_have_is_unchecked(tmp_path):
    nodes = [fleet.node(number, gpus=1) for number in range(3)]
    for document in nodes[1:]:
        with_readings(vbios="96.00.99")(document)
    lacking, whole, _ = (save(tmp_path, document) for document in nodes)
    for snapshots in ([tmp_path], [lacking, whole], [whole, lacking]):
        [gap] = fleet.remarks(compare(*snapshots))
        assert (gap.unchecked, "vbios" in gap.message) == ("some readings of the GPUs", True)


@pytest.mark.parametrize(("number", "verdict"), [(0, "pass"), (1, "warn")])
def test_a_faster_second_snapshot_is_no_failure(machine, number, verdict):
    host, slow, fast = machine(), fleet.node(0, gpus=1), fleet.node(number, gpus=1)
    slower_by(0.4)(slow), slower_by(0)(fast)
    save(host.folder, slow, "slow"), save(host.folder, fast, "fast")
    [change] = host.json("compare", "slow.json", "fast.json")["findings"]
    assert (change["id"], change["verdict"]) == ("compare.bandwidth", verdict)
    assert host.cli("compare", "fast.json", "slow.json").returncode == 4


def test_what_the_snapshots_left_unchecked_is_passed_on_once(tmp_path):
    paths = [
        save(tmp_path, with_finding(fleet.node(number), "log", "skip", unchecked="the Xids"))
        for number in range(5)
    ]
    for snapshots in (paths, paths[:2]):
        report = compare(*snapshots)
        [gap] = fleet.remarks(report)
        assert (report.ok, report.unchecked) == (True, ("the Xids",))
        assert (gap.id, len(gap.evidence["hosts"])) == ("compare.unchecked", len(snapshots))


def test_a_gpu_that_both_benchmarks_spared_is_unchecked(machine):
    host = machine(benchable_gpu(), gpu(neighbours=1))
    assert "the speed of some GPUs" in host.cli("snapshot", "--bench", "-o", "a.json").stdout
    exit_code, line = last_line(host.cli("compare", "a.json", "a.json"))
    assert (exit_code, "the speed of some GPUs" in line) == (0, True)


def test_it_is_not_ok_if_nothing_could_be_compared(machine):
    host = machine()

    def outcome(*flags):
        exit_code, line = last_line(host.cli("compare", ".", *flags))
        return exit_code, line.partition(":")[0]

    assert outcome() == (5, "COULD NOT TELL")
    assert outcome("--expect", 1) == (4, "FAILED")
    other_model = fleet.node(9, gpus=1)
    other_model["devices"][0]["name"] = "NVIDIA L40S"
    save(host.folder, other_model)
    assert (outcome(), outcome("--expect", 1)) == ((5, "COULD NOT TELL"), (0, "OK"))
    save(host.folder, fleet.node(0))
    assert outcome() == (5, "COULD NOT TELL")
    save(host.folder, fleet.node(1))
    assert outcome() == (0, "OK")
    assert compare(host.folder).unchecked == ("how node00009 compares with other nodes",)
    (host.folder / "cut.json").write_text("{")
    assert (outcome(), outcome("--expect", 4)) == ((5, "COULD NOT TELL"), (4, "FAILED"))


@pytest.mark.parametrize("zone", ["JST-9", "PST8"])
def test_a_snapshots_age_does_not_depend_on_the_time_zone(machine, zone):
    host = machine(env={"TZ": zone})
    for time, exit_code in ((fleet.ago(0), 0), (fleet.ago(5 * 3600), 5), ("soon", 5)):
        save(host.folder, {**fleet.node(0), "time": time})
        assert host.cli("compare", ".", "--expect", 1, "--max-age", 7200).returncode == exit_code


def test_a_fault_that_an_older_release_had_no_rule_for_is_in_both(machine):
    now = machine(gpu(limit_milliwatts=500_000), log=None).call("snapshot")
    known = [item for item in now.health.findings if item.id != "gpu.power_limit"]
    assert len(known) == len(now.health.findings) - 1
    versions = {**now.versions, "gpuprobe": "0.1.0"}
    report = compare(
        now._replace(versions=versions, health=now.health._replace(findings=known)), now
    )
    assert verdicts(report) == [("compare.version", "warn"), ("compare.health", "warn")]


@pytest.mark.parametrize(
    ("keys", "id", "verdict"),
    [
        ({"pcie_width": 4}, "compare.health", "fail"),
        ({"clock_events": Clock.POWER_BRAKE}, "compare.health", "warn"),
        ({"uncorrected": 1}, "compare.ecc", "fail"),
    ],
)
def test_a_new_fault_of_a_busy_geforce_comes_with_its_fix(machine, keys, id, verdict):
    card = {"name": "NVIDIA GeForce RTX 4090", "utilization": 90}
    old, new = (machine(gpu(**card, **each), log=None).call("snapshot") for each in ({}, keys))
    [change] = fleet.remarks(compare(old, new))
    assert (change.id, change.verdict, bool(change.fix)) == (id, verdict, True)
