"""Phases from the agent, through phasord."""

import json
import signal
import time

import pytest
from harness import PHASOR, Daemon, Obedient, keyed, needs_root, query_file, sampled

# Of each round's work in test/programs/phased.c.
SHARES = {"outer": 0.25, "first": 0.25, "second": 0.5}


@pytest.mark.parametrize("phase_ns", [100_000_000, 1_000_000, 5_000])
@sampled
def test_nested_phases_get_their_calls_time_and_samples(daemon, programs, phase_ns):
    program = daemon.spawn(programs / "phased", "2", str(phase_ns), "5")
    truth = json.loads(program.communicate()[0])
    daemon.catch_up()

    phases = keyed(daemon.rows("phases", pid=program.pid), "phase")
    assert set(phases) == {"outer", "first", "second", "nap"}
    for name, row in phases.items():
        assert row["calls"] == truth[name]["calls"]
        assert row["wall_s"] == pytest.approx(truth[name]["wall_s"], rel=0.01)

    answer = daemon.query("usage", pid=program.pid, by="phase")
    usage, samples = keyed(answer["rows"], "phase"), answer["quality"]["samples"]
    assert answer["quality"]["fallback_samples"] == 0
    for name, share in SHARES.items():
        # Four standard deviations, and the clock readings between the phases.
        error = 4 * (share * (1 - share) / samples) ** 0.5 + 0.02
        assert usage[name]["cpu_s"] / truth["cpu_s"] == pytest.approx(share, abs=error)
    assert usage.get("nap", {"cpu_s": 0})["cpu_s"] < 0.05 * truth["nap"]["wall_s"] + 0.02

    functions = [f"work_{name}" for name in SHARES]
    pairs = daemon.function_rows("phase,function", pid=program.pid, function=functions)
    right = sum(row["samples"] for row in pairs if row["function"] == f"work_{row['phase']}")
    assert right >= 0.98 * sum(row["samples"] for row in pairs) > 0.8 * samples


def assert_faults_are_in_their_phase(rows, kernel_count):
    faults = {row["phase"]: row["page-faults"] for row in rows}
    assert sum(faults.values()) == pytest.approx(kernel_count, rel=0.02)
    assert faults["touch"] >= 0.98 * sum(faults.values())


STEADY_AND_BURSTS = [("1", "1500", "0"), ("8", "60", "450"), ("2", "40", "1200")]


@pytest.mark.parametrize("pattern", STEADY_AND_BURSTS)
@sampled
def test_page_faults_go_to_the_phase_that_touches_pages(daemon, programs, pattern):
    program = daemon.spawn(programs / "faults", *pattern)
    kernel_count = int(program.communicate()[0])
    daemon.catch_up()
    assert_faults_are_in_their_phase(daemon.rows("usage", pid=program.pid, by="phase"), kernel_count)


@sampled
def test_run_and_the_daemon_both_see_a_program_once(daemon, scratch, programs):
    db = scratch / "run.db"
    run = daemon.spawn(PHASOR, "run", "-o", db, "--", programs / "faults", *STEADY_AND_BURSTS[0])
    kernel_count = int(run.communicate()[0])
    daemon.catch_up()
    assert_faults_are_in_their_phase(query_file(db, "usage", "by=phase")["rows"], kernel_count)
    (job,) = query_file(db, "jobs")["rows"]
    assert keyed(query_file(db, "phases")["rows"], "phase")["touch"]["calls"] == 1500
    (row,) = daemon.rows("usage", pid=run.pid, app="phasor", by="job")
    seen = daemon.rows("phases", job=row["job"], phase="touch", by="app")
    assert [(row["app"], row["calls"]) for row in seen] == [("faults", 1500)]
    assert job["app"] == "faults"


def calls_by(daemon, dimension, **filters):
    return {row[dimension]: row["calls"] for row in daemon.rows("phases", by=dimension, **filters)}


@sampled
def test_open_phase_shows_and_ends_with_its_process(daemon, programs):
    with Obedient(daemon, programs / "obedient") as program:
        before = time.monotonic()
        program.do("begin waiting")
        began = time.monotonic()
        daemon.catch_up()
        (row,) = daemon.rows("phases", pid=program.pid)
        assert row["calls"] == 1 and row["wall_s"] > 0
        dying = time.monotonic()
        program.do("die")
    after = time.monotonic()
    daemon.catch_up()
    daemon.catch_up()
    (row,) = daemon.rows("phases", pid=program.pid)
    assert dying - began - 0.01 <= row["wall_s"] <= after - before + 0.01


def test_fork_exec_and_an_end_too_many(daemon, programs):
    with Obedient(daemon, programs / "obedient") as program:
        program.do("calls 5", "fork 7", "end", "begin last", "exec", "calls 11", "spin 100")
    daemon.catch_up()
    assert calls_by(daemon, "path", pid=program.pid) == {"step": 16, "last": 1}
    (job,) = calls_by(daemon, "job", pid=program.pid)
    assert sorted(calls_by(daemon, "pid", job=job, phase="step").values()) == [7, 16]
    assert daemon.query("phases", pid=program.pid)["quality"]["unmatched_ends"] == 1


def test_process_that_lives_a_millisecond_counts(daemon, programs):
    pids = []
    for _ in range(200):
        with Obedient(daemon, programs / "obedient") as program:
            program.do("calls 3")
        pids.append(program.pid)
    daemon.catch_up()
    seen = calls_by(daemon, "pid", app="obedient", phase="step")
    assert [seen.get(pid) for pid in pids] == [3] * len(pids)


def test_100000_short_threads(daemon, programs):
    with Obedient(daemon, programs / "obedient") as program:
        program.do("threads 100000")
    daemon.catch_up()
    assert calls_by(daemon, "phase", pid=program.pid) == {"brief": 100000}


@sampled
def test_agent_in_a_container_is_found_and_its_threads_are_mapped(daemon, programs):
    contained = ["env", "PHASOR_RUN_DIR=/nonexistent", "unshare", "--pid", "--fork"]
    with Obedient(daemon, *contained, programs / "obedient") as program:
        program.do("begin inside", "calls 9", "spin 3000")
    daemon.catch_up()
    with_pid = daemon.rows("usage", app="obedient", phase="inside", by="job,pid,thread")
    (row,) = [row for row in with_pid if row["job"].endswith(f"-{program.pid}")]
    assert row["thread"] == row["pid"] != 1
    assert row["cpu_s"] > 1.5
    assert calls_by(daemon, "thread", pid=row["pid"], phase="step") == {row["pid"]: 9}


@needs_root
@sampled
def test_restart_after_kill_loses_at_most_2_s_and_doubles_nothing(scratch, programs):
    with Daemon(scratch) as daemon, Obedient(daemon, programs / "obedient") as program:
        began = time.monotonic()
        program.do("begin whole", "calls 1000")
        for _ in range(2):
            program.do("spin 2500", "calls 100")
            assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
            program.do("calls 10")
            daemon.start()
        program.do("calls 1", "spin 500", "end")
        wall_s = time.monotonic() - began
        daemon.catch_up()
        daemon.catch_up()

        phases = keyed(daemon.rows("phases", pid=program.pid), "phase")
        assert (phases["step"]["calls"], phases["whole"]["calls"]) == (1221, 1)
        assert phases["whole"]["wall_s"] == pytest.approx(wall_s, abs=0.2)
        (usage,) = daemon.rows("usage", pid=program.pid, phase="whole", by="job")
        assert 5.5 - 2 * 2 <= usage["cpu_s"] <= 5.6
        named = daemon.function_rows("function", pid=program.pid, phase="whole")
        assert sum(row["cpu_s"] for row in named) == pytest.approx(usage["cpu_s"], abs=0.25)
        (job,) = daemon.rows("jobs", job=usage["job"])
        assert job["end"] is None
