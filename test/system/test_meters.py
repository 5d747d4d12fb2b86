"""Simulated meters of each kind and with each fault, as the programs read them."""

import re
import subprocess
import threading
import time

import pytest
from harness import ALICE, PHASOR, Daemon, as_user, eventually, keyed, needs_root, query_file, sampled

WATTS = 100


class Tree(threading.Thread):
    """Rewrites each of its files in place, with what a function makes of the joules drawn so far."""

    def __init__(self, root):
        super().__init__()
        self.root, self.files = root, {}
        self.lock, self.stopping = threading.Lock(), threading.Event()
        self.start_s = time.monotonic()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.join()

    def put(self, path, text, mode=0o644):
        with self.lock:
            self.files.pop(path, None)
            file = self.root / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                file.unlink()
                return
            if callable(text):
                self.files[path] = text
                text = text(self.joules())
            file.write_text(f"{text}\n")
            file.chmod(mode)

    def put_zone(self, number, count=lambda joules: int(joules * 1e6), mode=0o644, zone=None):
        folder = f"class/powercap/intel-rapl:{number if zone is None else zone:x}"
        self.put(f"{folder}/name", f"package-{number}")
        self.put(f"{folder}/energy_uj", count, mode)

    def joules(self):
        return 10_000 + WATTS * (time.monotonic() - self.start_s)

    def run(self):
        while not self.stopping.wait(0.01):
            with self.lock:
                for path, text in self.files.items():
                    (self.root / path).write_text(f"{text(self.joules())}\n")


class Run:
    """A `phasor run` that lasts as long as its block."""

    def __init__(self, db, root, **options):
        self.command = [PHASOR, "run", "-o", db, "--sys-root", root, "cat"]
        self.options = options

    def __enter__(self):
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        self.process = subprocess.Popen(self.command, text=True, **pipes, **self.options)
        print(file=self.process.stdin, flush=True)
        self.process.stdout.readline()
        return self

    def __exit__(self, *_):
        self.report = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, self.report


def assert_powers(answer, domains):
    rows = keyed(answer["rows"], "domain")
    assert {name: rows[name]["mean_w"] for name in domains} == pytest.approx(
        dict.fromkeys(domains, WATTS), rel=0.25
    )


@sampled
def test_each_fault_is_a_gap_with_its_reason_and_leaves_the_power_right(scratch):
    faults = {
        "reset": lambda joules: int((joules - 10_000) * 1e6),
        "spike": lambda joules: int((joules + 1e6) * 1e6),
        "stuck": 0,
        "unreadable": "n/a",
        "vanished": None,
    }
    with Tree(scratch / "sys") as tree:
        for number in range(len(faults) + 1):
            tree.put_zone(number)
        tree.put("cray/pm_counters/accel0_energy", lambda joules: f"{int(joules // 10 * 10)} J")
        tree.put("cray/pm_counters/freshness", lambda joules: int(joules // 10))
        with Run(scratch / "run.db", tree.root) as run:
            time.sleep(1)
            faults["stuck"] = int(tree.joules() * 1e6)
            for number, count in enumerate(faults.values()):
                tree.put_zone(number, count)
            tree.put("cray/pm_counters/freshness", 1)
            time.sleep(1)
            tree.put_zone(list(faults).index("vanished"), zone=10)
            time.sleep(1)

    answer = query_file(scratch / "run.db", "energy")
    gaps = {(gap["domain"], gap["reason"]): gap["gap_s"] for gap in answer["quality"]["meter_gaps"]}
    expected = {(f"package-{number}", reason) for number, reason in enumerate(faults)}
    assert set(gaps) >= expected | {("gpu-0", "stale")}
    assert gaps["package-4", "vanished"] < gaps["package-3", "unreadable"] - 0.1, "it came back"
    assert_powers(answer, [f"package-{number}" for number in range(len(faults) + 1)] + ["gpu-0"])
    assert re.search("package-2.* is missing from the energy, because the meter was stuck", run.report)


def put_pmu(tree):
    """The kernel's CPU clock stands in for RAPL's event, with a nanosecond for a count."""
    pmu = "bus/event_source/devices/power"
    tree.put(f"{pmu}/type", 1)
    tree.put(f"{pmu}/cpumask", 0)
    tree.put(f"{pmu}/events/energy-pkg", "event=0x00")
    tree.put(f"{pmu}/events/energy-pkg.scale", WATTS * 1e-9)


@needs_root
@sampled
def test_daemon_reads_roots_meters_of_each_kind_and_lends_them(scratch):
    folder = scratch / "alice"
    folder.mkdir()
    folder.chmod(0o777)
    domains = ["package-0", "package-1", "node/memory", "hwmon/power_meter/power1"]
    with Tree(scratch / "sys") as tree:
        put_pmu(tree)
        tree.put_zone(0, 0, 0o400)
        tree.put("cray/pm_counters/memory_energy", lambda joules: f"{int(joules)} J", 0o400)
        tree.put("class/hwmon/hwmon0/device/name", "power_meter")
        tree.put("class/hwmon/hwmon0/device/power1_average", WATTS * 10**6, 0o400)
        with Daemon(scratch, "--sys-root", tree.root) as daemon:
            tree.put_zone(1, mode=0o400)
            eventually(lambda: sum(row["energy_uj"] > 0 for row in daemon.rows("readings", ALICE)) == 4)
            with Run(folder / "run.db", tree.root, env=daemon.environment, **as_user(ALICE)) as run:
                time.sleep(0.3)
            sources = keyed(daemon.query("status")["sources"], "name")

    assert "perf: package-0;" in sources["energy"]["detail"]
    assert "package-1" in sources["energy"]["detail"]
    assert_powers(query_file(daemon.db, "energy"), domains)
    answer = query_file(folder / "run.db", "energy")
    assert_powers(answer, domains)
    assert answer["quality"]["energy_borrowed_s"] >= answer["quality"]["energy_prorated_s"] > 0
    assert all(row["measured_error_j"] > 0 for row in answer["rows"])
    assert "borrowed from phasord" in run.report
