"""`phasor events`, groups and memory bandwidth, with software events standing in for a PMU's."""

import csv
import json
import os
import re
import subprocess

import pytest
from harness import PHASOR, Daemon, eventually, keyed, needs_root, query_file, run_to_success, sampled
from tree import ROOT

SOFTWARE, CLOCK, MINOR_FAULTS, NEVER, NO_SUCH = "1", "event=0x00", "event=0x05", "event=0x09", "event=0xee"
# Without libpfm4's names for the machine's own CPU.
SKYLAKE = {**os.environ, "PHASOR_CPU": "GenuineIntel-6-55", "LIBPFM_FORCE_PMU": "perf"}


@pytest.fixture
def sys_root(scratch):
    """Two memory controllers that each read a line of 64 bytes every nanosecond, and write none."""
    controller = {"cpumask": str(min(os.sched_getaffinity(0)))}
    for name, terms in ("read", CLOCK), ("write", NEVER):
        path = f"events/cas_count_{name}"
        controller.update({path: terms, f"{path}.scale": "6.103515625e-5", f"{path}.unit": "MiB"})
    core = {"events/new-pages": MINOR_FAULTS, "events/refused": NO_SUCH}
    for pmu, files in ("uncore_imc_0", controller), ("uncore_imc_1", controller), ("cpu", core):
        for name, text in {"type": SOFTWARE, "format/event": "config:0-7", **files}.items():
            path = scratch / "sys/bus/event_source/devices" / pmu / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
    return scratch / "sys"


def events(*arguments):
    return run_to_success([PHASOR, "events", *arguments], env=SKYLAKE).stdout


@needs_root
def test_listing_says_what_can_be_opened_and_why_not(sys_root):
    answer = json.loads(events("--sys-root", sys_root, "--format", "json"))
    rows = keyed(answer["rows"], "name")
    assert answer["quality"]["cpu"] == "GenuineIntel-6-55"
    assert len(rows) == len(answer["rows"])
    usable = {"memory": "group", "page-faults": "generic", "cpu/new-pages/": "sysfs"}
    for name, kind in {**usable, "uncore_imc/cas_count_read/": "uncore"}.items():
        assert (rows[name]["kind"], rows[name]["usable"], rows[name]["reason"]) == (kind, True, None)
    assert "gflop_per_cpu_s" in rows["flops"]["description"]
    assert all(row["usable"] != bool(row["reason"]) for row in rows.values())

    (refused,) = csv.DictReader(events("CPU/REF*", "--sys-root", sys_root, "--format", "csv").splitlines())
    assert refused["usable"] == "false" and "does not offer the event" in refused["reason"]
    assert f"note: cpu/refused/: {refused['reason']}" in events("sysfs", "--sys-root", sys_root)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["a", "b"], "give one pattern"),
        (["--format", "pprof"], "table, json or csv"),
        (["--groups", "/"], "cannot read the groups in /: Is a directory"),
    ],
)
def test_listing_refuses_bad_arguments(arguments, message):
    done = subprocess.run([PHASOR, "events", *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


@needs_root
@sampled
def test_file_keeps_the_formulas_of_the_manuals_example(scratch, sys_root, programs):
    manual = (ROOT / "docs/events.md").read_text(encoding="utf-8")
    site, db = scratch / "groups.conf", scratch / "run.db"
    site.write_text(re.search(r"```ini\n(.*?)```", manual, re.DOTALL)[1])
    options = ["--groups", site, "--sys-root", sys_root, "--events", "paging,memory", "-o", db]
    done = run_to_success([PHASOR, "run", *options, "--", programs / "faults", "1", "200", "0"], env=SKYLAKE)
    assert re.search(r"page-faults, .* faults_per_cpu_s, \S+ new_mb\n", done.stderr)
    site.unlink()

    for by in "phase", "function", "line":
        row = query_file(db, "usage", f"by={by}", "sort=-new_mb")["rows"][0]
        assert row["new_mb"] == pytest.approx(row["minor-faults"] * 4096 / 1e6)
    touch = query_file(db, "usage", "by=phase", "sort=-faults_per_cpu_s")["rows"][0]
    assert touch["phase"] == "touch"
    assert touch["faults_per_cpu_s"] == pytest.approx(touch["page-faults"] / touch["cpu_s"], rel=0.01)
    assert query_file(db, "memory")["rows"][0]["gb_per_s"] == pytest.approx(128, rel=0.3)


@needs_root
@sampled
def test_daemon_sums_the_memory_controllers_and_lets_go_of_them(scratch, sys_root):
    daemon = Daemon(scratch, "--sys-root", sys_root, "--events", "memory")
    daemon.environment["PHASOR_CPU"] = SKYLAKE["PHASOR_CPU"]
    with daemon:
        daemon.catch_up()
        (row,) = eventually(lambda: daemon.rows("memory"))

        def perf_events():
            folders = [f"/proc/{pid}/fd/" for pid in daemon.children()]
            return subprocess.run(["ls", "-l", *folders], capture_output=True).stdout.count(b"perf_event")

        held = perf_events()
        run_to_success([PHASOR, "pause"], env=daemon.environment)
        eventually(lambda: perf_events() == held - 4)
        run_to_success([PHASOR, "resume"], env=daemon.environment)
        eventually(lambda: perf_events() == held)
    assert row["read_gb_per_s"] == pytest.approx(128, rel=0.3)
    assert (row["bytes"], row["write_bytes"]) == (row["read_bytes"], 0)
