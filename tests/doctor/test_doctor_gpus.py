"""doctor where CUDA starts: each GPU's probe and health, the report, and the caller's process."""

import json
import re
import signal
import time
from pathlib import Path

import pytest

import gpuprobe
from doctor_ids import IDS
from fakes.codes import EXCLUSIVE, PROHIBITED, Clock, Nvml
from fakes.machine import (
    GIB,
    H100_MEMORY,
    MIB,
    gpu,
    slice_uuid,
    uuid,
)
from fakes.root import only, problems, survey_of
from gpuprobe._doctor.run_doctor import diagnose

CONTEXT = 523 * MIB

# The second of two GPUs: its keys, the state of its probe, and what doctor says of it.
FAULTS = {
    "filled by another process": ({"used": H100_MEMORY - MIB, "neighbours": 1}, "busy", "full", "warn"),
    "nearly full": ({"used": H100_MEMORY - GIB}, "working", "nearly_full", "warn"),
    "exclusive and taken": ({"attributes": EXCLUSIVE, "neighbours": 1}, "busy", "taken", "warn"),
    "prohibited": ({"attributes": PROHIBITED}, "broken", "prohibited", "fail"),
    "46 in the default mode": ({"fail": {"context": 46}}, "broken", "error", "fail"),
    "no context": ({"fail": {"context": 999}}, "broken", "error", "fail"),
    "no properties": ({"fail": {"cudaGetDeviceProperties": 999}}, "broken", "error", "fail"),
    "no name": ({"fail": {"cuDeviceGetName": 999}}, "broken", "error", "fail"),
    "a crash": ({"fail": {"context": "crash"}}, "broken", "error", "fail"),
    "a wrong result": ({"stuck_word": 5}, "broken", "wrong_result", "fail"),
    "PTX newer than the driver": ({"fail": {"cudaLaunchKernel": 222}}, "broken", "our_build", "fail"),
    "uncorrected ECC errors": ({"uncorrected": 2}, "working", "ecc", "fail"),
    "a failed remap": ({"remap_failed": 1, "remap_pending": 1}, "working", "remap_failed", "fail"),
    "a pending remap": ({"remap_pending": 1}, "working", "remap_pending", "warn"),
    "a pending page retirement": (
        {"retirement_pending": 1, "fail": {"nvmlDeviceGetRemappedRows": Nvml.NOT_SUPPORTED}},
        "working", "remap_pending", "warn",
    ),
    "too hot": ({"clock_events": Clock.HARDWARE | Clock.HARDWARE_THERMAL}, "working", "thermal", "warn"),
    "hot under load": ({"clock_events": Clock.SOFTWARE_THERMAL}, "working", "thermal", "warn"),
    "the power brake": ({"clock_events": Clock.HARDWARE | Clock.POWER_BRAKE}, "working", "power_brake", "warn"),
    "a bare hardware slowdown": ({"clock_events": Clock.HARDWARE}, "working", "slowdown", "warn"),
    "a narrowed link": ({"pcie_width": 8}, "working", "pcie", "warn"),
    "lost to NVML": ({"fail": {"nvmlDeviceGetPowerUsage": Nvml.GPU_IS_LOST}}, "working", "lost", "fail"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_pinned_on_its_gpu_alone(machine, fault):
    keys, state, cause, verdict = FAULTS[fault]
    found = survey_of(machine(gpu(), gpu(**keys)))
    assert problems(diagnose(found)) == [(f"gpu.{cause}", verdict, 1)]
    assert f"gpu.{cause}" in IDS
    assert [probe.state for probe in found.probes] == ["working", state]
    free = {"working": H100_MEMORY - CONTEXT - keys.get("used", 0), "busy": 0, "broken": None}
    assert [probe.free_memory for probe in found.probes] == [H100_MEMORY - CONTEXT, free[state]]


def test_what_is_ordinary_gives_no_warning(machine):
    host = machine(
        gpu(pcie_generation=1, corrected=40, corrected_rows=1),
        gpu(
            clock_events=Clock.POWER_CAP, utilization=100, used=H100_MEMORY * 9 // 10, neighbours=1
        ),
        gpu(attributes=EXCLUSIVE),
        gpu(
            name="NVIDIA GeForce RTX 4060 Laptop GPU",
            pcie_width=8,
            clock_events=Clock.IDLE | Clock.SOFTWARE_THERMAL,
        ),
        gpu(name="NVIDIA GB10", attributes={"Integrated": 1}, pcie_width=1),
        env={"CUDA_DEVICE_ORDER": "PCI_BUS_ID"},
    )
    assert problems(host.call("doctor")) == []


def test_the_survey_has_the_devices_status_and_versions_that_the_caller_would_get(machine):
    def read():
        from gpuprobe._host.versions import versions

        return tuple(gpuprobe.devices()), gpuprobe.status(), versions()

    host = machine(gpu(), gpu("h200"), gpu(used=GIB), env={"CUDA_VISIBLE_DEVICES": "2,1"})
    found = survey_of(host)
    assert (found.devices, found.status, found.versions) == host.run(read)
    assert [device.uuid for device in found.devices] == [uuid(2), uuid(1)]


@pytest.mark.sweep
def test_a_hung_gpu_hides_no_other(machine):
    found = survey_of(machine(gpu(fail={"context": "hang"}), gpu()), timeout=6)
    assert problems(diagnose(found)) == [("gpu.hung", "fail", 0)]
    assert [probe.state for probe in found.probes] == ["broken", "working"]
    assert [device.index for device in found.devices] == [0, 1]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("hang", ("nvml.hung", "fail")),
        ("crash", ("nvml.error", "warn")),
        (Nvml.VERSION_MISMATCH, ("nvml.error", "warn")),
    ],
)
def test_a_broken_nvml_leaves_time_for_the_gpus(machine, fault, expected):
    found = survey_of(machine(gpu(), fail={"nvmlInit_v2": fault}), timeout=8)
    assert problems(diagnose(found)) == [(*expected, None)]
    assert (found.probes[0].state, found.status.gpus) == ("working", ())
    assert "NVML" in found.status.reason


@pytest.mark.parametrize(
    ("call", "code", "unread"),
    [
        ("nvmlDeviceGetTotalEccErrors", Nvml.NO_PERMISSION, "ECC errors"),
        ("nvmlDeviceGetRemappedRows", Nvml.UNKNOWN, "remapped memory"),
        ("nvmlDeviceGetFieldValues", Nvml.UNKNOWN, "recovery action and NVLinks"),
        ("nvmlDeviceGetCurrentClocksEventReasons", Nvml.TIMEOUT, "slowdowns"),
        ("nvmlDeviceGetPowerManagementDefaultLimit", Nvml.NO_PERMISSION, "power limit"),
        ("nvmlDeviceGetCurrPcieLinkWidth", Nvml.UNKNOWN, "PCIe link"),
        ("nvmlDeviceGetNvLinkState", Nvml.UNKNOWN, "NVLinks"),
        ("nvmlDeviceGetHandleByIndex_v2", Nvml.NO_PERMISSION, "health"),
        ("nvmlDeviceGetUUID", Nvml.UNKNOWN, "health"),
    ],
)
def test_health_that_nvml_withholds_is_not_called_read(machine, call, code, unread):
    found = survey_of(machine(gpu(nvlinks=2), gpu(nvlinks=2, fail={call: code})))
    nvml = only(diagnose(found), "nvml")
    assert (nvml.verdict, nvml.message) == ("skip", f"NVML did not give GPU 1's {unread}.")


def test_a_reading_that_the_card_lacks_is_not_withheld(machine):
    lacks = {
        "nvmlDeviceGetRemappedRows": Nvml.NOT_SUPPORTED,
        "nvmlDeviceGetFieldValues": Nvml.FUNCTION_NOT_FOUND,
    }
    assert only(diagnose(survey_of(machine(gpu(ecc=0, fail=lacks)))), "nvml").verdict == "pass"


@pytest.mark.parametrize(
    ("keys", "mask", "expected"),
    [
        (
            {"fail": {"nvmlDeviceGetHandleByIndex_v2": Nvml.GPU_IS_LOST}},
            "0",
            [("gpu.lost", "warn", None)],
        ),
        (
            {"fail": {"nvmlDeviceGetHandleByIndex_v2": Nvml.UNKNOWN}},
            None,
            [("gpu.lost", "fail", None)],
        ),
        ({"fail": {"nvmlDeviceGetHandleByIndex_v2": Nvml.NO_PERMISSION}}, "0", []),
        ({"mig": 1}, "0", [("gpu.mig", "warn", None)]),
        ({"mig": 1, "fail": {"nvmlDeviceGetMaxMigDeviceCount": Nvml.NO_PERMISSION}}, "0", []),
        ({"recovery_action": 1}, "0", [("gpu.needs_reset", "warn", None)]),
    ],
    ids=["masked and lost", "lost", "another job's", "no slices", "unread slices", "needs a reset"],
)
def test_a_card_that_only_nvml_lists(machine, keys, mask, expected):
    host = machine(gpu(), gpu(**keys)).with_env(CUDA_VISIBLE_DEVICES=mask)
    assert problems(host.call("doctor")) == expected


def test_a_slice_has_the_health_of_its_card(machine):
    part = slice_uuid(1)
    host = machine(
        gpu(mig=1, uncorrected=1),
        gpu(parent=0, uuid=part, name="NVIDIA H100 80GB HBM3 MIG 2g.20gb", memory=20 * GIB),
        env={"CUDA_VISIBLE_DEVICES": part},
    )
    report = host.call("doctor")
    assert problems(report) == [("gpu.ecc", "fail", 0)]
    assert "a slice of nvidia-smi's 0" in only(report, "mask").message


def test_a_busy_gpu_fails_doctor_only_if_no_other_works(machine):
    full = gpu(used=H100_MEMORY, neighbours=1)
    assert machine(full, gpu()).cli("doctor").returncode == 0
    done = machine(full).cli("doctor")
    assert done.returncode == 4
    assert re.search(r"FAIL +GPU 0 .* is full .*PID 4000000", done.stdout)


def test_no_room_under_a_ulimit_is_not_called_full(machine):
    limits = {"proc/self/limits": f"Max address space  {64 * GIB}  {64 * GIB}  bytes\n"}
    report = diagnose(survey_of(machine(gpu(fail={"context": 2})), files=limits))
    assert "ulimit -v" in only(report, "gpu.error").fix


def test_the_caller_makes_no_cuda_or_nvml_call_and_can_still_fork(machine):
    def fork():
        import os

        assert gpuprobe.doctor().ok
        with open("/proc/self/maps") as maps:
            assert not [line for line in maps if "libcuda" in line or "libnvidia-ml" in line]
        if (pid := os.fork()) == 0:
            os._exit(gpuprobe.device_count())
        return os.getpid(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    host = machine(gpu(), gpu())
    pid, count = host.run(fork)
    assert count == 2
    assert str(pid) not in {line.split()[0] for line in host.log.read_text().splitlines()}


def test_json_holds_only_the_variables_that_matter(machine):
    host = machine(gpu(), env={"HF_TOKEN": "s3cret", "CUDA_KEY": "s3cret", "SLURM_JOB_ID": "7"})
    document = host.json("doctor")
    assert "s3cret" not in json.dumps(document)
    assert document["ok"] is True
    assert set(document["findings"][0]["evidence"]["environment"]) == {
        "LD_LIBRARY_PATH",
        "SLURM_JOB_ID",
        *{"LD_PRELOAD"}.intersection(host.env),
    }
    del document["format_version"]
    printed, called = gpuprobe.Report._from_dict(document), host.call("doctor")
    # The kernel's log grows older from one call to the next.
    assert [item for item in printed.findings if item.id != "log"] == [
        item for item in called.findings if item.id != "log"
    ]


def test_text_from_the_driver_and_the_user_stays_text(machine):
    host = machine(gpu(name="<b>\x1b[2J\udcf8"), env={"CUDA_VISIBLE_DEVICES": "0,\x1b[2J<i>\udcff"})
    report = host.call("doctor")
    assert "\x1b" not in host.cli("doctor").stdout + str(report)
    assert not re.search("<b>|<i>", report._repr_html_())
    assert host.json("doctor")["ok"]


@pytest.mark.parametrize("timeout", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_timeout_is_refused(machine, timeout):
    done = machine(gpu()).cli("doctor", f"--timeout={timeout}")
    assert (done.returncode, "timeout" in done.stderr) == (2, True)


def test_ctrl_c_ends_doctor_and_its_children(machine):
    host = machine(gpu(fail={"context": "hang"}))
    with host.start("-m", "gpuprobe", "doctor") as process:
        while "context" not in host.calls():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 130
    pids = {line.split()[0] for line in host.log.read_text().splitlines()}
    assert not [pid for pid in pids if Path("/proc", pid).exists()]


def test_the_ids_in_the_source_the_table_and_the_manual_are_the_same():
    root = Path(__file__).parents[2]
    rules = "".join(
        path.read_text() for path in root.glob("gpuprobe/**/*.py") if path.name != "ids.py"
    )
    links = "|".join(id for id in IDS if "." not in id)
    pattern = rf"(?:{links})\.[a-z0-9_]+"
    causes = {id for id in IDS if "." in id}
    assert set(re.findall(f'"({pattern})"', rules)) == causes
    manual = "".join((root / f"docs/{page}.md").read_text() for page in ("diagnosis", "kernel-log"))
    assert set(re.findall(f"`({pattern}|{links})`", manual)) == set(IDS)
