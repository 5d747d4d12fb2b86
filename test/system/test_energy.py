"""Energy from a simulated powercap meter."""

import os
import subprocess
import threading
import time

import pytest
from harness import PHASOR, Daemon, Obedient, keyed, needs_root, query_file, sampled

RANGE_UJ = 100_000_000
IDLE_W, BUSY_CPU_W = 10, 20


def node_busy_s():
    with open("/proc/stat") as stat:
        user, nice, system, _, _, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


class Meter(threading.Thread):
    """A package that wraps every 100 J, with a core zone inside it that draws half."""

    def __init__(self, root):
        super().__init__()
        self.root, self.stopping = root, threading.Event()
        self.start_s, self.start_busy_s = time.monotonic(), node_busy_s()
        self.zones = {}
        for zone, name, part in (("intel-rapl:0", "package-0", 1), ("intel-rapl:0:0", "core", 0.5)):
            folder = root / "class" / "powercap" / zone
            folder.mkdir(parents=True)
            (folder / "name").write_text(f"{name}\n")
            (folder / "max_energy_range_uj").write_text(f"{RANGE_UJ}\n")
            self.zones[folder] = part
        self.update()

    def joules(self):
        return IDLE_W * (time.monotonic() - self.start_s) + BUSY_CPU_W * (
            node_busy_s() - self.start_busy_s
        )

    def update(self):
        for folder, part in self.zones.items():
            count = int(0.9 * RANGE_UJ + self.joules() * part * 1e6) % RANGE_UJ
            (folder / "next").write_text(f"{count}\n")
            (folder / "next").rename(folder / "energy_uj")

    def run(self):
        while not self.stopping.wait(0.01):
            self.update()


@pytest.fixture
def meter(scratch):
    simulated = Meter(scratch / "sys")
    simulated.start()
    yield simulated
    simulated.stopping.set()
    simulated.join()


def assert_adds_up(domain):
    parts_j = domain["attributed_j"] + domain["idle_j"] + domain["other_j"]
    assert domain["measured_j"] == pytest.approx(parts_j, abs=0.002)


@needs_root
@sampled
def test_energy_adds_up_across_wraps_and_is_split_by_cpu_time(scratch, programs, meter):
    with Daemon(scratch, "--sys-root", meter.root) as daemon:
        start_j = meter.joules()
        time.sleep(2.5)
        with Obedient(daemon, programs / "obedient") as program:
            program.do("begin long", "spin 3000", "end", "begin short", "spin 1000", "end")
        daemon.catch_up()
        assert keyed(daemon.query("status")["sources"], "name")["energy"]["active"]
        drawn_j = meter.joules() - start_j

    domains = keyed(query_file(daemon.db, "energy")["rows"], "domain")
    package, core = domains["package-0"], domains["package-0/core"]
    assert (package["in_total"], core["in_total"]) == (True, False)
    assert package["measured_j"] == pytest.approx(drawn_j, rel=0.05) and drawn_j > RANGE_UJ / 1e6
    assert core["measured_j"] == pytest.approx(package["measured_j"] / 2, rel=0.01)
    assert_adds_up(package)
    assert_adds_up(core)

    for by in ("app", "function"):
        rows = query_file(daemon.db, "usage", f"by={by}")["rows"]
        assert sum(row["energy_j"] for row in rows) == pytest.approx(package["attributed_j"], rel=0.005)
    answer = query_file(daemon.db, "usage", "by=phase", f"pid={program.pid}")
    phases = keyed(answer["rows"], "phase")
    assert phases["long"]["energy_j"] == pytest.approx(3 * BUSY_CPU_W, rel=0.3)
    assert phases["short"]["energy_j"] == pytest.approx(BUSY_CPU_W, rel=0.4)
    assert phases["long"]["energy_with_idle_j"] > phases["long"]["energy_j"]
    assert any("estimate" in note for note in answer["quality"]["notes"])


@sampled
def test_run_leaves_other_programs_energy_to_other(scratch, programs, meter):
    db = scratch / "run.db"
    other = subprocess.Popen(["sh", "-c", "while :; do :; done"])
    try:
        subprocess.run(
            [PHASOR, "run", "-o", db, "--sys-root", meter.root, programs / "obedient"],
            input=b"spin 1500\n",
            check=True,
        )
    finally:
        other.kill()
        other.wait()
    package = keyed(query_file(db, "energy")["rows"], "domain")["package-0"]
    assert_adds_up(package)
    assert package["other_j"] > 0.3 * package["attributed_j"] > 0
    (job,) = query_file(db, "jobs")["rows"]
    assert job["energy_j"] == pytest.approx(package["attributed_j"], abs=0.01)


def test_energy_is_null_with_a_reason_where_there_is_no_meter(scratch):
    db = scratch / "run.db"
    (scratch / "sys").mkdir()
    subprocess.run([PHASOR, "run", "-o", db, "--sys-root", scratch / "sys", "true"], check=True)
    answer = query_file(db, "usage")
    assert answer["rows"][0]["energy_j"] is None
    assert any("no energy meter" in note for note in answer["quality"]["notes"])
