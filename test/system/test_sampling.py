"""What phasord reports of programs that know nothing of it."""

import os
import pty
import shutil
import subprocess

import pytest
from harness import MELT, Daemon, Obedient, keyed, needs_root, sampled, wait_for_cpu_s


def job_of(daemon, pid):
    (job,) = {row["job"] for row in daemon.rows("usage", by="job", pid=pid)} - {None}
    return job


@sampled
def test_lammps_is_one_job_with_its_ranks_functions_and_cpu_time(daemon):
    errors = []
    for _ in range(3):
        mpirun = daemon.spawn(*f"mpirun.openmpi -np 2 lmp -in {MELT} -log none".split())
        charged_s = wait_for_cpu_s(mpirun)
        daemon.catch_up()
        name = job_of(daemon, mpirun.pid)
        (job,) = daemon.rows("jobs", job=name)
        assert (job["app"], job["ranks"], job["user"]) == ("lmp", 2, "root")
        assert job["end"]
        errors.append(abs(job["cpu_s"] / charged_s - 1))
    # A run is under 100 samples, so one in some hundreds is further off by chance.
    assert sorted(errors)[1] <= 0.03
    assert daemon.rows("usage", job=name)[0]["cpu_s"] == job["cpu_s"]
    assert {0, 1} <= set(keyed(daemon.rows("usage", job=name, app="lmp", by="rank"), "rank"))
    for rank in (0, 1):
        rows = daemon.function_rows("function", job=name, rank=rank, module="liblammps.so.0")
        assert rows[0]["function"] == "LAMMPS_NS::PairLJCut::compute"


@needs_root
@sampled
def test_process_from_before_the_start_is_named_and_charged_from_then_on(scratch, programs):
    daemon = Daemon(scratch)
    with Obedient(daemon, programs / "obedient") as program:
        program.do("spin 1000")
        with daemon:
            program.do("spin 1500")
            daemon.catch_up()
            rows = daemon.function_rows("app,module,function", pid=program.pid)
    assert (rows[0]["module"], rows[0]["function"]) == ("obedient", "obedient_spin")
    assert sum(row["cpu_s"] for row in rows) == pytest.approx(1.5, rel=0.1)


@sampled
def test_kernel_functions_are_named(daemon):
    dd = daemon.spawn(*"dd if=/dev/urandom of=/dev/null bs=1M count=300 status=none".split())
    dd.communicate()
    daemon.catch_up()
    top = daemon.function_rows("module,function", pid=dd.pid)[0]
    with open("/proc/kallsyms") as symbols:
        assert top["function"] in {line.split()[2] for line in symbols}
    assert top["module"] == "[kernel]"


@sampled
def test_loop_of_short_processes_adds_up_in_a_few_rows(daemon, scratch):
    shutil.copy("/bin/true", scratch / "blink")
    (scratch / "loop.sh").write_text(f"for i in $(seq 8000); do {scratch}/blink; done")
    loop = daemon.spawn("sh", scratch / "loop.sh")
    charged_s = wait_for_cpu_s(loop)
    daemon.catch_up()
    job = job_of(daemon, loop.pid)
    answer = daemon.query("usage", job=job, by="app")
    apps = keyed(answer["rows"], "app")
    error_s = 4 * answer["quality"]["samples"] ** 0.5 / 99
    assert sum(row["cpu_s"] for row in apps.values()) == pytest.approx(charged_s, abs=error_s)
    assert apps["blink"]["cpu_s"] > charged_s / 4
    assert len(daemon.rows("usage", job=job, by="pid")) < 400
    loader = daemon.function_rows("module,function", job=job, app="blink")
    assert any(row["module"] and row["module"].startswith("ld-") and row["function"] for row in loader)


@sampled
def test_exec_changes_the_name_and_keeps_the_job(daemon, scratch, programs):
    (scratch / "wrapper.sh").write_text(
        f"i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done; exec {programs}/obedient"
    )
    with Obedient(daemon, "sh", scratch / "wrapper.sh") as program:
        program.do("spin 300")
    daemon.catch_up()
    apps = keyed(daemon.rows("usage", job=job_of(daemon, program.pid), by="app"), "app")
    assert apps["obedient"]["cpu_s"] == pytest.approx(0.3, abs=0.05)
    assert apps["sh"]["samples"] > 0


def test_binary_deleted_while_it_runs_keeps_its_names(daemon, scratch, programs):
    shutil.copy(programs / "obedient", scratch / "gone")
    with Obedient(daemon, scratch / "gone") as program:
        program.do("calls 0")
        (scratch / "gone").unlink()
        program.do("spin 500")
    daemon.catch_up()
    assert daemon.function_rows("function", pid=program.pid)[0]["function"] == "obedient_spin"


def test_each_command_typed_at_a_shell_is_a_job_and_a_pipeline_is_one(daemon, scratch):
    for name in ("left", "right", "alone"):
        shutil.copy("/bin/sh", scratch / name)
    busy = "-c 'i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done'"
    leader, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--wait", "--ctty", "bash", "--norc", "--noprofile", "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env={**daemon.environment, "HISTFILE": "", "PATH": f"{scratch}:{os.environ['PATH']}"},
    )
    os.write(leader, f"left {busy} | right {busy}\nalone {busy}\nexit\n".encode())
    assert shell.wait(60) == 0
    os.close(leader)
    os.close(terminal)
    daemon.catch_up()
    apps = keyed(daemon.rows("usage", app=["left", "right", "alone"], by="app,job"), "app")
    assert apps["left"]["job"] == apps["right"]["job"] != apps["alone"]["job"]
    assert None not in (apps["left"]["job"], apps["alone"]["job"])


@needs_root
@sampled
def test_samples_lost_while_the_daemon_stands_still_are_reported(scratch, programs):
    with Daemon(scratch, "--rate", "10000") as daemon:
        with Obedient(daemon, programs / "obedient") as program:
            program.do("spin 100")
            with daemon.frozen():
                program.do("spin 5000")
            program.do("spin 1200")
            daemon.catch_up()
            answer = daemon.query("usage", pid=program.pid)
        assert answer["quality"]["lost_samples"] > 0
        assert any("lost" in note for note in answer["quality"]["notes"])
        assert answer["rows"][0]["cpu_s"] == pytest.approx(6.3, rel=0.03)
        assert daemon.query("status")["lost_samples"] >= answer["quality"]["lost_samples"]


def test_status_shows_sources_reasons_and_cost(daemon):
    status = daemon.query("status")
    sources = keyed(status["sources"], "name")
    assert set(sources) == {"cpu-clock", "kernel", "counters", "energy", "agents"}
    assert sources["cpu-clock"]["active"] and status["rate_hz"] == 99
    for source in sources.values():
        assert source["detail" if source["active"] else "reason"]
    assert 0 < status["cost"]["cpu_s"] < status["uptime_s"] * os.cpu_count()
    assert status["cost"]["max_rss_bytes"] > 1e6
    assert status["store"]["error"] is None
