"""The notebook, and the examples of the README and the manual, on a fake machine."""

import json
import re
import shlex

import pytest

from fakes.machine import (
    H100_MEMORY,
    benchable_gpu,
    gpu,
)
from manual import PAGES, ROOT, blocks_of


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks_of(page, language))
    ]


@pytest.mark.sweep
def test_the_tour_runs_in_a_real_jupyter_kernel(machine):
    def execute(path):
        import nbclient
        import nbformat

        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:  # the fakes play Life on the CPU
            small = 'seconds=1.5, width=256, height=256, memory="8MiB"'
            cell.source = cell.source.replace("seconds=6", small)
        notebook.cells = [cell for cell in notebook.cells if not cell.metadata.get("tags")]
        nbclient.execute(notebook, timeout=100)
        nbformat.write(notebook, "tour.ipynb")

    host = machine(benchable_gpu())
    host.run(execute, str(ROOT / "examples/tour.ipynb"))
    outputs = [
        o
        for cell in json.loads((host.folder / "tour.ipynb").read_text())["cells"]
        for o in cell.get("outputs", ())
    ]
    pages = [
        "".join(o["data"].get("text/html", ""))
        for o in outputs
        if o["output_type"] == "execute_result"
    ]
    assert sum("<table" in page for page in pages) == 13
    assert sum("<svg" in page for page in pages) == 3
    assert "%|" in "".join(text for o in outputs for text in o.get("text", ()))  # a progress bar
    assert "stderr" not in {o.get("name") for o in outputs}


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(machine, code):
    host = machine(gpu(), gpu())
    (host.folder / "test_example.py").write_text(f"import os, gpuprobe\n{code}")
    done = host.python(*(["-m", "pytest"] if "def test_" in code else []), "test_example.py")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_mfu_recipe_prints_what_it_says(machine):
    [recipe] = [block.values[0] for block in blocks("python") if "MFU" in block.values[0]]
    printed = machine(gpu()).python("-c", f"import gpuprobe\n{recipe}").stdout.strip()
    assert (printed, f"# {printed} " in recipe) == ("MFU 42.4%", True)


@pytest.mark.parametrize(
    "session",
    [b for b in blocks("console") if b.id.startswith(("README", "command-line", "kernels"))],
)
def test_shown_output_is_real(machine, session):
    """The fake replays the H100 that the output came from, but for what identifies the card."""
    host = machine(gpu(context_bytes=H100_MEMORY - 84465090560), env={"COLUMNS": "110"})
    for command, shown in re.findall(r"^\$ gpuprobe(.*)\n((?:[^$].*\n|\n)*)", session, re.M):
        lines = host.cli(*shlex.split(command)).stdout.splitlines()
        assert shown.strip()
        for line in shown.splitlines():
            assert line in lines or line.split()[0] in ("PCI", "UUID", "Driver"), "\n".join(lines)


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= {link for _, link in links}
