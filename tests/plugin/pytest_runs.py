"""Runs pytest with the plugin, on a small project that a test writes."""

import re
import textwrap

import pytest

# Each xdist worker takes as long to start as pytest does, so only .ci/sweeps runs the xdist case.
BOTH_WAYS = pytest.mark.parametrize(
    "xdist", [[], pytest.param(["-n2"], marks=pytest.mark.sweep)], ids=["alone", "xdist"]
)


def run(host, tests, *arguments, ini="", conftest=""):
    """The exit code, and all output."""
    (host.folder / "pytest.ini").write_text(f"[pytest]\n{ini}\n")
    (host.folder / "conftest.py").write_text(textwrap.dedent(conftest))
    (host.folder / "test_it.py").write_text("import os, pytest\n" + textwrap.dedent(tests))
    (scratch := host.folder / "scratch").mkdir(exist_ok=True)
    quick = host.with_env(TMPDIR=str(scratch), COLUMNS="300")
    done = quick.python(
        "-m", "pytest", "-rA", "--strict-markers", "-p", "no:hypothesispytest", *arguments
    )
    assert not list(scratch.glob("gpuprobe*"))
    assert "INTERNALERROR" not in done.stdout
    return done.returncode, done.stdout + done.stderr


def outcomes(out):
    """What `-rA` says of each test that was not skipped, such as {"test_it": "PASSED ERROR"}."""
    found = {}
    for outcome, name in re.findall(r"^([A-Z]+) test_it.py::(\S+)", out, re.M):
        found[name] = f"{found.get(name, '')} {outcome}".strip()
    return found
