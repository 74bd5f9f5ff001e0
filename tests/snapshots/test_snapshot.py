import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fleet
import gpuprobe
from fakes.machine import (
    MASK,
    benchable_gpu,
    gpu,
    uuid,
)
from gpuprobe import FormatError, load_snapshot

FORMAT_1 = Path(__file__).parents[1] / "data/snapshot-format-1.json"  # never change this file


def within(stored, found):
    """Whether all that was stored is still there. Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in found and within(value, found[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(found) and all(map(within, stored, found))
    return stored == found


def test_format_1_opens_whole():
    stored = json.loads(FORMAT_1.read_text())
    assert stored.pop("format_version") == 1
    snapshot = load_snapshot(FORMAT_1)
    assert within(stored, snapshot.to_dict())
    assert (
        gpuprobe.kernel_config(device=snapshot.devices[0], block_size=256).max_dynamic_shared_memory
        == 28160
    )
    assert gpuprobe.compare(snapshot, FORMAT_1)


def test_round_trip(machine, tmp_path):
    timed = benchable_gpu()
    taken = machine(timed, timed, gpu(neighbours=1)).call("snapshot", bench=True)
    assert {item.device for item in taken.benchmark.results} == {0, 1}
    assert (taken.versions["driver"], len(taken.devices), taken.health.ok) == ("580.65.06", 3, True)
    loaded = load_snapshot(taken.save(tmp_path / "node.json"))
    assert (loaded, str(loaded), loaded._repr_html_()) == (taken, str(taken), taken._repr_html_())


@pytest.mark.parametrize("flags", [[], ["--all"], ["--json"], ["--device", "1"]])
def test_info_prints_a_snapshot_as_the_live_machine(machine, flags):
    host = machine(gpu(), gpu("h200"))
    (host.folder / "saved.json").write_text(host.cli("snapshot").stdout)
    saved = machine(no_driver=1).cli("info", "--from", host.folder / "saved.json", *flags).stdout
    live = host.cli("info", *flags).stdout
    if flags == ["--json"]:
        assert within(json.loads(live), json.loads(saved))
    else:
        assert saved.endswith(live[live.index("GPU 1: " if "--device" in flags else "GPU 0: ") :])


@pytest.mark.parametrize(
    "keys", [{"no_driver": 1}, {"fail": {"cuInit": 803}}, {"fail": {"cuInit": "crash"}}]
)
def test_a_broken_node_still_writes_a_snapshot(machine, keys):
    host = machine(gpu(), **keys)
    done = host.cli("snapshot", "--bench", "-o", "new/")
    [file] = (host.folder / "new").iterdir()
    [cause] = [
        item.message for item in load_snapshot(file).health.findings if item.verdict == "fail"
    ]
    assert (done.returncode, file.stem) == (0, os.uname().nodename)
    assert cause in done.stderr
    assert cause in host.cli("info", "--from", file).stdout


def test_a_hosts_name_cannot_leave_the_folder(tmp_path):
    path = Path(load_snapshot(FORMAT_1)._replace(host="../a/b").save(tmp_path))
    assert (path.parent, load_snapshot(path).host) == (tmp_path, "../a/b")


def gpus_by_file(folder):
    return {path.name: [d.uuid for d in load_snapshot(path).devices] for path in folder.iterdir()}


@pytest.mark.sweep
def test_two_machines_with_one_host_name_keep_a_file_each(machine, tmp_path):
    first, second = machine(gpu(), gpu()), machine(gpu(uuid=uuid(7)))
    name, nodes = os.uname().nodename, tmp_path / "nodes"
    # The first machine comes back under a mask, and is still known.
    for host in (first, second, second, first.with_env(**{MASK: "1"})):
        assert host.cli("snapshot", "-o", f"{nodes}/").returncode == 0
    kept = {f"{name}.json": [uuid(1)], f"{name}+2.json": [uuid(7)]}
    assert gpus_by_file(nodes) == kept
    assert first.cli("compare", nodes, "--expect", 2).returncode == 0
    for _ in range(2):  # a machine with no driver might be either, so it replaces neither
        machine(no_driver=1, nvml=False).cli("snapshot", "-o", nodes)
    assert gpus_by_file(nodes) == {**kept, f"{name}+3.json": []}


def test_a_machine_replaces_its_file_when_it_breaks_and_is_mended(machine, tmp_path):
    name, nodes = f"{os.uname().nodename}.json", tmp_path / "nodes"
    nodes.mkdir()
    (nodes / name).write_text("{")
    good, broken = machine(gpu()), machine(no_driver=1, nvml=False)
    for host, uuids in ((good, [uuid(0)]), (broken, []), (good, [uuid(0)])):
        os.utime(nodes / name, (0, 0))  # it is from an earlier run
        host.cli("snapshot", "-o", nodes)
        assert gpus_by_file(nodes) == {name: uuids}


def test_a_broken_machine_is_not_replaced_by_its_namesake_in_the_same_run(machine, tmp_path):
    name, nodes = os.uname().nodename, tmp_path / "nodes"
    for host in (machine(no_driver=1, nvml=False), machine(gpu())):
        host.cli("snapshot", "-o", f"{nodes}/")
    assert gpus_by_file(nodes) == {f"{name}.json": [], f"{name}+2.json": [uuid(0)]}


def same_named_snapshots(folder, count):
    for number in range(count):
        document = {**fleet.node(number, gpus=1), "host": "localhost"}
        (folder / "source.json").write_text(json.dumps(document))
        yield load_snapshot(folder / "source.json")


def test_writers_at_the_same_moment_lose_nothing(tmp_path, monkeypatch):
    snapshots = list(same_named_snapshots(tmp_path, 6))
    everyone, link = threading.Barrier(2 * len(snapshots)), os.link

    def link_together(draft, path):
        if path.endswith("localhost.json"):  # all have seen that this name is free
            everyone.wait(60)
        link(draft, path)

    monkeypatch.setattr(os, "link", link_together)
    with ThreadPoolExecutor(everyone.parties) as pool:
        paths = list(pool.map(lambda taken: taken.save(f"{tmp_path}/nodes/"), snapshots * 2))
    assert list(map(load_snapshot, paths)) == snapshots * 2
    assert len(os.listdir(tmp_path / "nodes")) == len(snapshots)


def test_a_folder_without_hard_links_keeps_each_machine(tmp_path, monkeypatch):
    snapshots, both = list(same_named_snapshots(tmp_path, 2)), threading.Barrier(2)

    def refuse(draft, path):
        if path.endswith("localhost.json"):  # both have seen that this name is free
            both.wait(60)
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda taken: taken.save(f"{tmp_path}/nodes/"), snapshots))
    assert list(map(load_snapshot, paths)) == snapshots
    assert sorted(os.listdir(tmp_path / "nodes")) == ["localhost+2.json", "localhost.json"]


def test_the_gpus_that_the_benchmark_left_out_are_unchecked(machine):
    busy = gpu(neighbours=1)
    for gpus, left_out in (((benchable_gpu(), busy), (1,)), ((busy, busy), (0, 1))):
        health = machine(*gpus).call("snapshot", bench=True).health
        [gap] = [item for item in health.findings if item.id == "snapshot.bench"]
        assert (gap.unchecked, gap.evidence["devices"]) == ("the speed of some GPUs", left_out)
        assert health.ok


def test_a_failed_write_leaves_the_old_file(machine):
    def save(source):
        import resource
        import signal

        snapshot = gpuprobe.load_snapshot(source)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        snapshot.save("kept/old.json")

    host = machine()
    (old := host.folder / "kept/old.json").parent.mkdir()
    old.write_text("precious")
    with pytest.raises(OSError, match=r"kept/old\.json"):
        host.run(save, FORMAT_1)
    assert (old.read_text(), list(old.parent.iterdir())) == ("precious", [old])


def test_saving_keeps_links_modes_and_devices(machine, tmp_path):
    (real := tmp_path / "real.json").touch(mode=0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    load_snapshot(FORMAT_1).save(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, load_snapshot(real)) == (
        True,
        0o600,
        load_snapshot(FORMAT_1),
    )
    assert '"format_version": 1' in machine(gpu()).cli("snapshot", "-o", "/dev/stdout").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_as_people_save_it(tmp_path, encoding):
    text = json.dumps(json.loads(FORMAT_1.read_text()), indent=4, sort_keys=True).replace(
        "\n", "\r\n"
    )
    (path := tmp_path / "saved.json").write_bytes(f"{text}\r\n".encode(encoding))
    assert load_snapshot(path) == load_snapshot(FORMAT_1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b'{"format_version": 1, "host": "a', "cut short"),
        (b"\x89PNG\r\n\xff", "not a snapshot"),
        (b"[]", "no format_version"),
        (b'{"format_version": 2}', "format 2.*Upgrade"),
        (b'{"format_version": 1, "devices": []}', "names no host"),
        (b'{"format_version": 1, "host": "a"}', "time is missing"),
        pytest.param(b"[" * 100_000, "not a snapshot", id="deep"),
    ],
)
def test_refusals(machine, data, cause):
    host = machine()
    (path := host.folder / "bad.json").write_bytes(data)
    with pytest.raises(FormatError, match=rf"bad\.json .*{cause}"):
        load_snapshot(path)
    assert host.cli("info", "--from", path).returncode == 2


def places(value):
    """Each place in a document that holds a value, looking only at the first item of each list."""
    for key in list(value)[:40] if isinstance(value, dict) else range(len(value[:1])):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


@pytest.mark.sweep
def test_any_damaged_field_is_refused_or_harmless(tmp_path):
    document, path, refused = json.loads(FORMAT_1.read_text()), tmp_path / "damaged.json", 0
    good = load_snapshot(FORMAT_1)
    for holder, key in list(places(document)):
        original = holder[key]
        for wrong in (None, "x\udc80", -1, 0, 10**400, float("nan"), [], {}, True):
            holder[key] = wrong
            path.write_text(json.dumps(document))
            try:
                snapshot = load_snapshot(path)
                (
                    str(snapshot),
                    snapshot._repr_html_(),
                    str(snapshot.status),
                    list(map(str, snapshot.devices)),
                )
                (
                    str(gpuprobe.compare(good, snapshot)),
                    str(gpuprobe.compare(snapshot, snapshot, good)),
                )
                for device in snapshot.devices:
                    gpuprobe.kernel_config(device=device)
            except gpuprobe.Error:
                refused += 1
        holder[key] = original
    assert refused > 800


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_the_mpirun_recipe(machine):
    nodes = [machine(gpu(uuid=uuid(first)), gpu(uuid=uuid(first + 1))) for first in (0, 2, 4)]
    host, descriptions = nodes[0], [node.env["FAKE_MACHINE"] for node in nodes]
    # Each rank stands for a node. Two ranks are the same node, and write its file at once.
    rank = (
        "import os, runpy, socket; "
        "number = int(os.environ['OMPI_COMM_WORLD_RANK']) % 3; "
        f"os.environ['FAKE_MACHINE'] = {descriptions!r}[number]; "
        "socket.gethostname = lambda: f'node{number}'; "
        "runpy.run_module('gpuprobe', run_name='__main__')"
    )
    launch = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--map-by", "ppr:4:node"]
    command = [*launch, sys.executable, "-c", rank, "snapshot", "-o", "snapshots/"]
    subprocess.run(command, env=host.env, cwd=host.folder, check=True, stdin=subprocess.DEVNULL)
    assert sorted(os.listdir(host.folder / "snapshots")) == [
        "node0.json",
        "node1.json",
        "node2.json",
    ]
    assert host.cli("compare", "snapshots", "--expect", 3).returncode == 0
    assert host.cli("compare", "snapshots", "--expect", 4).returncode == 4


def test_whole_numbers_may_have_a_point_but_a_verdict_is_never_guessed(tmp_path):
    (path := tmp_path / "saved.json").write_text(
        json.dumps(json.loads(FORMAT_1.read_text(), parse_int=float))
    )
    assert str(load_snapshot(path)) == str(load_snapshot(FORMAT_1))
    assert load_snapshot(path) == load_snapshot(FORMAT_1)
    path.write_text(FORMAT_1.read_text().replace('"verdict": "warn"', '"verdict": "Fail"'))
    with pytest.raises(FormatError, match=r"health\.findings\.verdict"):
        load_snapshot(path)
