"""The faults that a log reports without an Xid, their order and hosts, and lines that are unknown.

The driver's messages follow the format strings of NVIDIA's open kernel module.
"""

import re
import time
from pathlib import Path

import pytest

import gpuprobe
from fakes.codes import Recovery
from fakes.machine import gpu
from fakes.root import make_root, only, problems, survey_of, write
from gpuprobe._doctor.kernel_log import read_live, read_saved
from gpuprobe._doctor.log_topics import TOPICS
from gpuprobe._doctor.run_doctor import diagnose

LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build  (a@b)"
MISMATCH = """NVRM: API mismatch: the client 'job' (pid 123.4)
NVRM: has the version 570.20.01, but this kernel module has
NVRM: the version 565.77.  Please make sure that this
NVRM: kernel module and all NVIDIA driver components
NVRM: have the same version."""
OLD_MISMATCH = """NVRM: API mismatch: the client has the version 570.20.01, but
NVRM: this kernel module has the version 565.77.  Please
NVRM: make sure that this kernel module and all NVIDIA driver
NVRM: components have the same version."""
NOT_TAKEN = """
nvidia: probe of 0000:09:00.0 failed with error -1
NVRM: The NVIDIA probe routine failed for 1 device(s).
NVRM: None of the NVIDIA devices were initialized."""
NO_BAR = """NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:
NVRM: BAR1 is 0M @ 0x0 (PCI:0000:09:00.0)"""
NAMED = "NVRM: The NVIDIA GPU 0000:09:00.0 (PCI ID: 10de:1234)\nNVRM: installed in this system "
UNSUPPORTED = f"""{NAMED}is not supported by the
NVRM: NVIDIA 535.1.2 driver release.
NVRM: Please see 'Appendix A - Supported NVIDIA GPU Products'
NVRM: in this release's README, available on the operating system
NVRM: specific graphics driver download page at www.nvidia.com."""
INIT_FAILED = """
NVRM: GPU 0000:09:00.0: RmInitAdapter failed! (0x22:0x56:1)
NVRM: GPU 0000:09:00.0: rm_init_adapter failed, device minor number 0"""
RESET = (
    "NVRM: nvCheckFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)"
)
UNKNOWN = "NVRM: kfooBar_IMPL: the widget 0x1f is sideways"
PAGE_FAULT = "NVRM: Xid (PCI:0000:09:00): 31, pid=7, name=python, MMU Fault"
SEEN = "nvidia 0000:09:00.0: enabling device (0000 -> 0002)\n"
RECOVERY = "NVRM: Xid (PCI:0000:09:00): 154, GPU recovery action changed from 0x1 (a) to 0x{} (b)"
REBOOT, CURED = RECOVERY.format(2), RECOVERY.format(0)

HEALTHY = f"""Linux version 6.8.0
pci 0000:09:00.0: [10de:2330] type 00 class 0x030200
nvidia: module verification failed: signature and/or required key missing - tainting kernel
nvidia-nvlink: Nvlink Core is being initialized, major device number 234
nvidia 0000:09:00.0: vgaarb: VGA decodes changed: olddecodes=io+mem,decodes=none:owns=none
nvidia-nvswitch: Probing device 0000:05:00.0, Vendor Id = 0x10de, Device Id = 0x22a3, Class = 0x68000
nvidia-nvswitch0: using MSI
{LOADED.format("570.20.01")}
NVRM objClInitPcieChipset: *** Chipset Setup Function Error!
NVRM: gpuClearFbhubPoisonIntrForBug2924523_GA100: FBHUB Interrupt detected. Clearing it.
NVRM: testIfDsmSubFunctionEnabled: GPS ACPI DSM called before _acpiDsmSupportedFuncCacheInit subfunction = 10.
NVRM: nvAssertOkFailedNoLog: Assertion failed: PlatformRequestHandler failed to get target temp from SBIOS
nvidia-modeset: WARNING: GPU:0: Unable to read EDID for display device DP-4
nvidia-uvm: Loaded the UVM driver, major device number 510.
nvidia-nvswitch0: open (major=511)
NVRM: GPU at PCI:0000:09:00: GPU-00000000-0000-0000-0000-000000000001
NVRM: GPU Board Serial Number: 1234567
NVRM: GPU 0000:09:00.0: GPU is on Board 1234567.
NVRM: Persistence mode is deprecated and will be removed in a future release.
pcieport 0000:00:1c.0: AER: Uncorrected (Fatal) error received: 0000:03:00.0
nvme 0000:03:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer
containerd[7]: stat /dev/nvidia-uvm: no such file or directory
[Jan 02 2026 03:04:05] [INFO] [tid 9] Successfully configured all the available NVSwitches"""


def pcie(severity, driver="nvidia"):
    return (
        f"pcieport 0000:00:01.0: AER: {severity} error received: 0000:09:00.0\n"
        f"{driver} 0000:09:00.0: PCIe Bus Error: severity={severity}, type=Physical Layer\n"
        f"{driver} 0000:09:00.0:   device [10de:2330] error status/mask=00000001/0000e000\n"
    )


@pytest.fixture
def judge(machine, tmp_path):
    """Judge saved logs on a machine with one GPU, which is not the GPU of the logs."""
    survey = survey_of(machine(gpu()))

    def findings_of(text):
        (tmp_path / "log").write_text(text)
        report = diagnose(survey._replace(log=read_saved(str(tmp_path / "log"))))
        return [f for f in report.findings if f.id.startswith(("log", "gpu.xid"))]

    return findings_of


def stamped(text):
    return re.sub(r"(?m)^(?=\S)", lambda start: f"[   5.{start.start():06}] ", text) + "\n"


# The log, the id and verdict of each finding, and words of the first finding or its fix.
CASES = [
    (MISMATCH, "log.driver fail", "libraries 570.20.01, module 565.77)"),
    (OLD_MISMATCH, "log.driver fail", "libraries 570.20.01, module 565.77)"),
    (f"{MISMATCH}\n{LOADED.format('565.77')}", "log.driver fail", "Reboot"),
    (f"{MISMATCH}\n{LOADED.format('570.20.01')}", "log.driver pass", "loaded afterwards"),
    (NO_BAR + NOT_TAKEN, "log.driver fail", "pci=realloc=on"),
    (NO_BAR.splitlines()[0], "log.driver fail", "64-bit MMIO"),
    (f"{NAMED}is not supported by open\nNVRM: nvidia.ko.{NOT_TAKEN}", "log.driver fail", "with the closed kernel"),
    (f"{NAMED}requires use of the NVIDIA open kernel modules.{INIT_FAILED}", "log.driver fail, log.driver fail", "with the open kernel"),
    (UNSUPPORTED + NOT_TAKEN, "log.driver fail", "does not support the GPU"),
    (f"NVRM: RmFetchGspRmImages: No firmware image found{INIT_FAILED}", "log.driver fail, log.driver fail", "/lib/firmware"),
    ("NVRM: The NVIDIA GPU 0000:09:00.0 installed in this system\n  is not supported by the NVIDIA 1 driver", "log.driver fail", "does not support"),
    ("nvidia 0000:09:00.0: device has no AER-aware driver", "log.pcie fail", "fatal"),
    (INIT_FAILED, "log.driver fail", "could not start the GPU"),
    (NOT_TAKEN, "log.driver fail", "0000:09:00.0"),
    ("NVRM: Ignoring probe for VF 0000:09:00.4 \nnvidia: probe of 0000:09:00.4 failed with error -1", "log.driver pass", "virtual function"),
    ("NVRM: The NVIDIA probe routine was not called for 1 device(s).\nNVRM: No NVIDIA devices probed.", "log.driver warn, log.driver fail", "nouveau"),
    (RESET, "log.driver fail", "--gpu-reset"),
    ("NVRM: GPU0 _kgspRpcRecvPoll: GSP RM heartbeat timed out", "log.driver warn", "stopped answering"),
    ("NVRM: GPU6 _kgspIsHeartbeatTimedOut: Heartbeat timed out, diff 6070 timeout 5200", "log.driver warn", "stopped answering"),
    ("NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!", "log.driver warn", "NVLink"),
    ("NVRM: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)", "log.driver pass", "out of memory"),
    ("NVRM: GPU 0000:09:00.0: GPU has fallen off the bus.\nNVRM: GPU lost from the bus [NV_ERR_GPU_IS_LOST]", "gpu.xid fail", "Xid 79"),
    ("nvidia-nvswitch: Version mismatch, kernel version 570.1.2 user version 565.77", "log.driver fail", "Fabric Manager"),
    ("[ERROR] [tid 9] no such topology, aborting fabric manager", "log.driver fail", "Fabric Manager"),
    (pcie("Corrected"), "log.pcie pass", "once"),
    (pcie("Correctable") * 100, "log.pcie warn", "100 times"),
    (pcie("Uncorrectable (Non-Fatal)"), "log.pcie warn", "not corrected"),
    (pcie("Uncorrected (Fatal)"), "log.pcie fail", "fatal PCIe error"),
    (f"{LOADED.format('1')}\n{pcie('Uncorrected (Fatal)', 'vfio-pci')}", "log.pcie fail", "0000:09:00.0"),
    (SEEN + "{1}[Hardware Error]: event severity: fatal\n{1}[Hardware Error]:   device_id: 0000:09:00.0", "log.pcie fail", "fatal"),
    (f"nvidia 0000:09:00.0: AER: can't recover (no error_detected callback)\n{PAGE_FAULT}", "log.pcie fail, gpu.xid warn", "fatal"),
]  # fmt: skip


def test_each_fault_is_named_with_its_fix(judge):
    for text, expected, words in CASES:
        for form in (text, stamped(text)):
            log, *faults = judge(form)
            assert log.verdict == "pass", log.message
            assert ", ".join(f"{item.id} {item.verdict}" for item in faults) == expected, form
            assert words in f"{faults[0].message} {faults[0].fix}", form


def test_an_effect_blames_its_cause_and_nothing_else(judge):
    *_, effect = judge(f"NVRM: RmFetchGspRmImages: No firmware image found{INIT_FAILED}")
    assert (effect.evidence["follows"], effect.fix) == ("no_firmware", None)
    fatal = "[ 500.0] nvidia 0000:{}:00.0: AER: can't recover (no error_detected callback)"
    for bus, seconds, is_effect in (("09", 501, 1), ("0a", 501, 0), ("09", 400, 0), ("09", 900, 0)):
        found = judge(f"{fatal.format(bus)}\n[ {seconds}.0] {PAGE_FAULT}")
        [xid] = (item for item in found if item.id == "gpu.xid")
        assert ("program's own fault" not in xid.message) == is_effect


def test_a_healthy_boot_has_no_finding(judge):
    for form in (HEALTHY, stamped(HEALTHY)):
        assert [(item.id, item.verdict) for item in judge(form)] == [("log", "pass")]


def test_a_line_that_is_not_understood_is_shown(judge):
    others = [
        "nvidia-nvswitch2: Interrupts disabled to avoid a storm",
        "nvidia-modeset: ERROR: GPU:0: Idling display engine timed out",
        "nvidia 0000:09:00.0: PM: failed to resume async: error -5",
        "[ERROR] [tid 9] something new",
    ]
    again = UNKNOWN.replace("0x1f", "0x2")
    [log] = judge(
        stamped("\n".join([HEALTHY, UNKNOWN, again, *others[:3]])) + f"[ 9.0] {others[3]}"
    )
    assert (log.required, log.unchecked) == (True, "6 lines of the kernel's log")
    assert log.evidence["unread_samples"] == (UNKNOWN, *others[:3], f"[ 9.0] {others[3]}")
    assert UNKNOWN in log.message
    assert "1234567" not in str(log.to_dict())


def test_a_named_log_with_an_unknown_line_exits_5(machine):
    text = f"{HEALTHY}\n{UNKNOWN}\x07\n"
    done = machine(no_driver=1, nvml=False).cli("doctor", "--kernel-log", "-", input=text)
    assert (done.returncode, "sideways" in done.stdout, "\x07" in done.stdout) == (5, True, False)


def test_the_latest_recovery_action_holds_in_any_order_of_lines(judge):
    times = [
        ("2026-03-01T10:00:00+00:00 a kernel:", "2026-03-01T06:00:00-05:00 a kernel:"),
        ("[Wed Dec 31 23:00:00 2025]", "[Thu Jan  1 01:00:00 2026]"),
        ("Mar  1 10:00:00 a kernel: [ 7.1]", "Mar  1 10:00:00 a kernel: [ 7.2]"),
        ("[  99.5]", "[ 100.5]"),
    ]
    for early, late in times:
        for first, last, verdict in ((CURED, REBOOT, "fail"), (REBOOT, CURED, "pass")):
            lines = [f"{early} {first}", f"{late} {last}"]
            for order in (lines, lines[::-1]):
                assert judge("\n".join(order))[1].verdict == verdict, order
    same_second = f"Mar  1 10:00:09 a kernel: up\nMar  1 10:00:00 a kernel: {REBOOT}\n"
    assert judge(f"{same_second}Mar  1 10:00:00 a kernel: {CURED}")[1].verdict == "fail"
    two_boots = f"[ 900.0] {CURED}\n[ 0.000000] Linux version 6.8\n[ 5.0] {REBOOT}"
    assert judge(two_boots)[1].verdict == "fail"


def test_each_host_is_judged_alone_and_in_time_order(judge):
    forms = [
        "Mar  1 10:0{n}:00 {host} kernel: {text}",
        "{host}: [ {n}00.5] {text}",
        "{host}:[Sun Mar  1 10:0{n}:00 2026] {text}",
        '{{"MESSAGE":"{text}","_HOSTNAME":"{host}","__REALTIME_TIMESTAMP":"1700000{n}00000000"}}',
    ]
    events = [(3, "n2", CURED), (5, "n1", PAGE_FAULT), (2, "n1", REBOOT)]
    for form in forms:
        _, *found = judge("\n".join(form.format(n=n, host=h, text=text) for n, h, text in events))
        seen = [(item.evidence["host"], item.evidence["xid"], item.verdict) for item in found]
        assert seen == [("n1", 154, "fail"), ("n1", 31, "pass"), ("n2", 154, "pass")], form
        assert " on n1 " in found[0].message


def kmsg(text):
    """Write a message as /dev/kmsg does, which escapes the line ends inside it."""
    escaped = text.strip().replace("\n", r"\x0a")
    return {"dev/kmsg": f"4,1,{int(time.monotonic() * 1e6)},-;{escaped}\n SUBSYSTEM=pci\n"}


FATAL_HERE = "pcieport 0000:00:01.0: AER: Uncorrected (Fatal) error received: 0000:01:00.0"


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (MISMATCH, {}, []),
        (UNSUPPORTED, {}, [("log.driver", "warn", None)]),
        (NO_BAR.replace(":09:", ":01:"), {}, []),
        (INIT_FAILED, {}, [("log.driver", "fail", None)]),
        (RESET, {}, [("log.driver", "warn", None)]),
        (RESET, {"fail": {"context": 999}}, [("gpu.error", "fail", 0), ("log.driver", "fail", None)]),
        (FATAL_HERE, {}, [("log.pcie", "warn", 0)]),
        (FATAL_HERE, {"recovery_action": Recovery.RESET}, [("gpu.needs_reset", "fail", 0), ("log.pcie", "fail", 0)]),
        (FATAL_HERE.replace(":01:00.0", ":44:00.0"), {}, []),
    ],
    ids=["mismatch", "spare card", "mended", "missing card", "was reset", "broken", "pcie mended", "pcie", "disk"],
)  # fmt: skip
def test_the_live_log_is_judged_by_what_works_now(machine, text, keys, expected):
    report = diagnose(survey_of(machine(gpu(**keys)), files=kmsg(text)))
    assert (problems(report), report.unchecked) == (expected, ())


def test_an_unknown_line_in_the_live_log_is_named_and_check_passes(machine):
    def check_in(root):
        import functools

        from gpuprobe._check import run_check

        run_check.survey = functools.partial(run_check.survey, root=root)
        return gpuprobe.check()

    host = machine(gpu())
    report = host.run(check_in, make_root(host.folder / "root", files=kmsg(UNKNOWN)))
    assert (report.ok, report.unchecked) == (True, ("1 line of the kernel's log",))
    assert only(report, "log").evidence["unread_samples"] == (UNKNOWN,)


def test_every_topic_of_the_parser_has_a_meaning():
    table = (Path(__file__).parents[2] / "gpuprobe_c/model/log_phrases.c").read_text()
    of_phrases = set(re.findall(r'^    \{"(\w+)",', table, re.MULTILINE))
    parsers_own = {"harmless", "off_bus", "versions", "gpu_named", "loaded"}
    assert of_phrases - parsers_own == set(TOPICS) - {"pcie_corrected", "pcie_uncorrected"}


def test_a_trace_of_linux_through_the_driver_is_not_taken_for_a_healthy_log(judge):
    oops = "BUG: kernel NULL pointer dereference, address: 0000000000000008"
    for line in (
        "RIP: 0010:_nv012345rm+0xc3/0x130 [nvidia]",
        "pc : uvm_va_block_kill+0x2c/0x1f0 [nvidia_uvm]",
        "Call Trace: os_acquire_rwlock_write+0x35/0x60 [nvidia]",
    ):
        [log] = judge(stamped(f"{HEALTHY}\n{oops}\n{line}"))
        assert (log.verdict, log.required, line in log.message) == ("skip", True, True)
    of_another_driver = """RIP: 0010:nvme_irq+0x10/0x80 [nvme]
Modules linked in: nvidia_uvm(OE) nvidia(OE)
Call Trace: ? _nv012345rm+0xc3/0x130 [nvidia]"""
    assert judge(stamped(f"{HEALTHY}\n{oops}\n{of_another_driver}"))[0].verdict == "pass"


def at_port(function, severity="Corrected"):
    port = f"0000:40:01.{function}"
    return (
        f"pcieport {port}: AER: {severity} error received: {port}\n"
        f"pcieport {port}: PCIe Bus Error: severity={severity}, type=Data Link Layer\n"
    )


def test_an_error_of_the_port_above_a_gpu_is_an_error_of_its_link(machine, tmp_path):
    survey = survey_of(machine(gpu()))
    card = tmp_path / "sys/devices/pci0000:40/0000:40:01.1/0000:01:00.0"
    write(card, {"vendor": "0x10de\n"})
    (devices := tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    (devices / card.name).symlink_to(card)

    def findings_of(text):
        records = (kmsg(line)["dev/kmsg"] for line in text.splitlines())
        write(tmp_path, {"dev/kmsg": "".join(records)})
        return diagnose(survey._replace(log=read_live(str(tmp_path), [card.name])))

    report = findings_of(at_port(1) * 3 + at_port(2) * 7)  # a disk is below the second port
    assert (only(report, "log.pcie").device, only(report, "log.pcie").evidence["count"]) == (0, 3)
    assert problems(findings_of(at_port(1, "Uncorrected (Fatal)"))) == [("log.pcie", "warn", 0)]
    assert problems(findings_of(at_port(2, "Uncorrected (Fatal)"))) == []


def test_a_saved_log_does_not_show_what_is_below_a_port(judge):
    for errors in (at_port(1) * 100, at_port(1, "Uncorrected (Fatal)")):
        _, found = judge(SEEN + errors)
        assert (found.id, found.verdict) == ("log.pcie", "warn")
        assert found.unchecked == "the device below the PCIe port 0000:40:01.1"
    assert len(judge(SEEN + at_port(1))) == 1
