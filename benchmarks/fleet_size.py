"""compare() on generated clusters, and what the pytest plugin costs unused. Needs no GPU."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import gpuprobe
from timing import processes, python, report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import fleet

ROOT = Path(__file__).parent.parent
JUST_PARSE = (
    "import json, pathlib\nfor p in pathlib.Path({!r}).iterdir(): json.loads(p.read_bytes())"
)


def clusters() -> None:
    for count in (1000, 10000):
        with tempfile.TemporaryDirectory() as folder:
            planted = fleet.write(Path(folder), count)
            code = f"import gpuprobe; gpuprobe.compare({folder!r})"
            times = processes(
                {"json.loads alone": python(JUST_PARSE.format(folder)), "compare": python(code)}, 3
            )
            assert fleet.faults_in(gpuprobe.compare(folder)) == planted
        report(
            f"{count} snapshots of 8 GPUs",
            {k: v[0] for k, v in times.items()},
            "s",
            1,
            "json.loads alone",
        )


def idle_plugin() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): pass")
        commands = {}
        # Two environments, since part of the cost is pytest's reading of the installed files.
        for name, packages in {"without": [], "with": [ROOT]}.items():
            home = Path(folder, f".{name}")
            venv.create(home, with_pip=True)
            subprocess.run(
                [home / "bin/pip", "install", "--quiet", "pytest", *packages], check=True
            )
            clean = ["env", "-u", "PYTHONPATH", "-u", "PYTHONDONTWRITEBYTECODE"]
            commands[name] = [*clean, f"{home}/bin/pytest", "-q", folder]
        times = processes(commands, 101)
    report(
        "pytest on one test, and the unused plugin",
        {k: v[0] for k, v in times.items()},
        "ms",
        1e3,
        "without",
    )


if __name__ == "__main__":
    clusters()
    idle_plugin()
