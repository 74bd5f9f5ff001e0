"""Xids in a saved log and in a fake machine's live log, and the forms in which logs are saved."""

import gzip
import json
import textwrap
import time
import tracemalloc
from datetime import datetime, timedelta, timezone

import pytest

import fuzzing
import gpuprobe
from fakes.codes import Recovery
from fakes.machine import gpu, uuid
from fakes.root import only, problems, survey_of
from gpuprobe import _core
from gpuprobe._doctor.kernel_log import MAX_BYTES, read_saved
from gpuprobe._doctor.run_doctor import diagnose

LOST = (
    "NVRM: Xid (PCI:0000:01:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
)
FAULT = "NVRM: Xid (PCI:0000:01:00): 31, pid=7, name=python, Ch 00000008, MMU Fault"
NEEDS_RESET, UNKNOWN = {"recovery_action": Recovery.RESET}, {"recovery_action": "absent"}


def entries(text):
    keys = ("xid", "pci_bus_id", "count", "severity", "action")
    found = _core.scan_log([text])["entries"]
    return [tuple(entry[key] for key in keys) for entry in found if entry["xid"] is not None]


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("NVRM: Xid (0000:03:00): 14, Channel 00000001", (14, "0000:03:00.0", 1, "doubtful", "look_up")),
        ("NVRM: Xid (PCI:0000:10:1c): 63, pid=1896, Row", (63, "0000:10:1C.0", 1, "doubtful", "none")),
        ("NVRM: Xid (PCI:0000:c6:00): 79, pid=1, name=nvc:[driver], GPU has fallen off the bus.", (79, "0000:C6:00.0", 1, "grave", "reboot")),
        ("NVRM: Xid (PCI:0000:01:00 GPU-I:05 GPU-CI:00): 94, pid=7, name=python, x", (94, "0000:01:00.0", 1, "doubtful", "restart_program")),
        ("NVRM: Xid (PCI:00010018:01:00): 149, NETIR_LINK_EVT Fatal XC0", (149, "10018:01:00.0", 1, "grave", "reset")),
        ("NVRM: Xid (PCI:0018:01:00): 145, pid=1, name=a Fatal, RLW Nonfatal XC0", (145, "0018:01:00.0", 1, "doubtful", "ask_support")),
        ("NVRM: Xid (PCI:0:1:0): 13, pid=1, name=Xid (0:2:0): 79, x", (13, "0000:01:00.0", 1, "program", "restart_program")),
        ("NVRM: Xid (PCI:0:1:0): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", (154, "0000:01:00.0", 1, "grave", "reboot")),
        ("NVRM: Xid (PCI:0:1:0): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", (154, "0000:01:00.0", 1, "harmless", "none")),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress", (12028, "0000:05:00.0", 1, "doubtful", "ask_support")),
        ("nvswitch3: SXid (PCI:0:5:0.0): 1, Non-fatal, x\nnvswitch3: SXid (PCI:0:5:0.0): 1, Fatal, x", (1, "0000:05:00.0", 2, "grave", "reboot")),
        ("nvidia-nvswitch0: SXid (PCI:0000:00:00.0): 20034, Fatal, Link 30 LTSSM", (20034, "0000:00:00.0", 1, "grave", "reboot")),
        ("nvidia-nvswitch0: SXid (PCI:0000:00:00.0): 23001, Link 1", (23001, "0000:00:00.0", 1, "grave", "reboot")),
        ("NVRM: GPU 0000:18:00.0: GPU has fallen off the bus.", (79, "0000:18:00.0", 1, "grave", "reboot")),
        ("NVRM: The NVIDIA GPU 0000:18:00.0\nNVRM: (PCI ID: 10de:2330) installed in this system has\nNVRM: fallen off the bus", (79, "0000:18:00.0", 1, "grave", "reboot")),
        (f"{LOST}\nNVRM: GPU 0000:01:00.0: GPU has fallen off the bus.", (79, "0000:01:00.0", 1, "grave", "reboot")),
        ("NVRM: \x1b[01;31m\x1b[KXid\x1b[m\x1b[K (PCI:0000:01:00): 95, x", (95, "0000:01:00.0", 1, "grave", "reset")),
        ("NVRM: Xid (PCI:0:1:0): 145, pid=1, name=NVRM: x, RLW Fatal XC0", (145, "0000:01:00.0", 1, "grave", "reset")),
        ("[Jan 02 2026 03:04:05] [ERROR] [tid 9] detected NVSwitch fatal error 24007 on fid 0 on NVSwitch pci bus id 00000000:07:00.0 physical id 2 port 3", (24007, "0000:07:00.0", 1, "grave", "reboot")),
        ("a nv-fabricmanager[9]: detected NVSwitch non-fatal error 12028 on fid 0 on NVSwitch pci bus id 00000000:07:00.0", (12028, "0000:07:00.0", 1, "doubtful", "ask_support")),
        (f"node kernel: {FAULT}\nnode kernel: message repeated 4 times: [ {FAULT}]", (31, "0000:01:00.0", 5, "program", "restart_program")),
        ("\x1b[32m[ 1.5] \x1b[0m\x1b[33mNVRM: \x1b[0m\x1b[31mXid (PCI:0000:01:00): 48, x", (48, "0000:01:00.0", 1, "grave", "reset")),
    ],
)  # fmt: skip
def test_the_forms_of_a_line(line, entry):
    assert entries(line) == [entry]


def test_a_clean_up_names_the_xid_that_caused_it():
    clean_up = "NVRM: Xid (PCI:0:1:0): 45, pid=1, name=a, Ch 00000008 caused by previous Xid 146"
    cause = "NVRM: Xid (PCI:0:1:0): 146, TLW Fatal XC0"
    assert entries(clean_up)[0] == (146, "0000:01:00.0", 1, "doubtful", "ask_support")
    assert entries(f"{cause}\n{clean_up}")[0] == (146, "0000:01:00.0", 1, "grave", "reset")


def test_the_codes_to_ignore_and_the_grave_ones():
    """From NVIDIA's catalogue, and from nverror.h and the NVSwitch errors of its open kernel module."""
    ignored, grave = (37, 38, 44, 66, 67, 93, 106, 107, 141, 152, 153), (142, 167, 169, 173)
    assert {_core.describe_xid(code)["severity"] for code in ignored} == {"harmless"}
    assert {_core.describe_xid(code)["severity"] for code in grave} == {"grave"}
    for code in (10006, 26006, 26008):
        assert entries(f"nvidia-nvswitch0: SXid (PCI:0:5:0.0): {code}, x")[0][3] == "grave"


NVLINK = "NVRM: Xid (PCI:0000:01:00): 149, pid=7, name=python, NETIR_LINK_EVT Fatal XC0 i0 Link 08"
MESSAGES = ("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.1.2", FAULT, NVLINK)
LINES = [f"Mar  3 10:00:0{n} node7 kernel: [ {n}.500000] {text}" for n, text in enumerate(MESSAGES)]
RECORDS = [{"MESSAGE": text, "_HOSTNAME": "node7", "_CMDLINE": "x"} for text in MESSAGES]


def summary(pieces):
    scan = _core.scan_log(pieces)
    found = [(e["xid"], e["pci_bus_id"], e["severity"]) for e in scan["entries"] if e["xid"]]
    return found, scan["unread_lines"]


CLEAN = [(31, "0000:01:00.0", "program"), (149, "0000:01:00.0", "grave")], 0


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps("\n".join(LINES)),
        " ".join(LINES),
        "\n\n".join(f"> {line}" for line in LINES),
        "\n".join(["$ sudo dmesg | grep NVRM:", "Scanning for NVRM messages:", *LINES]),
        "\n".join(message.replace("NVRM: ", "NVRM:\n") for message in MESSAGES),
    ],
    ids=["array", "indented", "records", "string", "one line", "quoted", "prompt", "no times"],
)
def test_the_form_of_a_file_changes_nothing(text):
    assert summary([text]) == CLEAN
    assert summary(list(text)) == CLEAN


def test_a_log_may_be_wrapped_at_any_width():
    for width in range(44, 140):
        at_spaces = (part for line in LINES for part in textwrap.wrap(line, width))
        anywhere = (line[i : i + width] for line in LINES for i in range(0, len(line), width))
        assert summary(["\n".join(at_spaces)]) == summary(["\n".join(anywhere)]) == CLEAN, width


def test_a_message_is_found_anywhere_in_a_very_long_line():
    for padding in range(3850, 4200):
        assert summary([f"{'x' * padding} {FAULT} {NVLINK} {'y' * 9000}"]) == CLEAN, padding


def test_a_log_with_an_emoji_needs_little_more_memory_than_its_size(tmp_path):
    size = (tmp_path / "log").write_text(
        "[ 1.5] eth0: link up \N{ROCKET}\n" + f"[ 2.5] {'x' * 999}\n" * 32_000 + LOST, "utf-8"
    )
    tracemalloc.start()
    try:
        [entry] = read_saved(str(tmp_path / "log")).entries
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (entry.xid, peak < 2 * size) == (79, True)


THEN = datetime.now(timezone.utc) - timedelta(hours=5)
LOCAL = THEN.astimezone()


@pytest.mark.parametrize(
    "stamp",
    [
        f"[{LOCAL:%a %b %e %H:%M:%S %Y}]",
        f"{LOCAL:%b %d %H:%M:%S} node7 kernel: [  912.345678]",
        f"{THEN:%Y-%m-%dT%H:%M:%S},123456+00:00",
        f"{THEN.astimezone(timezone(timedelta(hours=9))):%Y-%m-%dT%H:%M:%S%z} node7 kernel:",
        f"{LOCAL:%a %Y-%m-%d %H:%M:%S} node7 kernel:",
        f"[{LOCAL:%b%d %H:%M:%S}]",
        f'{{"__REALTIME_TIMESTAMP":"{THEN.timestamp() * 1e6:.0f}","MESSAGE":"',
    ],
    ids=[
        "dmesg -T",
        "syslog",
        "dmesg iso",
        "journalctl iso",
        "journalctl full",
        "dmesg -H",
        "json",
    ],
)
def test_a_dated_line_has_its_age(tmp_path, stamp):
    (tmp_path / "log").write_text(f"{stamp} {LOST}\n")
    [entry] = read_saved(str(tmp_path / "log")).entries
    assert entry.age_seconds == pytest.approx(time.time() - THEN.timestamp(), abs=60)


@pytest.mark.parametrize("saved", ["plain", "crlf", "utf-16", "gzip", "stdin"])
def test_a_saved_log_needs_no_gpu(machine, saved):
    text = f"[  100.000000] {FAULT}\n[  200.000000] {LOST}\n[ 7400.000000] eth0: link up\n"
    data = {
        "crlf": text.replace("\n", "\r\n").encode(),
        "utf-16": text.encode("utf-16"),
        "gzip": gzip.compress(text.encode()),
    }.get(saved, text.encode())
    host, name = machine(no_driver=1, nvml=False), "log.gz" if saved == "gzip" else "log"
    (host.folder / name).write_bytes(data)
    done = host.cli("doctor", "--kernel-log", "-" if saved == "stdin" else name, input=text)
    assert "PASS  The GPU at 0000:01:00.0 logged Xid 31 once" in done.stdout
    assert (
        "FAIL  The GPU at 0000:01:00.0 logged Xid 79 once, 2 h before the log ends" in done.stdout
    )
    assert (done.returncode, "FAILED: 1 failed" in done.stdout) == (4, True)


@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        ("NVRM: loading NVIDIA UNIX Open Kernel Module", "pass", "has no Xid"),
        ("a shopping list", "skip", "Could not tell"),
        ("", "skip", "Could not tell"),
        ("NVRM: Xid (PCI:0000:0", "skip", "does not understand"),
        ("NVRM: Xid (PCI:0000:01:00): 13", "skip", "does not understand"),
        ("NVRM version: NVIDIA UNIX x86_64 Kernel Module", "skip", "Could not tell"),
    ],
    ids=["clean", "other", "empty", "cut", "cut in the number", "only /proc"],
)
def test_only_a_log_that_was_understood_passes(machine, tmp_path, text, verdict, words):
    (tmp_path / "log").write_text(text)
    report = machine(gpu()).call("doctor", kernel_log=tmp_path / "log")
    log = only(report, "log")
    assert (log.verdict, words in log.message) == (verdict, True)
    assert (report.ok, log.required, bool(log.unchecked)) == (
        verdict == "pass",
        *[verdict == "skip"] * 2,
    )


def test_faults_for_which_there_is_no_room_are_unread():
    scan = _core.scan_log(f"NVRM: Xid (0:1:0): {1000 + n}, x\n" for n in range(9000))
    kept = sum(entry["topic"] == "xid" for entry in scan["entries"])
    assert (kept + scan["unread_lines"], scan["unread_lines"] > 0) == (9000, True)


@pytest.mark.parametrize("text", ["", "a shopping list", "NVRM: Xid (PCI:0000:0"])
@pytest.mark.parametrize("keys", [{"no_driver": 1, "nvml": False}, None], ids=["no GPU", "GPU"])
def test_a_named_log_that_cannot_be_judged_exits_5(machine, text, keys):
    done = (machine(**keys) if keys else machine(gpu())).cli(
        "doctor", "--kernel-log", "-", input=text
    )
    assert (done.returncode, "COULD NOT TELL" in done.stdout) == (5, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_the_encoding_of_a_log_hides_no_xid(tmp_path, encoding):
    (tmp_path / "log").write_text(f"M\xe4r 3 node kernel: {LOST}\n", encoding)
    log = read_saved(str(tmp_path / "log"))
    assert ([entry.xid for entry in log.entries], log.unread_lines) == ([79], 0)


@pytest.mark.parametrize("line", [LOST, "NVRM: GPU 0000:18:00.0: GPU has fallen off the bus."])
def test_a_driver_line_with_undecodable_bytes_is_counted_as_unread(tmp_path, line):
    (tmp_path / "log").write_text(line.replace(" ", "\xa0"), "cp1252")
    assert read_saved(str(tmp_path / "log")).unread_lines == 1


@pytest.mark.parametrize(
    ("text", "age"),
    [
        (f"[  100.25] {LOST}\n[  160.750000] eth0: took [3.5] s", 60.5),
        (f"<4>[100.000000] [T12] {LOST}\nkernel[7]: [130.0] up\nno time", 30),
        (f"4,1,100000000,-;{LOST}\n6,2,101500000,-;up", 1.5),
        (f"{LOST} [5.0]\n[9.0] up", None),
        (f"[100.0] {LOST}\n[0.0] Linux version 6.8", None),
    ],
    ids=["dmesg", "other brackets", "kmsg", "no time", "rebooted"],
)
def test_a_time_since_boot_gives_the_age_at_the_end_of_the_log(tmp_path, text, age):
    (tmp_path / "log").write_text(text)
    [entry] = read_saved(str(tmp_path / "log")).entries
    assert entry.age_seconds == pytest.approx(age)


def test_files_that_cannot_be_logs_are_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"LPKSHHRH\0\0")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"x" * 999)[:-9])
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    for name, words in (("journal", "journalctl -k"), ("cut.gz", "damaged"), ("huge", "limit")):
        with pytest.raises(gpuprobe.FormatError, match=words):
            gpuprobe.doctor(kernel_log=tmp_path / name)


def test_another_machines_log_is_not_cured_by_the_gpu_at_that_address_here(machine, tmp_path):
    host = machine(gpu())
    for owner, expected in ((uuid(5), ("fail", None)), (uuid(0), ("warn", 0))):
        (tmp_path / "log").write_text(f"NVRM: GPU at PCI:0000:01:00: {owner}\n{LOST}\n")
        assert problems(host.call("doctor", kernel_log=tmp_path / "log")) == [
            ("gpu.xid", *expected)
        ]


def live(host, line, priority=4):
    """A file stands in for /dev/kmsg, and is read as one record."""
    microseconds = int((time.monotonic() - 3) * 1e6)
    files = {"dev/kmsg": f"{priority},1,{microseconds},-;{line}\n"}
    return diagnose(survey_of(host, files=files))


@pytest.mark.parametrize(
    ("line", "keys", "expected", "words"),
    [
        (FAULT, {}, [], "program's own fault"),
        (LOST, {}, [("gpu.xid", "warn", 0)], "needs no recovery now"),
        (LOST, UNKNOWN, [("gpu.xid", "warn", 0)], "Could not tell whether it has been reset"),
        (LOST, NEEDS_RESET, [("gpu.needs_reset", "fail", 0), ("gpu.xid", "fail", 0)], " s ago"),
        (LOST, {**UNKNOWN, "fail": {"context": 999}}, [("gpu.error", "fail", 0), ("gpu.xid", "fail", 0)], "fell off"),
        (LOST.replace(":01:", ":09:"), {}, [("gpu.xid", "fail", None)], "no longer has that GPU"),
    ],
)  # fmt: skip
def test_the_driver_says_what_is_needed_now(machine, line, keys, expected, words):
    report = live(machine(gpu(**keys)), line)
    assert (problems(report), words in only(report, "gpu.xid").message) == (expected, True)
    assert {"xid", "pci_bus_id", "count"} <= only(report, "gpu.xid").evidence.keys()


def test_a_hidden_gpus_xid_does_not_fail_this_job(machine):
    host = machine(gpu(**NEEDS_RESET), gpu(), env={"CUDA_VISIBLE_DEVICES": "1"})
    assert problems(live(host, LOST)) == [
        ("gpu.needs_reset", "warn", None),
        ("gpu.xid", "warn", None),
    ]


def test_a_line_that_a_process_wrote_counts_for_nothing(machine):
    report = live(machine(gpu(**NEEDS_RESET)), LOST, priority=12)
    assert "gpu.xid" not in {item.id for item in report.findings}


def test_an_unreadable_log_is_a_skip_that_says_how_to_read_it(machine):
    report = diagnose(survey_of(machine(gpu())))
    log = only(report, "log")
    assert (log.verdict, "--kernel-log" in log.fix) == ("skip", True)
    assert (report.ok, report.unchecked) == (True, ("the kernel's log",))


@pytest.mark.parametrize(
    ("line", "keys", "unchecked"),
    [
        (LOST, {}, ()),
        (LOST, UNKNOWN, ("the recovery of 0000:01:00.0",)),
        ("nvswitch0: SXid (PCI:0:5:0.0): 1, Fatal, x", {}, ("the recovery of 0000:05:00.0",)),
        ("NVRM: Xid (PCI:0:1:0): 999, new", {}, ("Xid 999",)),
        ("NVRM: Xid (PCI:0000:0", {}, ("1 line of the kernel's log",)),
    ],
)
def test_what_the_live_log_leaves_open_is_unchecked_but_ok(machine, line, keys, unchecked):
    report = live(machine(gpu(**keys)), line)
    assert (report.ok, report.unchecked) == (True, unchecked)


def test_an_empty_live_log_is_unchecked(machine):
    log = only(diagnose(survey_of(machine(gpu()), files={"dev/kmsg": ""})), "log")
    assert (log.unchecked, log.evidence["error"]) == ("the kernel's log", "it is empty")


@pytest.mark.sweep
def test_the_parser_survives_fuzzing(tmp_path):
    lines = [
        f"NVRM: GPU at PCI:0000:01:00: {uuid(0)}\n{LOST}",
        f"4,7,9,-;message repeated 3 times: [ {FAULT}]",
        "NVRM: Xid (PCI:0:1:0): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Reboot)",
        "NVRM: Xid (PCI:0:1:0): 145, pid=1, name=a, RLW Fatal XC0",
        "NVRM: GPU 0000:01:00.0: RmInitAdapter failed!",
        "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Severity 0 Engine",
        *LINES,
        json.dumps([{"__REALTIME_TIMESTAMP": "1700000000000000", **RECORDS[1]}, RECORDS[2]]),
        "n1: [Tue Mar  3 10:00:00 2026] NVRM: API mismatch: version 1\n NVRM: the version 570.1.2.",
        "2026-03-03T10:00:00,5+09:00 pcieport 0000:00:01.0: AER: Corrected error received: 0000:01:00.0",
        "{1}[Hardware Error]: event severity: fatal\n{1}[Hardware Error]:  device_id: 0000:01:00.0",
        "[Mar 03 2026 10:00:00] [ERROR] [tid 1] detected NVSwitch fatal error 1 on 0000:07:00.0",
        "[ 0.000000] Linux version 6\n[  +0.1] \x1b[1mNVRM: The NVIDIA GPU 0000:01:00.0",
        f"LONG {LOST}",
    ]
    seeds = [line.encode() for line in lines]
    parts = ("kernel_log", "log_lines", "log_message", "log_phrases", "log_stamp", "xid")
    parsers = [f"model/{name}" for name in parts]
    assert fuzzing.runs_survived("kernel_log", parsers, seeds, tmp_path) == fuzzing.RUNS
