"""Arm64: stacks, and hardware counters through the kernel's real driver for an emulated PMU."""

import json
import re
import shutil

import arm64
import pytest
import shapes

# What arm64_loop.c executes.
INSTRUCTIONS = {"short": 400e6, "long": 1200e6}
TOTAL = sum(INSTRUCTIONS.values())

VIEWS = {
    "total": "usage by=app",
    "pairs": "usage by=phase,function",
    "phases": "phases by=phase",
}
SOURCES = {"run": "--db root.phasor", "user_run": "--db user.phasor", "daemon": ""}

STEPS = {
    "run": "phasor run -o root.phasor -- arm64_loop",
    "shapes": """
        phasor run --rate 1999 -o shapes.phasor -- shapes 20 /bin/first_plugin.so /bin/second_plugin.so
        phasor query stacks --db shapes.phasor --format json
    """,
    "doctor": "phasor doctor --events r08,INST_RETIRED:u",
    "events": "phasor events --format json",
    "refused": """
        sysctl -q kernel.perf_event_paranoid=3
        su user -c 'phasor run -o refused.phasor -- arm64_loop'
    """,
    "refused_doctor": "su user -c 'phasor doctor'",
    "user_run": """
        sysctl -q kernel.perf_event_paranoid=2
        su user -c 'phasor run -o user.phasor -- arm64_loop'
        sysctl -q kernel.perf_event_paranoid=3
    """,
    # The guest's clock counts instructions, so its sleeps do not depend on the host's load.
    "daemon": """
        phasord --db /tmp/store/phasor.db --listen none >daemon.log 2>&1 &
        sleep 3
        arm64_loop
        sleep 12
        cat daemon.log
        phasor doctor
    """,
    **{
        f"{source}_{view}": f"phasor query {query} app=arm64_loop {where} --format json"
        for source, where in SOURCES.items()
        for view, query in VIEWS.items()
    },
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    missing = [tool for tool in arm64.TOOLS if not shutil.which(tool)]
    if missing:
        pytest.skip(f"the arm64 guest needs {', '.join(missing)}")
    return arm64.run_steps(tmp_path_factory.mktemp("arm64"), STEPS)


def rows_of(guest, source, view):
    for step in (guest[source], guest[f"{source}_{view}"]):
        assert step.returncode == 0, step.stdout + step.stderr
    return json.loads(step.stdout)["rows"]


@pytest.mark.parametrize("source", SOURCES)
def test_default_events_count_the_loop(guest, source):
    (row,) = rows_of(guest, source, "total")
    assert row["instructions"] == pytest.approx(TOTAL, rel=0.05)
    assert row["cycles"] == pytest.approx(TOTAL, rel=0.05)
    assert row["cpu_s"] == pytest.approx(TOTAL / 1e9, rel=0.1)


@pytest.mark.parametrize("source", SOURCES)
def test_agent_times_its_phases(guest, source):
    rows = {row["phase"]: row for row in rows_of(guest, source, "phases")}
    for phase, instructions in INSTRUCTIONS.items():
        assert rows[phase]["calls"] == 400
        # An instruction takes 1 ns, and the collector shares the only CPU.
        assert -0.001 < rows[phase]["wall_s"] - instructions / 1e9 < 0.3


@pytest.mark.parametrize("source", SOURCES)
def test_counter_samples_pair_function_and_phase(guest, source):
    rows = rows_of(guest, source, "pairs")
    pairs = {(row["phase"], row["function"]) for row in rows if row["instructions"]}
    in_loop = {pair for pair in pairs if pair[1] in ("run_short", "run_long")}
    assert in_loop == {("short", "run_short"), ("long", "run_long")}
    for column in ("cpu_s", "cycles", "instructions"):
        in_long = sum(row[column] for row in rows if row["phase"] == "long")
        assert in_long / sum(row[column] for row in rows) == pytest.approx(0.75, abs=0.2)


def test_events_of_the_driver_are_listed_and_give_ipc(guest):
    listed = {row["name"]: row["usable"] for row in json.loads(guest["events"].stdout)["rows"]}
    assert listed["ipc"] and not listed["flops"]
    assert any(usable for name, usable in listed.items() if name.endswith("/inst_retired/"))
    # The emulator takes a cycle for each instruction.
    assert rows_of(guest, "run", "total")[0]["ipc"] == pytest.approx(1, rel=0.1)


def test_hard_shapes_are_unwound(guest):
    assert guest["shapes"].returncode == 0, guest["shapes"].stderr
    rows = json.loads(guest["shapes"].stdout)["rows"]
    shapes.assert_right(rows, 15)
    shapes.assert_few_are_cut(rows)


def test_doctor_finds_the_counters_and_the_daemon(guest):
    assert guest["doctor"].returncode == 0
    for subject in ("hardware counters", "event r0008", "event INST_RETIRED:u", "cycle counter"):
        assert re.search(f"^yes +{subject}", guest["doctor"].stdout, re.MULTILINE)
    assert re.search("^yes +daemon", guest["daemon"].stdout, re.MULTILINE)


@pytest.mark.parametrize("step, stream", [("refused", "stderr"), ("refused_doctor", "stdout")])
def test_user_is_told_which_setting_to_change(guest, step, stream):
    said = getattr(guest[step], stream)
    assert "kernel.perf_event_paranoid is 3" in said
    assert "sysctl kernel.perf_event_paranoid=2" in said
