"""Each way in which CUDA fails to start, rebuilt from fakes, and the cause that doctor names."""

from itertools import takewhile

import pytest

import gpuprobe
from doctor_ids import IDS
from fakes.codes import Nvml
from fakes.machine import gpu, uuid
from fakes.root import (
    DOCKER,
    NO_GPU,
    WSL2,
    make_root,
    only,
    pci_device,
    problems,
    survey_of,
    with_driver_copy,
)
from gpuprobe._cuda_start.chain import check_links
from gpuprobe._cuda_start.start_reader import chosen_by
from gpuprobe._doctor.run_doctor import diagnose
from gpuprobe._host.host import open_nodes, read_host

JETSON = {**NO_GPU, "files": {"etc/nv_tegra_release": "# R36"}}
HMM = {"sys/module/nvidia_uvm/parameters/uvm_disable_hmm": "N\n"}
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
LIMITS = "Max open files  1024  4096  files\nMax address space  {0}  {0}  bytes\n"


def failing(code, *gpus, **keys):
    return gpus or (gpu(),), {"fail": {"cuInit": code}, **keys}


def unreached(**keys):
    """The driver's libraries find no GPU."""
    return (), {"nvml": False, **keys}


# The situation: the fake machine, its root, the id of the cause, and words of its message and fix.
SITUATIONS = {
    "no GPU and no driver": (unreached(no_driver=1), NO_GPU, "hardware.none", "no NVIDIA GPU"),
    "a driver and no GPU": (unreached(), NO_GPU, "hardware.none", "no NVIDIA GPU"),
    "no GPU, whatever the mask": (
        unreached(env={"CUDA_VISIBLE_DEVICES": "0"}), NO_GPU, "hardware.none", "PCI bus",
    ),
    "WSL 1": (
        unreached(no_driver=1), {**NO_GPU, "kernel": "4.4.0-19041-Microsoft"},
        "hardware.wsl1", "wsl --set-version",
    ),
    "WSL2 without a GPU": (
        unreached(no_driver=1), {**WSL2, "nodes": ()}, "hardware.none", "in Windows, not in WSL",
    ),
    "nouveau": (
        unreached(), {**NO_GPU, "drivers": ["nouveau"]}, "kernel.nouveau", "blacklist nouveau",
    ),
    "vfio": (
        unreached(), {**NO_GPU, "drivers": ["vfio-pci"]}, "kernel.vfio", "unset-override 0000:01:00.0",
    ),
    "a kernel update left the module behind": (
        unreached(), {**NO_GPU, "drivers": ["vfio-pci", None]}, "kernel.not_loaded", "dkms",
    ),
    "a GPU and no driver at all": (
        unreached(no_driver=1), {**NO_GPU, "drivers": [None]},
        "kernel.not_loaded", "No NVIDIA driver is installed",
    ),
    "Secure Boot refuses the module": (
        unreached(), {**NO_GPU, "drivers": [None], "files": {SECURE_BOOT: b"\6\0\0\0\1"}},
        "kernel.not_loaded", "mokutil",
    ),
    "the module does not take the GPU": (
        unreached(), {"drivers": [None]}, "kernel.unbound", "580.65.06 is loaded",
    ),
    "a CUDA image run without --gpus": (
        unreached(no_driver=1), {"nodes": (), "files": DOCKER}, "nodes.container", "--gpus all",
    ),
    "a pod with no limit for GPUs": (
        unreached(no_driver=1, env={"KUBERNETES_SERVICE_HOST": "api"}), {"nodes": ()},
        "nodes.container", "(Kubernetes) was given none",
    ),
    "a Jetson container without the runtime": (
        unreached(no_driver=1), {**NO_GPU, "kernel": "5.15.148-tegra", "files": DOCKER},
        "nodes.container", "--runtime nvidia",
    ),
    "no nodes": (unreached(), {"nodes": ()}, "nodes.missing", "/dev/nvidiactl"),
    "no UVM node": (
        failing(999), {"nodes": ["nvidiactl", "nvidia0"]}, "nodes.missing", "nvidia-modprobe -u",
    ),
    "a CDI spec with the wrong major for UVM": (
        failing(999), {"uvm_major": 509, "files": DOCKER}, "nodes.wrong", "cdi generate",
    ),
    "a plain file in place of a node": (
        failing(999), {"nodes": ["nvidia-uvm", "nvidia0"], "files": {"dev/nvidiactl": ""}},
        "nodes.wrong", "is not a device",
    ),
    "a host without libcuda": (
        ([gpu()], {"no_driver": 1}), {"nodes": ()}, "library.missing", "libnvidia-compute",
    ),
    "a container without the compute capability": (
        ([gpu()], {"no_driver": 1, "env": {"NVIDIA_DRIVER_CAPABILITIES": "utility"}}),
        {"files": DOCKER}, "library.missing", "=compute,utility",
    ),
    "a Jetson without JetPack": (unreached(no_driver=1), JETSON, "library.missing", "jetpack"),
    "a native driver package in WSL2": (
        unreached(), {**WSL2, "nodes": ["dxg"]}, "library.wsl", "/usr/lib/wsl/lib",
    ),
    "a driver upgrade without a reboot": (
        failing(803), {"module": "575.57.08"},
        "library.mismatch", "library is 580.65.06, and the kernel module 575.57.08",
    ),
    "804 on a desktop that awaits its reboot": (
        failing(804), {"module": "575.57.08"}, "library.mismatch", "Reboot",
    ),
    "an old driver": (
        ([gpu()], {"cuda_version": 11040}), {}, "library.too_old", "supports CUDA 11.4",
    ),
    "Fabric Manager is absent": (
        failing(802), {"files": {"dev/nvidia-nvswitch0": ""}}, "cuda.fabric", "release 580.65.06",
    ),
    "the fabric has not started, seen from a container": (
        failing(802, gpu(fabric=2)), {"files": DOCKER}, "cuda.fabric", "On the host",
    ),
    "802 without an NVSwitch": (failing(802), {}, "cuda.error", "cudaErrorSystemNotReady"),
    "MIG without slices": (failing(100, gpu(mig=1)), {}, "cuda.mig", "-mig 0"),
    "AddressSanitizer": (
        failing(2), {"files": {"proc/self/maps": "7f-80 r-xp 0 8:1 9 /usr/lib/libasan.so.8\n"}},
        "cuda.address_space", "protect_shadow_gap=0",
    ),
    "ulimit -v": (
        failing(2), {"files": {"proc/self/limits": LIMITS.format(4 << 30)}},
        "cuda.address_space", "only 4 GiB",
    ),
    "error 2 with no limit": (
        failing(2), {"files": {"proc/self/limits": LIMITS.format("unlimited")}},
        "cuda.address_space", "memory is not the cause",
    ),
    "HMM in the open module": (
        failing(3), {"open_module": True, "files": HMM}, "cuda.hmm", "uvm_disable_hmm=1",
    ),
    "error 3 in the closed module": (failing(3), {"files": HMM}, "cuda.error", "(3)"),
    "999 after a suspend": (
        failing(999), {"files": {"sys/power/suspend_stats/success": "2\n"}},
        "cuda.suspend", "rmmod nvidia_uvm",
    ),
    "999 without a suspend": (
        failing(999), {"files": {"sys/power/suspend_stats/success": "0\n"}}, "cuda.error", "(999)",
    ),
    "a GPU off the bus": (
        failing(999, gpu(fail={"nvmlDeviceGetHandleByIndex_v2": Nvml.GPU_IS_LOST})), {}, "cuda.lost", "gpu_is_lost",
    ),
    "no device, with a good mask": (
        failing(100, env={"CUDA_VISIBLE_DEVICES": "0"}), {}, "cuda.no_device", "finds no GPU",
    ),
    "a misspelt order": (
        failing(101, env={"CUDA_DEVICE_ORDER": "PCI"}), {}, "mask.order", "'PCI' is neither",
    ),
    "an empty mask": (
        ([gpu()], {"env": {"CUDA_VISIBLE_DEVICES": ""}}), {}, "mask.hides_all", "(there is 1)",
    ),
    "the host's index in a container without NVML": (
        ([gpu()], {"nvml": False, "env": {"CUDA_VISIBLE_DEVICES": "3"}}),
        {"nodes": ["nvidiactl", "nvidia3"], "files": DOCKER}, "mask.hides_all", "DEVICES=0`",
    ),
}  # fmt: skip


@pytest.fixture(autouse=True)
def outside_any_pod(monkeypatch):
    """The tests themselves may run in Kubernetes."""
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def cause_in(report):
    """The one failure. All that follows it is skipped."""
    verdicts = [item.verdict for item in report.findings]
    assert verdicts.count("fail") == 1, str(report)
    assert set(verdicts[verdicts.index("fail") + 1 :]) == {"skip"}, str(report)
    assert {item.id for item in report.findings} <= set(IDS)
    return report.findings[verdicts.index("fail")]


def error_and_info(root):
    """The message of the error, and the exit code of info."""
    import functools

    from gpuprobe._cli import main
    from gpuprobe._cuda_start import in_process

    in_process.why_no_start = functools.partial(in_process.why_no_start, root=root)
    try:
        gpuprobe.device_properties()
    except gpuprobe.CudaError as error:
        return str(error), main(["info"])


@pytest.mark.parametrize("situation", SITUATIONS)
def test_doctor_the_error_and_info_name_the_same_cause(machine, situation):
    (gpus, keys), layout, id, words = SITUATIONS[situation]
    host = machine(*gpus, **keys)
    cause = cause_in(diagnose(survey_of(host, **layout)))
    line = f"{cause.message} {cause.fix}"
    assert cause.id == id
    assert words in line
    message, exit_code = host.run(error_and_info, str(host.folder / "root"))
    # Only a fresh process can rule out a fork, so there the error points to doctor.
    assert ("gpuprobe doctor" if id in ("cuda.hmm", "cuda.error") else line) in message
    assert exit_code == (0 if id.startswith(("hardware.", "mask.hides")) else 1)


def test_a_healthy_machine_passes_every_link(machine):
    report = diagnose(survey_of(machine(gpu())))
    ids = [
        "system",
        "hardware",
        "kernel",
        "nodes",
        "library",
        "mask",
        "cuda",
        "nvml",
        "gpu",
        "host",
    ]
    verdicts = [(item.id, item.verdict) for item in report.findings]
    assert verdicts == [*((id, "pass") for id in ids), ("log", "skip")]  # the fake has no /dev/kmsg
    assert only(report, "hardware").evidence["pci_gpus"] == {"0000:01:00.0": "nvidia"}


@pytest.mark.parametrize("layout", [NO_GPU, {"drivers": ["nouveau"], "uvm_major": 9}, JETSON])
def test_nothing_in_proc_counts_against_a_cuda_that_works(machine, layout):
    assert problems(diagnose(survey_of(machine(gpu()), **layout))) == []


def unchecked_links(host, **layout):
    """What is unchecked before the first failure. Every link after that is unchecked too."""
    findings = takewhile(
        lambda item: item.verdict != "fail", check_links(survey_of(host, **layout))
    )
    return [item.unchecked for item in findings if item.unchecked]


@pytest.mark.parametrize("nvml", [True, False])
@pytest.mark.parametrize("layout", [{**NO_GPU, "files": DOCKER}, {**WSL2, "nodes": ()}, JETSON])
def test_what_a_sandbox_hides_is_not_unchecked_once_cuda_has_started(machine, layout, nvml):
    assert unchecked_links(machine(gpu(), nvml=nvml), **layout) == []


@pytest.mark.parametrize(
    ("nvml", "layout", "unchecked"),
    [
        (False, NO_GPU, ["the hardware", "the kernel module", "the device nodes"]),
        (True, NO_GPU, ["the device nodes"]),
        (False, JETSON, ["the device nodes"]),
        (True, {"module": None}, []),
        (True, {}, []),
    ],
)
def test_a_hidden_link_is_unchecked_if_cuda_does_not_start(machine, nvml, layout, unchecked):
    assert unchecked_links(machine(gpu(), nvml=nvml, fail={"cuInit": 999}), **layout) == unchecked


def test_a_library_that_crashed_before_giving_its_version_is_unchecked(machine):
    survey = survey_of(machine(gpu(), fail={"cuInit": "crash"}))
    start = survey.start._replace(versions={**survey.versions, "cuda_driver": None})
    findings = check_links(survey._replace(start=start))
    assert [item.unchecked for item in findings if item.unchecked] == ["the driver's library"]


def test_a_jetson_works_without_nvml(machine):
    found = survey_of(machine(gpu(attributes={"Integrated": 1}), nvml=False), **JETSON)
    report = diagnose(found)
    assert (problems(report), only(report, "nvml").verdict) == ([], "skip")
    assert [probe.state for probe in found.probes] == ["working"]


def test_the_stub_is_named_with_its_path_entry(machine, tmp_path):
    stubs = tmp_path / "cuda 12/stubs"
    host = with_driver_copy(machine(gpu(), fail={"cuInit": 34}), stubs, "0")
    cause = cause_in(diagnose(survey_of(host)))
    assert (cause.id, cause.evidence["path"]) == ("library.stub", f"{stubs}/libcuda.so.0")
    assert cause.fix == f"Remove '{stubs}' from LD_LIBRARY_PATH."


@pytest.mark.parametrize(
    ("code", "library", "module", "words"),
    [(803, "575.57.08", "580.65.06", "does not fit"), (804, "535.54.03", "525.60.13", "this card")],
    ids=["older than the host's driver", "on a GeForce"],
)
def test_a_compat_library_is_named(machine, tmp_path, code, library, module, words):
    host = with_driver_copy(machine(gpu(), fail={"cuInit": code}), tmp_path / "compat", library)
    cause = cause_in(diagnose(survey_of(host, module=module, files=DOCKER)))
    assert cause.id == "library.compat"
    assert all(part in cause.message for part in (words, library, module, f"'{tmp_path}/compat'"))


def test_a_compat_library_that_works_is_not_blamed_for_a_mask(machine, tmp_path):
    host = machine(gpu(), env={"CUDA_VISIBLE_DEVICES": "-1"})
    host = with_driver_copy(host, tmp_path / "compat", "590.44.01")
    assert cause_in(diagnose(survey_of(host))).id == "mask.hides_all"


def test_a_damaged_library_gives_the_loaders_complaint(machine, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("")
    host = machine(gpu())
    host = host.with_env(LD_LIBRARY_PATH=f"{tmp_path}:{host.env['LD_LIBRARY_PATH']}")
    cause = cause_in(diagnose(survey_of(host)))
    assert cause.id == "library.missing"
    assert f"{tmp_path}/libcuda.so.1: file too short" in cause.message


def test_the_loaders_configuration_can_choose_the_library(tmp_path):
    conf = {"etc/ld.so.conf.d/00-compat.conf": "# a note\n/usr/lib\n/cuda/compat\n"}
    root = make_root(tmp_path, files={**conf, "cuda/compat/libcuda.so.1": ""})
    library = f"{root}/cuda/compat/libcuda.so.1"
    assert chosen_by(library, {}, root) == ["/etc/ld.so.conf.d/00-compat.conf", "/cuda/compat"]
    assert chosen_by(library, {"LD_PRELOAD": f"a.so {library}"}, root) == ["LD_PRELOAD", library]
    assert chosen_by("/elsewhere/libcuda.so.1", {"LD_LIBRARY_PATH": root}, root) is None


@pytest.mark.parametrize(
    ("errors", "keys", "files", "id", "words"),
    [
        ({"/dev/nvidiactl": "EACCES"}, {}, {}, "nodes.forbidden", "usermod"),
        ({"/dev/nvidiactl": "EPERM"}, {}, DOCKER, "nodes.blocked", "daemon-reload"),
        ({"/dev/nvidia0": "EPERM", "/dev/nvidia1": "EPERM"}, {}, {}, "nodes.blocked", "scheduler"),
        (
            {"/dev/nvidia0": "EPERM", "/dev/nvidia1": "EPERM"},
            {"env": {"SLURM_JOB_ID": "7"}},
            {},
            "mask.slurm",
            "--gres=gpu:1",
        ),
        ({"/dev/nvidia0": "EPERM"}, {}, {}, "cuda.no_device", "finds no GPU"),
    ],
    ids=["group", "systemd reload", "cgroup", "Slurm job without GPUs", "another job's GPU"],
)
def test_nodes_that_do_not_open(machine, errors, keys, files, id, words):
    nodes = ["nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1"]
    found = survey_of(machine(nvml=False, **keys), nodes=nodes, files=files)
    # No file mode refuses root, who may be running this test.
    cause = cause_in(diagnose(found._replace(start=found.start._replace(node_errors=errors))))
    assert cause.id == id
    assert words in f"{cause.message} {cause.fix}"


def test_nodes_are_really_opened_until_one_gpu_answers(machine, tmp_path):
    files = {f"dev/{name}/file": "" for name in ("nvidiactl", "nvidia0", "nvidia2")}
    layout = {"nodes": ["nvidia1"], "files": files}
    expected = {"/dev/nvidiactl": "EISDIR", "/dev/nvidia0": "EISDIR"}
    root = make_root(tmp_path / "root", **layout)
    assert open_nodes(read_host(root).nodes, root) == expected
    assert survey_of(machine(), **layout).start.node_errors == expected


def test_an_nvswitch_is_found_on_the_bus_and_is_no_gpu(tmp_path):
    root = make_root(tmp_path, **NO_GPU)
    pci_device(tmp_path, "0000:c4:00.0", "0x10de", "0x068000")
    host = read_host(root)
    assert (host.nvswitch, host.pci_gpus) == (True, {})


def test_a_sandbox_that_shows_nothing_leaves_the_bus_unknown(machine, tmp_path):
    (tmp_path / "empty").mkdir()
    found = survey_of(machine(nvml=False, no_driver=1), **NO_GPU)
    report = diagnose(found._replace(host=read_host(str(tmp_path / "empty"), {})))
    assert "not visible" in cause_in(report).message


@pytest.mark.parametrize(("fault", "id"), [("hang", "cuda.hung"), ("crash", "cuda.crashed")])
def test_a_stuck_or_crashing_driver_does_not_take_the_caller_along(machine, fault, id):
    found = survey_of(machine(gpu(), fail={"cuInit": fault}), timeout=6)
    assert cause_in(diagnose(found)).id == id
    assert (found.versions["driver"], len(found.status.gpus)) == ("580.65.06", 1)


def test_where_one_gpu_stops_cuda_the_others_are_tried_alone(machine):
    def with_all_failing(description):
        from gpuprobe._doctor import gather

        run_all = gather.run_all

        def first_round(jobs, seconds):
            gather.run_all = run_all
            jobs[0].environment = {"FAKE_MACHINE": description}
            run_all(jobs, seconds)

        gather.run_all = first_round
        return gpuprobe.doctor()

    gpus = gpu(), gpu(fail={"context": 999}), gpu()
    together = machine(*gpus, fail={"cuInit": 999})
    report = machine(*gpus).run(with_all_failing, together.env["FAKE_MACHINE"])
    assert problems(report) == [("cuda.error", "fail", None), ("gpu.error", "fail", None)]
    assert f"CUDA_VISIBLE_DEVICES={uuid(0)},{uuid(2)}`" in only(report, "cuda.error").fix
    assert uuid(1) in only(report, "gpu.error").message


def test_the_error_survives_a_diagnosis_that_fails(machine):
    def fail():
        from gpuprobe._cuda_start import in_process

        in_process.read_host = lambda *_: gpuprobe._core.device_count()  # which raises again
        gpuprobe.device_properties()

    with pytest.raises(gpuprobe.NoDeviceError, match=r"cudaErrorNoDevice.*gpuprobe doctor"):
        machine().run(fail)


@pytest.mark.sweep
def test_the_error_is_raised_although_nvml_hangs(machine):
    def fail():
        from gpuprobe._cuda_start import in_process

        in_process._NVML_SECONDS = 0.2
        gpuprobe.device_properties()

    with pytest.raises(gpuprobe.CudaError, match="two halves"):
        machine(gpu(), fail={"cuInit": 803, "nvmlInit_v2": "hang"}).run(fail)


def test_the_error_keeps_blaming_the_mask_that_cuda_started_with(machine):
    def retry():
        import os

        gpuprobe.device_count()
        del os.environ["CUDA_VISIBLE_DEVICES"]
        gpuprobe.device_properties()

    with pytest.raises(gpuprobe.NoDeviceError, match="CUDA_VISIBLE_DEVICES='-1' hides every GPU"):
        machine(gpu(), env={"CUDA_VISIBLE_DEVICES": "-1"}).run(retry)


def test_the_error_is_diagnosed_once_and_in_this_process(machine):
    def count():
        import contextlib

        for _ in range(5):
            with contextlib.suppress(gpuprobe.NoDeviceError):
                gpuprobe.device_properties()

    host = machine(gpu(), env={"CUDA_VISIBLE_DEVICES": "5"})
    host.run(count)
    assert host.calls().count("nvmlInit_v2") == 1
    assert len({line.split()[0] for line in host.log.read_text().splitlines()}) == 1


@pytest.mark.parametrize(
    "keys", [{"no_driver": 1}, {"fail": {"cuInit": 100, "nvmlInit_v2": "hang"}}]
)
def test_counting_runs_no_diagnosis(machine, keys):
    def count():
        import sys
        import threading

        counts = gpuprobe.device_count(), len(gpuprobe.devices())
        return counts, threading.active_count(), "gpuprobe._cuda_start" in sys.modules

    host = machine(gpu(), **keys)
    assert host.run(count) == ((0, 0), 1, False)
    assert "nvmlInit_v2" not in host.calls()


def test_info_on_a_working_machine_needs_neither_nvml_nor_the_diagnosis(machine):
    host = machine(gpu())
    done = host.python("-X", "importtime", "-m", "gpuprobe", "info")
    assert (done.returncode, "_doctor" in done.stderr, "_cuda_start" in done.stderr) == (0, 0, 0)
    assert [call for call in host.calls() if call.startswith("nvml")] == []


@pytest.mark.parametrize("keys", [{"fail": {"cuInit": 100}}, {"fail": {"context": 46}}, {}])
def test_a_low_limit_on_open_files_is_not_blamed_on_the_gpu(machine, keys):
    """These are the errors of a real H100 under `ulimit -n 12` and `ulimit -n 32`."""
    host = machine(gpu(), **keys)
    report = diagnose(survey_of(host, files={"proc/self/limits": "Max open files  32  32  files"}))
    assert problems(report) == ([("system", "fail", None)] if keys else [])
    assert ("only 32 files" in report.findings[0].message) == bool(keys)
    if keys == {"fail": {"cuInit": 100}}:
        message, exit_code = host.run(error_and_info, str(host.folder / "root"))
        assert ("ulimit -n" in message, exit_code) == (True, 1)
