"""Energy from a simulated meter, which the measured program keeps from its own CPU clocks."""

import json
import pathlib
import subprocess
import tempfile

import pytest
from harness import (
    PHASOR,
    Daemon,
    compile_program,
    eventually,
    keyed,
    needs_root,
    query_file,
    run_to_success,
    sampled,
)

IDLE_W = 10
# Both show the same energy. The package wraps at 60 J, and psys, which is not in the total, never.
ZONES = {"package-0": 60_000_000, "psys": 10**12}


@pytest.fixture
def sys_root():
    """In memory, since a disk can hold up the meter's updates."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        pathlib.Path(folder).chmod(0o755)
        yield pathlib.Path(folder)


def metered_command(scratch, sys_root, when):
    command = [compile_program("metered", scratch), when]
    for number, (name, range_uj) in enumerate(ZONES.items()):
        zone = sys_root / "class" / "powercap" / f"intel-rapl:{number}"
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text(f"{range_uj}\n")
        (zone / "energy_uj").write_text("0\n")
        command += [zone / "energy_uj", str(range_uj)]
    return command


def check(db, drawn_j, *filters):
    """With two free CPUs, drawn_j has idle 50, hot 80 and cool 15."""
    # Where other programs fill the CPUs the node is never idle, and only the stated errors hold.
    errors_allowed = 0 if drawn_j["hot"] > 72 else 4
    domains = keyed(query_file(db, "energy")["rows"], "domain")
    assert {name: row["in_total"] for name, row in domains.items()} == {"package-0": True, "psys": False}
    for row in domains.values():
        # A daemon measures for longer than the five seconds.
        idle_j = IDLE_W * row["measured_j"] / row["mean_w"] if filters else drawn_j["idle"]
        assert row["measured_j"] == pytest.approx(idle_j + drawn_j["hot"] + drawn_j["cool"], rel=0.01)
        assert row["measured_j"] == pytest.approx(row["attributed_j"] + row["idle_j"] + row["other_j"])
        # The node's other work draws nothing from this meter, which the model cannot know at once.
        assert row["idle_j"] == pytest.approx(idle_j, abs=5 + (errors_allowed + 3) * row["idle_error_j"])

    for view in ("usage", "phases"):
        answer = query_file(db, view, "by=phase", *filters)
        phases = keyed(answer["rows"], "phase")
        for name in ("hot", "cool"):
            error_j = phases[name]["energy_error_j"]
            assert phases[name]["energy_j"] == pytest.approx(drawn_j[name], abs=5 + errors_allowed * error_j)
            assert error_j > 0
        assert answer["quality"]["energy"]["domains"] == ["package-0"]
    assert phases["hot"]["energy_per_call_j"] == pytest.approx(phases["hot"]["energy_j"] / 2)
    for view, by in (("usage", "app"), ("usage", "function"), ("usage", "line"), ("stacks", "stack")):
        rows = query_file(db, view, f"by={by}")["rows"]
        assert sum(row["energy_j"] or 0 for row in rows) == pytest.approx(domains["package-0"]["attributed_j"])


@sampled
def test_run_charges_a_hot_phase_more_than_a_cool_one(scratch, sys_root):
    db = scratch / "run.db"
    command = metered_command(scratch, sys_root, "at-once")
    done = run_to_success([PHASOR, "run", "-o", db, "--sys-root", sys_root, *command])
    check(db, json.loads(done.stdout))
    assert "J above idle" in done.stderr and "energy covers package-0" in done.stderr
    (job,) = query_file(db, "jobs")["rows"]
    (package,) = query_file(db, "energy", "domain=package-0")["rows"]
    assert job["energy_j"] == pytest.approx(package["attributed_j"])
    assert job["node_energy_j"] == pytest.approx(package["measured_j"], rel=0.05)


@needs_root
@sampled
def test_the_daemon_does_so_from_one_reading_a_second(scratch, sys_root):
    daemon = Daemon(scratch, "--sys-root", sys_root)
    command = metered_command(scratch, sys_root, "when-told")
    with daemon.spawn(*command, stdin=subprocess.PIPE) as program, daemon:
        # Until the work of starting is over, the node is not idle.
        eventually(lambda: any(row["measured_j"] > 1.2 * IDLE_W for row in daemon.rows("energy")))
        print(file=program.stdin, flush=True)
        drawn_j = json.loads(program.stdout.readline())
    check(daemon.db, drawn_j, f"pid={program.pid}")


def test_energy_is_null_with_a_reason_where_there_is_no_meter(scratch):
    db = scratch / "run.db"
    (scratch / "sys").mkdir()
    subprocess.run([PHASOR, "run", "-o", db, "--sys-root", scratch / "sys", "true"], check=True)
    answer = query_file(db, "usage")
    assert answer["rows"][0]["energy_j"] is None
    assert any("no energy meter" in note for note in answer["quality"]["notes"])
