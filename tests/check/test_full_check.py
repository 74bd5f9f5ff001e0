"""check(full=True): one verdict on whether each GPU is as good as it should be."""

import json
import pickle
import re
from html.parser import HTMLParser

import pytest

import gpuprobe
from fakes.machine import GIB, MIB, gpu, healthy_gpu, uuid
from fakes.root import only, problems
from gpuprobe._check.catalogue_rules import catalogue_finding

# The fake has 64 MiB, since the test writes to all of it. That alone differs from a real H100.
SMALL_MEMORY = ("check.catalogue", "warn", 0)


def full(host, **keywords):
    """Run a full check whose Game of Life is small, since the fake plays it cell by cell."""

    def run(keywords):
        from functools import partial

        from gpuprobe._check import under_load

        under_load.selftest = partial(under_load.selftest, width=9, height=9, repetitions=1)
        return gpuprobe.check(full=True, **keywords)

    return host.run(run, keywords)


def test_a_healthy_node_passes_every_part(machine):
    report = full(machine(healthy_gpu(), healthy_gpu(), healthy_gpu(), log=None))
    assert (report.ok, {id for id, *_ in problems(report)}) == (True, {"check.catalogue"})
    passed = {item.id for item in report.findings if item.verdict == "pass"}
    parts = "host check.rate selftest.memory selftest.compute selftest.peer selftest.life"
    assert passed >= {*parts.split(), "check.gpus"}
    tested = [item.evidence["bytes"] for item in report.findings if item.id == "selftest.memory"]
    assert tested == [58 * MIB] * 3  # all but a context and a page
    assert [card["uuid"] for card in report.cards] == [uuid(0), uuid(1), uuid(2)]
    assert str(report).splitlines()[-1].startswith("OK: ")
    assert "6 copies from one GPU to another: intact" in str(report)
    assert isinstance(report, gpuprobe.Report)
    assert pickle.loads(pickle.dumps(report)) == report
    assert json.loads(json.dumps(report.to_dict()))["benchmark"]["results"]


@pytest.mark.parametrize(
    ("card", "id", "ok", "words"),
    [
        (healthy_gpu({"bf16": 0.6 * 924e12}), "check.rate", False, "BF16 gave 554"),
        (
            healthy_gpu({"host": 27e9}, pcie_width=8),
            "check.rate",
            True,
            "x8, where x16 is possible",
        ),
        (healthy_gpu(memory_fault="open_line"), "selftest.memory", False, "a data line"),
        (healthy_gpu(**{"grows.remap_failed": 1}), "gpu.remap_failed", False, "could not remap"),
    ],
    ids=["one rate at 60%", "a narrow link", "faulty memory", "a remap that fails under load"],
)
def test_one_bad_gpu_is_named_and_a_good_one_does_not_make_up_for_it(machine, card, id, ok, words):
    report = full(machine(healthy_gpu(), card, log=None))
    found = [f for f in report.findings if f.id == id and f.verdict in ("warn", "fail")]
    assert ({item.device for item in found}, report.ok) == ({1}, ok)
    assert words in found[0].message


def test_a_gpu_in_use_is_left_alone_and_the_answer_is_could_not_tell(machine):
    report = full(machine(healthy_gpu(), healthy_gpu(neighbours=1), log=None))
    assert (report.ok, report._failures()) == (False, [])
    required = {(item.id, item.device) for item in report.findings if item.required}
    assert required == {("check.rate", 1), ("check.selftest", 1)}
    assert {item.device for item in report.benchmark.results} == {0}


def test_a_fault_that_is_known_beforehand_is_reported_once(machine):
    report = full(machine(healthy_gpu(uncorrected=2), log=None))
    assert problems(report) == [("gpu.ecc", "fail", 0), SMALL_MEMORY, ("check.gpus", "fail", None)]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.mark.sweep
def test_the_page_has_the_verdict_first_and_keeps_a_drivers_text_as_text(machine):
    card = healthy_gpu(name="<script>H100</script>", real_time=1)
    report = full(machine(card, log=None), seconds=0.4)
    page = Page(report._as_page())
    marks = r"^(OK|COULD NOT TELL): ", uuid(0), "^Findings$", "^Median$", r"Power \(W\)"
    places = [re.search(mark, page.text, re.MULTILINE).start() for mark in marks]
    assert places == sorted(places)
    assert ("script" in page.tags, "<script>H100</script>" in page.text) == (False, True)
    assert report._repr_html_() in report._as_page()
    assert only(report, "selftest.soak").verdict == "pass"


def test_a_broken_machine_still_gets_its_page(machine):
    host = machine(gpu(), fail={"cuInit": 999})
    assert host.cli("check", "--full", "--report", "r.html", "--junit", "j.xml").returncode == 4
    assert "FAILED: " in Page((host.folder / "r.html").read_text()).text
    assert "<failure" in (host.folder / "j.xml").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--report", "r.html"], "--report needs --full"),
        (["--full", "--report", "missing/r.html"], "missing"),
        (["--full", "--report", "-", "--junit", "-"], "different files"),
        (["--full", "--seconds", "0"], "seconds must be more than 0"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(machine, flags, words):
    host = machine(gpu())
    done = host.cli("check", *flags)
    assert (done.returncode, words in done.stderr, host.calls()) == (2, True, [])


def test_the_recorded_cards_match_the_catalogue(machine):
    cards = machine(gpu("h100"), gpu("h200")).call("devices")
    assert [(f.verdict, f.unchecked) for f in map(catalogue_finding, cards, (0, 1))] == [
        ("pass", None)
    ] * 2


def test_every_card_of_the_catalogue_passes_as_itself():
    cards = gpuprobe._core.catalogue()
    assert len(cards) > 100
    assert {catalogue_finding(card, 0).verdict for card in cards} == {"pass"}


@pytest.mark.parametrize(
    ("name", "changes", "verdict", "words"),
    [
        ("H100", {"multiprocessor_count": 114}, "fail", "SMs 114, not 132"),
        ("H100", {"major": 8, "arch": "sm_80"}, "fail", "architecture sm_80, not sm_90"),
        ("H100", {"total_memory": 40 * GIB}, "warn", "memory 40 GiB, not 79.18 GiB"),
        ("H100", {"multiprocessor_count": 66, "attributes": {"MpsEnabled": 1}}, "warn", "SMs 66"),
        ("RTX 4090", {"multiprocessor_count": 114}, "warn", "SMs 114, not 128"),
        ("H100", {"name": "Some GPU"}, "skip", "has no Some GPU"),
    ],
)
def test_a_card_that_has_less_than_its_name_promises(name, changes, verdict, words):
    found = catalogue_finding(gpuprobe.device_properties(name)._replace(**changes), 0)
    assert (found.verdict, words in found.message) == (verdict, True)
