"""The manual's recipes under the real Prometheus and Slurm, with fake GPUs.

The servers run in namespaces of their own: they see only loopback, and end with the test.
"""

import json
import os
import shlex
import subprocess
import sys

import pytest

from cuda_files import program
from fakes.machine import (
    GIB,
    benchable_gpu,
    gpu,
    uuid,
)
from manual import recipe

pytestmark = [pytest.mark.sweep, pytest.mark.skipif(os.getuid() != 0, reason="needs root")]

# With no address but 127.0.0.1, getaddrinfo() tells Slurm that there is no IPv4.
LOOPBACK = """
ip link set lo up
ip address add 127.0.0.2 dev lo
hostname localhost
PATH=$PWD:$PATH
"""
PROMETHEUS = """
global: {scrape_interval: 1s}
scrape_configs: [{job_name: node, static_configs: [{targets: ["127.0.0.1:9100"]}]}]
"""
SLURM = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
Prolog={folder}/prolog
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdLogFile={folder}/slurmd.log
NodeName=localhost CPUs=2 Gres=gpu:2
PartitionName=all Nodes=localhost Default=YES
"""
START_SLURM = """
export SLURM_CONF=$PWD/slurm.conf
slurmctld
slurmd
until [ "$(sinfo -h -o %T)" = idle ]; do sleep 0.2; done
"""


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def on_loopback(host, script):
    """What a script prints. Its `gpuprobe` brings the fakes along, since Slurm passes on no variable."""
    names = ("FAKE_MACHINE", "PYTHONPATH", "LD_LIBRARY_PATH")
    command = ["/usr/bin/env", *(f"{name}={host.env[name]}" for name in names), sys.executable]
    write_program(host.folder / "gpuprobe", f'#!/bin/sh\n{shlex.join(command)} -m gpuprobe "$@"\n')
    alone = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*alone, program("ip"), "link"], capture_output=True).returncode:
        pytest.skip("needs to make namespaces")
    options = {"cwd": host.folder, "capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run(
        [*alone, "sh", "-ec", LOOPBACK + script], stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prometheus_gets_our_values_through_node_exporter(machine):
    for name in ("prometheus", "prometheus-node-exporter", "promtool"):
        program(name)
    host = machine(gpu(used=3 * GIB), gpu(name='A "quoted" \\ name', used=5 * GIB))
    (host.folder / "prometheus.yml").write_text(PROMETHEUS)
    script = f"""
        {recipe("--prometheus").replace("/var/lib/prometheus/node-exporter", ".")}
        prometheus-node-exporter --web.listen-address 127.0.0.1:9100 \\
            --collector.disable-defaults --collector.textfile --collector.textfile.directory . >&2 &
        prometheus --web.listen-address 127.0.0.1:9090 --config.file prometheus.yml \\
            --storage.tsdb.path data >&2 &
        query() {{ promtool query instant -o json http://127.0.0.1:9090 "$1"; }}
        until query 'node_textfile_scrape_error' | grep -q metric; do sleep 0.5; done
        query 'node_textfile_scrape_error'
        query 'sort(DCGM_FI_DEV_FB_USED{{Hostname="localhost"}})'
    """
    [errors], used = map(json.loads, on_loopback(host, script).splitlines())
    assert errors["value"][1] == "0"
    assert [
        (*map(row["metric"].get, ("gpu", "UUID", "modelName")), row["value"][1]) for row in used
    ] == [
        ("0", uuid(0), "NVIDIA H100 80GB HBM3", "3072"),
        ("1", uuid(1), 'A "quoted" \\ name', "5120"),
    ]


def under_slurm(host, script):
    program("slurmctld"), program("slurmd"), program("srun")
    folder = host.folder
    (folder / "slurm.conf").write_text(SLURM.format(folder=folder))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-1]\n")
    for number, device in enumerate(("/dev/null", "/dev/zero")):
        (folder / f"nvidia{number}").symlink_to(device)
    write_program(
        folder / "prolog", recipe("SLURM_JOB_GPUS").replace("/opt/gpuprobe/bin", str(folder))
    )
    return on_loopback(host, START_SLURM + script)


def test_the_prolog_passes_healthy_jobs_and_drains_the_node_of_a_broken_gpu(machine):
    script = """
        srun echo no GPU
        srun --gpus 1 printenv CUDA_VISIBLE_DEVICES
        srun --gpus 2 printenv CUDA_VISIBLE_DEVICES
        sinfo -h -o %E
        echo gpu1.fail.context=999 >> machine.txt
        srun echo still no GPU
        srun --gpus 1 echo the sound GPU
        srun --gpus 2 echo the broken GPU || true
        sinfo -h -o %E
    """
    assert under_slurm(machine(gpu(), gpu()), script).splitlines() == [
        *("no GPU", "0", "0,1", "none"),
        *("still no GPU", "the sound GPU", "Prolog error"),
    ]


def test_the_srun_recipe_writes_a_snapshot_that_compare_reads(machine):
    host = machine(*[benchable_gpu()] * 2)
    script = recipe("srun --nodes").replace("64", "1").replace("per-node 8", "per-node 2")
    assert "1 node (localhost): 2 x NVIDIA H100" in under_slurm(host, script)
