"""`gpuprobe track` runs its command as `env` would, whatever becomes of NVML or of itself."""

import json
import os
import signal
import subprocess
import sys

import pytest

from fakes.codes import Nvml
from fakes.machine import GIB, gpu
from processes import children_of, wait_for_state

TRACK = ("-m", "gpuprobe", "track")


@pytest.mark.parametrize("has_gpu", [True, False])
def test_the_command_keeps_its_streams_arguments_and_exit_code(machine, has_gpu):
    host = machine(gpu()) if has_gpu else machine(no_driver=1, nvml=False)
    script = 'cat; echo "$@"; echo oops >&2; yes | head -0; exit 9'
    done = host.cli(
        "track", "-o", "u.json", "--", "sh", "-c", script, "sh", "--json", "--", "-o", input="in\n"
    )
    assert (done.returncode, done.stdout) == (9, "in\n--json -- -o\n")
    assert done.stderr.startswith("oops\n")
    assert "Broken pipe" not in done.stderr
    assert ("Peak memory" if has_gpu else "no GPU to track") in done.stderr
    assert len(json.loads((host.folder / "u.json").read_text())["gpus"]) == has_gpu


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("-- absent-program", 127, "cannot run 'absent-program'"),
        ("-- /etc", 126, "Permission denied"),
        ("", 2, "give the command"),
        ("-o no/such/u.json -- touch ran", 2, "No such file"),
        ("--device 3 -- touch ran", 2, "does not exist"),
    ],
)
def test_what_cannot_run_says_why(machine, arguments, exit_code, message):
    host = machine(gpu())
    done = host.cli("track", *arguments.split())
    assert (done.returncode, message in done.stderr, (host.folder / "ran").exists()) == (
        exit_code,
        True,
        False,
    )


@pytest.mark.parametrize("locale", [{"LANG": "C"}, {"LC_CTYPE": "POSIX"}])
def test_the_command_inherits_what_env_would_give_it(machine, locale):
    host = machine(gpu()).with_env(**{"LANG": None, "LC_ALL": None, "LC_CTYPE": None, **locale})
    script = host.folder / "script"  # with no #!
    script.write_text(
        "env | sort; ls /proc/self/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status\n"
    )
    script.chmod(0o755)

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as nohup does
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.close(0)

    with script.open() as extra:
        options = {"cwd": host.folder, "env": host.env, "capture_output": True, "check": True}
        direct, tracked = (
            subprocess.run(
                [*wrapper, "./script"], preexec_fn=prepare, pass_fds=[extra.fileno()], **options
            )
            for wrapper in (["env"], [sys.executable, *TRACK])
        )
    assert b"SigIgn" in direct.stdout
    assert tracked.stdout.splitlines() == direct.stdout.splitlines()


@pytest.mark.sweep
def test_trouble_with_nvml_costs_only_the_report(machine):
    faults = [
        ("nvmlInit_v2", "hang", "NVML did not answer"),
        ("nvmlEventSetWait_v2", "hang@2", "NVML did not answer"),  # while it samples
        ("nvmlInit_v2", "crash", "died"),
        ("nvmlEventSetWait_v2", "crash@2", "died"),
        ("nvmlDeviceGetHandleByUUID", Nvml.UNKNOWN, "nvmlDeviceGetHandleByUUID"),
    ]
    processes = [
        machine(gpu(), fail={call: fault}).start(*TRACK, "sh", "-c", "echo ran; exit 7")
        for call, fault, _ in faults
    ]
    for process, (*_, reason) in zip(processes, faults, strict=True):
        out, err = process.communicate()  # which also shows that no process keeps the pipes open
        assert (out, process.returncode, reason in err) == ("ran\n", 7, True), err


def test_a_signal_after_the_commands_end_does_not_change_the_exit_code(machine):
    host = machine(gpu(), fail={"nvmlGpmSampleFree": "hang"})
    process = host.start(*TRACK, "sh", "-c", "exit 7")
    host.wait_for("nvmlGpmSampleFree", process)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 7


def test_the_command_outlives_a_killed_track_and_nothing_else_does(machine):
    script = "echo $$; read word; echo $word"
    with machine(gpu()).start(*TRACK, "sh", "-c", script, stdin=subprocess.PIPE) as process:
        command = int(process.stdout.readline())
        helpers = set(children_of(process.pid)) - {command}
        assert len(helpers) == 2
        process.kill()
        process.wait()
        for pid in helpers:
            wait_for_state(pid, "ZX")
        assert process.communicate("still here\n") == ("still here\n", "")


@pytest.mark.parametrize(
    ("used", "ending", "is_said"),
    [(78, "exit 1", True), (78, "exit 0", False), (78, "kill $$", False), (40, "exit 1", False)],
)
def test_a_failure_on_a_nearly_full_card_is_pointed_out(machine, used, ending, is_said):
    host = machine(gpu(memory=80 * GIB, reserved=0, used=used * GIB))
    report = host.cli("track", "sh", "-c", ending).stderr
    assert ("the GPU was nearly full: 78 GiB of 80 GiB." in report) == is_said
    assert ("nearly full" in report, "--explain-oom" in report) == (is_said, is_said)
    assert ("what limited the run" in report) != is_said


def test_the_report_fits_the_terminal(machine):
    host = machine(gpu(neighbours=1), env={"COLUMNS": "60"})
    lines = host.cli("track", "--", "true").stderr.splitlines()
    assert 40 < max(map(len, lines)) <= 60
