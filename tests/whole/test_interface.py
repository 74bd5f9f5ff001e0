"""The names that can never be taken back."""

import inspect
import json
import re

import gpuprobe
from doctor_ids import IDS
from fakes.machine import TESTS, small_gpu
from gpuprobe._check.needs import KEYWORDS
from gpuprobe._cli.dispatch import COMMANDS, command_parser


def keys(value, path):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if not isinstance(value, dict) or path.endswith((".attributes", ".evidence", ".refused")):
        return set()
    return {
        key
        for name, item in value.items()
        for key in (f"{path}.{name}", *keys(item, f"{path}.{name}"))
    }


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def interface(host):
    for name in gpuprobe.__all__:
        value = getattr(gpuprobe, name)
        yield f"{name}{signature(value) if inspect.isfunction(value) else ''}"
        own = {*vars(value), *getattr(value, "_fields", ())} if isinstance(value, type) else ()
        for member in (member for member in own if member[0] != "_"):
            method = getattr(value, member, None)
            yield f"{name}.{member}{signature(method) if inspect.isfunction(method) else ''}"
    (host.folder / "k.log").write_text(
        "ptxas info : Compiling entry function 'k' for 'sm_90'\nptxas info : Used 8 registers\n"
    )
    host.cli("snapshot", "-o", "s.json")
    arguments = {
        "info": ["--all"],
        "inspect": ["k.log"],
        "compare": ["s.json", "--expect", "1"],
        "snapshot": ["--bench"],
        "selftest": ["--width=9", "--height=9", "--device=0"],
    }
    for command in COMMANDS:
        yield from (
            f"gpuprobe {command} {flag}" for flag in command_parser(command)._option_string_actions
        )
        if command == "track":  # its stdout is its child's
            document = json.loads(host.cli("track", "--json", "true").stderr)
        else:
            document = host.json(command, *arguments.get(command, ()))
        yield from (f"json {key}" for key in keys(document, command))
    source = "".join(path.read_text() for path in (TESTS.parent / "gpuprobe").rglob("*.py"))
    ids = re.findall(r'"((?:selftest|check|compare|snapshot)\.[a-z_]+)"', source)
    yield from (
        f"finding {id}"
        for id in (*IDS, *ids, *(f"check.{need}" for need in (*KEYWORDS, "selftest")))
    )


def promises(lines):
    """Splits each signature into its parameters, so that a later line can add a keyword."""
    found = set()
    for line in lines:
        name, bracket, parameters = line.partition("(")
        found.add(name)
        if bracket:
            signature = inspect.signature(eval(f"lambda {parameters[:-1]}: None"))
            for position, p in enumerate(signature.parameters.values()):
                place = None if p.kind is p.KEYWORD_ONLY else position
                found.add((name, p.name, p.kind, place, repr(p.default)))
    return found


def test_a_changed_parameter_would_be_noticed():
    released = promises(["f(a, b=1, *, c=2)"])
    assert released < promises(["f(a, b=1, *, d=3, c=2)"])
    for changed in ("f(b, a=1, *, c=2)", "f(a, b=2, *, c=2)", "f(a, *, b=1, c=2)", "f(a, b=1)"):
        assert not released <= promises([changed])


def test_the_public_interface_is_pinned(machine):
    """Lines may be added to the file. Changing or removing one breaks somebody's program."""
    found = set(interface(machine(small_gpu(), small_gpu(neighbours=1))))
    pinned = (TESTS / "data/public-interface.txt").read_text().splitlines()
    assert promises(found) == promises(pinned)
    assert {name for name in dir(gpuprobe) if name[0] != "_"} == set(gpuprobe.__all__)
