"""Every state of a machine against every command and the plugin, with the right answer in each cell.

The columns:
    max_alloc       its kind of answer. A "+" means that it made a context for a mere estimate
    fits            whether memory_breakdown() says that 1 GiB fits
    status, track   whether they say that the GPU is shared
    pick, idle      whether `status --pick 1` picks the GPU, without and with --idle
    trouble         Prometheus's gpuprobe_gpu_in_trouble
    doctor to bench the exit code. The columns named after a flag are `check` with that flag
    snapshot        the health in `snapshot --bench`
    pytest          what becomes of a test with the gpu marker, under --require-gpu=all
    finding         the ids of doctor's warnings and failures, without "gpu."
In any column:
    ?   it could not tell, or it names something about the GPU as unchecked
    *   it allocated GPU memory
    -   it gives no answer for this GPU
    |   either answer is right
"""

import contextlib
import re

import pytest

from fakes.codes import EXCLUSIVE, PROHIBITED, Clock, Nvml, Recovery
from fakes.machine import GIB, H100_MEMORY, HEALTHY_RATES, MASK, MIB, gpu, slice_uuid, uuid
from gpuprobe._cli.dispatch import COMMANDS
from gpuprobe._readings.card_faults import RULES
from whole.machine_answers import real_job

TABLE = """
state                 max_alloc fits  status pick  idle  trouble track doctor check --idle --strict --selftest --min-bw --full selftest bench snapshot pytest finding
empty                 measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
empty, no _v2         measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
listed neighbour      estimate  yes   yes    yes   no    0       yes|? 0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
listed, own context   estimate  yes   yes    yes   no    0       yes|? 0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
real neighbour        estimate  yes   yes    yes   no    0       yes   0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
descendant            estimate  yes   yes    yes   no    0       no    0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
hidden neighbour      estimate  yes   yes    yes   no    0       yes   0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
hidden, no _v2        estimate  yes   yes    yes   no    0       yes   0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
small hidden job      estimate  yes   ?      yes   no    0       ?     0      0     5?     0        5?         5?       5?     0*       0*    ok?      runs   -
no NVML, in use       estimate+ yes   -      no    no    -       -     0?     0?    5?     5?       5?         5?       5?     0?*      0*    ok?      runs?  -
no NVML, empty        measured* yes   -      no    no    -       -     0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
no list, in use       estimate  yes   ?      yes   no    0       ?     0      0     5?     0        5?         5?       5?     0*       0*    ok?      runs   -
no list, empty        measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
desktop               measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
exclusive desktop     measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
MPS client            estimate  yes   yes    yes   no    0       yes|? 0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -
host PIDs, alone      measured* yes   no     yes   yes   0       no|?  0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
host PIDs, shared     estimate  yes   yes    yes   no    0       yes|? 0      0     4      0        5?         5?       5?     0*       0*    ok?      runs   -

state                 max_alloc fits  status pick  idle  trouble track doctor check --idle --strict --selftest --min-bw --full selftest bench snapshot pytest finding
full                  0         no    yes    yes   no    0       yes|? 4      0?    4      5?       5?         5?       5?     5?       1     ok?      fails  full
taken                 0         no    yes    no    no    0       yes|? 4      0?    4      5?       5?         5?       5?     5?       1     ok?      fails  taken
prohibited            0         no    no     no    no    0       no    4      4     4      4        4          4        4      1        1     bad?     fails  prohibited
error 46              error     yes   no     yes   yes   0       no    4      4     4      4        4          4        4      1        1     bad?     fails  error
error 46, exclusive   error     yes   no     yes   yes   0       no    4      4     4      4        4          4        4      1        1     bad?     fails  error
error 2, empty        error     yes   no     yes   yes   0       no    4      4     4      4        4          4        4      1        1     bad?     fails  error
error 46, reset due   error     ?     no     no    no    1       no    4      4     4      4        4          4        4      4        1     bad?     fails  error,needs_reset
lost                  error     error -      no    no    1       -     4?     4?    4?     4?       4?         4?       4?     1?       1     bad?     fails  error,lost

state                 max_alloc fits  status pick  idle  trouble track doctor check --idle --strict --selftest --min-bw --full selftest bench snapshot pytest finding
ECC errors            measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  ecc
remap failed          measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  remap_failed
remap pending         measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   remap_pending
recovery action 1     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 2     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 3     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 4     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 5     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 6     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
recovery action 7     measured* ?     no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  needs_reset
heat                  measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   thermal
idle, power brake     measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   power_brake
hardware slowdown     measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   slowdown
board limit           measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
unknown clock reason  measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
power limit           measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   power_limit
narrow PCIe           measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   pcie
idle GeForce at x8    measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0?*    0*       0*    ok*      runs   -
6 of 18 NVLinks down  measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  nvlink
no NVLink bridge      measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   nvlink
fabric failed         measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  fabric
fabric unhealthy      measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  fabric
fabric starting       measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   fabric
fabric, no link up    measured* yes   no     no    no    1       no    4      4     4      4        4*         4*       4*     4*       0*    bad*     fails  nvlink
alone, no link up     measured* yes   no     yes   yes   0       no    0      0     0      0        0*         0*       0*     0*       0*    ok*      runs   -
MIG on an HGX card    measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -

state                 max_alloc fits  status pick  idle  trouble track doctor check --idle --strict --selftest --min-bw --full selftest bench snapshot pytest finding
unread ECC errors     measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread remapping      measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread fields         measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread NVLinks        measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread fabric         measured* yes   no     warns warns -       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread clock reasons  measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread power limit    measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread default limit  measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread PCIe width     measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
unread widest PCIe    measured* yes   no     yes   yes   0       no    0?     0?    0?     5?       0?*        0?*      0?*    0?*      0*    ok?*     runs?  -
"""
COLUMN_OF_COMMAND = {
    "max-alloc": "max_alloc",
    **{name: name for name in ("status", "track", "doctor", "check", "selftest", "bench", "snapshot")},
}  # fmt: skip
# These read only files, or properties that no state changes.
STATELESS_COMMANDS = {"info", "kernel-config", "inspect", "compare"}


def card(attributes=None, **keys):
    return gpu(attributes=attributes, skips_copies_from=64 * MIB, **HEALTHY_RATES, **keys)


class State:
    """A machine whose first GPU is asked about. `says` has words that commands must print there."""

    def __init__(self, *gpus, says=None, caller=None, has_job=False, subject=None, **keys):
        self.gpus, self.says, self.caller, self.has_job = gpus, says or {}, caller, has_job
        self.subject = subject or uuid(0)
        self.keys = {"env": {MASK: self.subject}, **keys} if len(gpus) > 1 else keys


def faulty(words, *siblings, fix="", **keys):
    says = {"status": words, "doctor": f"{words}.*{fix}", "bench": words}
    return State(card(**keys), *siblings, says=says)


def unread(subject, *calls, **keys):
    says = {"status": f"not checked for its .*{subject}", "doctor": f"Not checked: .*{subject}"}
    return State(card(fail=dict.fromkeys(calls, Nvml.UNKNOWN), **keys), says=says)


def recovery(action, fix):
    return faulty("needs recovery", fix=fix, recovery_action=action)


NO_V2 = {"nvmlDeviceGetMemoryInfo_v2": Nvml.FUNCTION_NOT_FOUND}
NO_LIST = {"nvmlDeviceGetComputeRunningProcesses_v3": Nvml.NO_PERMISSION}
LOST = dict.fromkeys(
    ("nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByUUID"), Nvml.GPU_IS_LOST
)
SHARED = {"max_alloc": "Another process computes", "bench": "another process"}
HIDDEN = {"max_alloc": "another container", "status": "GiB in use by .* another container"}
UNKNOWABLE = {"max_alloc": "cannot tell", "bench": "could not tell"}
HGX = {"nvlinks": 18, "fabric": 3}

STATES = {
    "empty": State(card()),
    "empty, no _v2": State(card(fail=NO_V2)),
    "listed neighbour": State(card(neighbours=1), says={"status": "4000000"}),
    "listed, own context": State(card(neighbours=1), caller="has a context"),
    "real neighbour": State(card(), has_job=True, says={**SHARED, "status": "python"}),
    "descendant": State(card(), caller="has a child", says=SHARED),
    "hidden neighbour": State(card(hidden=20 * GIB), says=HIDDEN),
    "hidden, no _v2": State(card(hidden=60 * GIB, utilization=100, fail=NO_V2), says=HIDDEN),
    "small hidden job": State(card(hidden=200 * MIB, utilization=100), says={"max_alloc": "cannot tell"}),
    "no NVML, in use": State(card(hidden=20 * GIB), nvml=False, says=UNKNOWABLE),
    "no NVML, empty": State(card(), nvml=False),
    "no list, in use": State(
        card(neighbours=1, fail=NO_LIST), says={**UNKNOWABLE, "status": "may have processes"}
    ),
    "no list, empty": State(card(fail=NO_LIST), says={"status": "may have processes"}),
    "desktop": State(card(viewers=1), says={"status": "graphics"}),
    "exclusive desktop": State(card(EXCLUSIVE, viewers=1), says={"status": "exclusive"}),
    "MPS client": State(card(mps=1), caller="has a context"),
    "host PIDs, alone": State(card(), caller="has a context", pids="host"),
    "host PIDs, shared": State(card(), caller="has a context", has_job=True, pids="host"),
    "full": State(card(neighbours=1, used=H100_MEMORY - MIB), says={"doctor": "is full"}),
    "taken": State(card(EXCLUSIVE, neighbours=1), says={"max_alloc": "no further process"}),
    "prohibited": State(card(PROHIBITED), says={"max_alloc": "admits no process"}),
    "error 46": State(card(fail={"context": 46}), says={"max_alloc": "^(?!.*compute mode).*46"}),
    "error 46, exclusive": State(card(EXCLUSIVE, fail={"context": 46}), says={"status": "exclusive"}),
    "error 2, empty": State(card(fail={"context": 2})),
    "error 46, reset due": State(
        card(fail={"context": 46}, recovery_action=Recovery.RESET),
        says={"max_alloc": "--gpu-reset", "doctor": "--gpu-reset"},
    ),
    "lost": State(card(), fail={**LOST, "context": 999}, says={"status": "cannot be reached"}),
    "ECC errors": faulty("2 uncorrected ECC errors", uncorrected=2),
    "remap failed": faulty("could not remap", fix="Replace", remap_failed=1),
    "remap pending": faulty("until its next reset", fix="--gpu-reset", remap_pending=1),
    "recovery action 1": recovery(1, "--gpu-reset"),
    "recovery action 2": recovery(2, "reboot the machine"),
    "recovery action 3": recovery(3, "copy between GPUs, and then ask again"),
    "recovery action 4": recovery(4, "--gpu-reset"),
    "recovery action 5": recovery(5, "IMEX domain"),
    "recovery action 6": recovery(6, "reboot the machine"),
    "recovery action 7": recovery(7, "reboot the machine"),
    "heat": faulty("by heat", clock_events=Clock.HARDWARE | Clock.HARDWARE_THERMAL),
    "idle, power brake": faulty(
        "power brake", clock_events=Clock.IDLE | Clock.HARDWARE | Clock.POWER_BRAKE
    ),
    "hardware slowdown": faulty("hardware protection", clock_events=Clock.HARDWARE),
    "board limit": State(card(clock_events=0x200 | 0x400)),
    "unknown clock reason": unread("slowdowns", clock_events=0x10000),
    "power limit": faulty("limit of 400 W", fix="-pl 700", limit_milliwatts=400_000),
    "narrow PCIe": faulty("link of x8", pcie_width=8),
    "idle GeForce at x8": State(card(name="NVIDIA GeForce RTX 4090", pcie_width=8)),
    "6 of 18 NVLinks down": faulty("12 NVLinks up", card(**HGX), nvlinks_down=6, **HGX),
    "no NVLink bridge": faulty("0 NVLinks up", card(nvlinks=12), nvlinks=12, nvlinks_down=12),
    "fabric failed": faulty("failed to join", fabric_status=Nvml.UNKNOWN, **HGX),
    "fabric unhealthy": faulty("degraded bandwidth", fabric_health=0x1A9, **HGX),
    "fabric starting": faulty("has not joined", nvlinks=18, fabric=2),
    "fabric, no link up": faulty("no NVLink up", card(nvlinks_down=18, **HGX), nvlinks_down=18, **HGX),
    "alone, no link up": State(card(nvlinks_down=18, **HGX)),
    "MIG on an HGX card": State(
        card(mig=1, **HGX),
        card(parent=0, uuid=slice_uuid(1), name="H100 MIG 2g.20gb", memory=20 * GIB),
        card(**HGX),
        subject=slice_uuid(1),
        says={"doctor": "Not checked: .*remapped memory"},
    ),
    "unread ECC errors": unread("ECC errors", "nvmlDeviceGetTotalEccErrors"),
    "unread remapping": unread("remapped memory", "nvmlDeviceGetRemappedRows"),
    "unread fields": unread("recovery action", "nvmlDeviceGetFieldValues"),
    "unread NVLinks": unread("NVLinks", "nvmlDeviceGetFieldValues", "nvmlDeviceGetNvLinkState", **HGX),
    "unread fabric": unread("fabric", "nvmlDeviceGetGpuFabricInfoV", **HGX),
    "unread clock reasons": unread("slowdowns", "nvmlDeviceGetCurrentClocksEventReasons"),
    "unread power limit": unread("power limit", "nvmlDeviceGetEnforcedPowerLimit"),
    "unread default limit": unread("power limit", "nvmlDeviceGetPowerManagementDefaultLimit"),
    "unread PCIe width": unread("PCIe link", "nvmlDeviceGetCurrPcieLinkWidth"),
    "unread widest PCIe": unread("PCIe link", "nvmlDeviceGetMaxPcieLinkWidth"),
}  # fmt: skip


def read_table():
    lines = [re.split(r"  +", line, maxsplit=1) for line in TABLE.splitlines() if line]
    columns = lines[0][1].split()
    rows = {state: dict(zip(columns, cells.split(), strict=True)) for state, cells in lines}
    return columns, {state: row for state, row in rows.items() if state != "state"}


COLUMNS, ROWS = read_table()


def ask_everything(machine, state):
    def run(subject, caller):
        from whole import machine_answers

        return machine_answers.ask_everything(subject, caller)

    host = machine(*state.gpus, **state.keys)
    with real_job(host.env) if state.has_job else contextlib.nullcontext():
        return host.run(run, state.subject, state.caller)


def is_right(name, column, cell):
    return cell in ROWS[name][column].split("|")


QUICK_ROWS = ("empty", "hidden neighbour", "no NVML, in use", "ECC errors", "unread PCIe width")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK_ROWS else pytest.mark.sweep) for n in ROWS]
)
def test_every_command_gives_the_right_answer(machine, name):
    cells, printed, complaints = ask_everything(machine, STATES[name])
    wrong = {
        column: f"{cells[column]}, and not {ROWS[name][column]}"
        for column in COLUMNS
        if not is_right(name, column, cells[column])
    }
    for command, words in STATES[name].says.items():
        if not re.search(words, printed[command] or "", re.S):
            wrong[f"the words of {command}"] = printed[command]
    # Every report names the same faults of the card, and status remarks on no healthy card.
    of_cards = {rule.id.removeprefix("gpu.") for rule in RULES} - {"lost"}
    for column, ids in complaints.items():
        if ids & of_cards != complaints["doctor"] & of_cards:
            wrong[f"the findings of {column}"] = ids
    if not STATES[name].says and "nvidia-smi's GPU" in printed["status"]:
        wrong["the words of status"] = printed["status"]
    assert not wrong, wrong


def test_no_state_or_command_is_left_out():
    assert list(ROWS) == list(STATES)
    assert set(COMMANDS) == set(COLUMN_OF_COMMAND) | STATELESS_COMMANDS
    assert set(COLUMN_OF_COMMAND.values()) <= set(COLUMNS)


def test_every_rule_has_a_state_that_breaks_it_and_a_state_that_withholds_its_reading(machine):
    broken, withheld = set(), set()
    for state in STATES.values():
        status = machine(*state.gpus, **state.keys).call("status")
        for health in status._healths().values():
            broken.update(health.faults)
            withheld.update(health.unread_rules if health.unread != "health" else ())
    assert [rule.id for rule in RULES if rule not in broken] == []
    assert [rule.subject for rule in RULES if rule not in withheld] == ["state"]  # always known
