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
# Twelve events for the guest's seven counters. Those in user space all count the loop.
IN_USER = ["cycles:u", "instructions:u", "r0008:u", "r0011:u"]
MANY = ",".join(name[:-2] + level for level in ("", ":u", ":k") for name in IN_USER)
BY_PHASE = "phasor query usage by=phase app=arm64_loop --format json"
STATE = "phasor doctor | grep \"daemon's counters\""
STOP = "kill $(cat daemon.pid); sleep 3"
OPEN_EVENTS = "ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c perf_event"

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
    # One turn each, so that a phase's count is right to within one period: 4 million.
    "user_run": """
        sysctl -q kernel.perf_event_paranoid=2
        su user -c 'phasor run --rate 1499 -o user.phasor -- arm64_loop 100'
        sysctl -q kernel.perf_event_paranoid=3
    """,
    # The guest's clock counts instructions, so its sleeps do not depend on the host's load.
    "daemon": """
        phasord --db /tmp/store/phasor.db --listen none >daemon.log 2>&1 &
        echo $! >daemon.pid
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
    # It has slept for long when it opens its counters, so no fork or exec gives it away.
    "greedy": f"arm64_greedy 7 1000; sleep 6; {STATE}",
    "greedy_usage": "phasor query usage app=arm64_greedy --format json",
    "runs": f"""
        for event in page-faults cycles; do
            phasor run -o $event.phasor --events $event -- sleep 3 2>/dev/null &
            sleep 2
            {STATE}
            wait
        done
        sleep 6
    """,
    "services": f"""
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir -p /sys/fs/cgroup/system.slice/any.service
        sysctl -q kernel.perf_event_paranoid=2
        echo $$ >/sys/fs/cgroup/system.slice/any.service/cgroup.procs
        for user in root user; do
            su $user -c "phasor run -o $user-service.phasor -- sleep 7" 2>/dev/null &
            sleep 6
            {STATE}
            wait
        done
        sysctl -q kernel.perf_event_paranoid=3
    """,
    "pause": f"""
        su user -c 'phasor pause' >/dev/null
        {STOP}
        phasord --db /tmp/store/phasor.db --listen none --yield-to none >daemon.log 2>&1 &
        echo $! >daemon.pid
        sleep 3
        {OPEN_EVENTS}
        arm64_greedy 0 1
        phasor resume --all >/dev/null
        sleep 1
        {OPEN_EVENTS}
        arm64_greedy 0 1
        phasor pause -- sh -c '{OPEN_EVENTS}'
        sleep 3
    """,
    "paused_usage": f"phasor query usage app=arm64_greedy --format json; {STOP}",
    "many_run": f"""
        phasor run --rate 4999 --events {MANY} -o many.phasor -- arm64_loop 100
        {BY_PHASE} --db many.phasor
    """,
    "counted_run": f"""
        LD_PRELOAD=/bin/no_overflow.so phasor run -o counted.phasor -- arm64_loop 25
        {BY_PHASE} --db counted.phasor
    """,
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
    # The daemon takes 25 samples of each, and any of them may fall on itself.
    error = 0.25 if source == "daemon" else 0.05
    assert row["instructions"] == pytest.approx(TOTAL, rel=error)
    assert row["cycles"] == pytest.approx(TOTAL, rel=error)
    assert row["cpu_s"] == pytest.approx(TOTAL / 1e9, rel=0.1)


@pytest.mark.parametrize("source", SOURCES)
def test_agent_times_its_phases(guest, source):
    rows = {row["phase"]: row for row in rows_of(guest, source, "phases")}
    for phase, instructions in INSTRUCTIONS.items():
        assert rows[phase]["calls"] == (1 if source == "user_run" else 400)
        # An instruction takes 1 ns, and the collector shares the only CPU.
        assert -0.001 < rows[phase]["wall_s"] - instructions / 1e9 < 0.3


@pytest.mark.parametrize("source", SOURCES)
def test_counter_samples_pair_function_and_phase(guest, source):
    rows = rows_of(guest, source, "pairs")
    pairs = {(row["phase"], row["function"]) for row in rows if row["instructions"]}
    in_loop = {pair for pair in pairs if pair[1] in ("run_short", "run_long")}
    # The daemon's 25 samples of a counter give no shares, and may all miss the short phase.
    assert in_loop | {("short", "run_short")} == {("short", "run_short"), ("long", "run_long")}
    for column in ["cpu_s"] if source == "daemon" else ["cpu_s", "cycles", "instructions"]:
        in_long = sum(row[column] or 0 for row in rows if row["phase"] == "long")
        assert in_long / sum(row[column] or 0 for row in rows) == pytest.approx(0.75, abs=0.2)


def test_events_of_the_driver_are_listed_and_give_ipc(guest):
    listed = {row["name"]: row["usable"] for row in json.loads(guest["events"].stdout)["rows"]}
    assert listed["ipc"] and not listed["flops"]
    assert any(usable for name, usable in listed.items() if name.endswith("/inst_retired/"))
    # The emulator takes a cycle for each instruction.
    assert rows_of(guest, "run", "total")[0]["ipc"] == pytest.approx(1, rel=0.1)


def output(guest, step):
    assert guest[step].returncode == 0, guest[step].stdout + guest[step].stderr
    return guest[step].stdout


def by_phase(guest, step):
    answer = json.loads(output(guest, step))
    return {row["phase"]: row for row in answer["rows"]}, answer["quality"]


def test_instructions_per_phase_are_within_two_percent(guest):
    rows = rows_of(guest, "user_run", "pairs")
    for phase, instructions in INSTRUCTIONS.items():
        counted = sum(row["instructions"] or 0 for row in rows if row["phase"] == phase)
        assert counted == pytest.approx(instructions, rel=0.02)


def test_more_events_than_counters_are_scaled(guest):
    rows, quality = by_phase(guest, "many_run")
    for event in IN_USER:
        assert 0.3 < quality["counters"][event]["coverage"] < 0.8
        assert sum(row[event] or 0 for row in rows.values()) == pytest.approx(TOTAL, rel=0.03)
        for phase, instructions in INSTRUCTIONS.items():
            assert rows[phase][event] == pytest.approx(instructions, rel=0.15)
    for phase in INSTRUCTIONS:
        assert rows[phase]["ipc"] == pytest.approx(1, rel=0.05)


def test_counts_are_shared_out_where_the_pmu_cannot_sample(guest):
    rows, quality = by_phase(guest, "counted_run")
    for phase, instructions in INSTRUCTIONS.items():
        assert rows[phase]["instructions"] == pytest.approx(instructions / 4, rel=0.1)
    assert quality["counters_estimated_s"] > 0


def test_program_that_takes_every_counter_gets_them_and_gives_them_back(guest):
    result, state = output(guest, "greedy").splitlines()
    assert json.loads(result)["counters"] == 7 and json.loads(result)["later"] >= 0.95
    assert state.startswith("yes")
    quality = json.loads(output(guest, "greedy_usage"))["quality"]
    assert quality["counters_yielded_s"] > 0 and quality["samples"] > 50
    assert quality["counters"]["instructions"]["scaled_to"] < 0.95


def test_daemon_yields_to_phasor_run_only_for_hardware_events(guest):
    software, hardware = output(guest, "runs").splitlines()
    assert "counting" in software and "left to a program" in hardware


def test_daemon_yields_to_a_person_inside_a_service_but_not_to_a_monitor(guest):
    monitor, person = output(guest, "services").splitlines()
    assert "beside a system service" in monitor and "left to a program" in person


def test_pause_closes_the_counters_until_resume_and_across_a_restart(guest):
    restarted, free, resumed, starved, paused = map(
        json.loads, output(guest, "pause").splitlines()
    )
    assert resumed == paused + 2 == restarted + 2
    # This daemon yields to nobody, which shows what yielding spares a program.
    assert (free["later"], starved["later"]) == (1, 0)
    assert json.loads(output(guest, "paused_usage"))["quality"]["counters_paused_s"] > 0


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
