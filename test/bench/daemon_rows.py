"""What phasord at its defaults costs: the programs beside it, and an idle node."""

import statistics
import subprocess
import time
from pathlib import Path

from harness import Daemon
from workloads import gromacs, lammps

ROUNDS = 15
IDLE_ROUNDS, IDLE_ROUND_S = 5, 10
# For its look at the processes that are already there.
SETTLE_S = 2


def compiled(name, folder, *flags):
    program = folder / name
    source = Path(__file__).resolve().parent / f"{name}.c"
    subprocess.run(["cc", "-O3", "-D_GNU_SOURCE", "-pthread", *flags, source, "-o", program], check=True)
    return program


def slowdown_rows(folder):
    daemon = Daemon(folder)
    options = {"cwd": folder, "env": daemon.environment, "capture_output": True, "check": True}
    spinner = compiled("stolen", folder)

    def timed(command):
        def measure():
            start = time.perf_counter()
            subprocess.run(command, **options)
            return time.perf_counter() - start

        return measure

    def spinning():
        """As the time that one second of work takes."""
        return 1 / (1 - float(subprocess.run([spinner, "2"], **options).stdout))

    pipe = "taskset -c 0 perf bench sched pipe -l 250000".split()
    loop = ["sh", "-c", "for i in $(seq 2000); do /bin/true; done"]
    workloads = [
        ("a thread spinning on every CPU", spinning, 0.5),
        ("LAMMPS", timed(lammps(folder, 1500)), 0.5),
        ("GROMACS", timed(gromacs(folder, 1000)), 0.5),
        ("an OpenMP stencil", timed([compiled("stencil", folder, "-fopenmp")]), 0.5),
        ("perf bench sched pipe", timed(pipe), 3),
        ("a loop of short processes", timed(loop), 3),
    ]

    # Noise can hide a slowdown, but not the CPU time that the daemon took meanwhile.
    own_shares = [[] for _ in workloads]

    def bare():
        return [measure() for _, measure, _ in workloads]

    def watched():
        with daemon:
            time.sleep(SETTLE_S)
            results = []
            for (_, measure, _), shares in zip(workloads, own_shares):
                start, start_cpu_s = time.monotonic(), daemon.cpu_s()
                results.append(measure())
                shares.append((daemon.cpu_s() - start_cpu_s) / (time.monotonic() - start))
            return results

    rounds = []
    for number in range(ROUNDS):
        results = {run: run() for run in ((bare, watched) if number % 2 else (watched, bare))}
        rounds.append((results[bare], results[watched]))
    for i, (what, _, most_percent) in enumerate(workloads):
        ratios = [under[i] / alone[i] for alone, under in rounds]
        low, ratio, high = statistics.quantiles(ratios, n=4)
        yield {
            "what": f"slowdown of {what} (quartiles {low - 1:+.2%}, {high - 1:+.2%}; "
            f"phasord used {statistics.median(own_shares[i]):.2%} of a core)",
            "value": 100 * (ratio - 1),
            "unit": "%",
            "baseline": statistics.median(alone[i] for alone, _ in rounds),
            "ratio": ratio,
            "target": f"<= {most_percent}%",
            "met": ratio <= 1 + most_percent / 100,
        }


def idle_rows(folder):
    with Daemon(folder) as daemon:
        time.sleep(IDLE_ROUND_S)
        readings = []
        for _ in range(IDLE_ROUNDS + 1):
            # Asking would be load; this is what the kernel charged the daemon's processes.
            readings.append((time.monotonic(), daemon.cpu_s()))
            time.sleep(IDLE_ROUND_S if len(readings) <= IDLE_ROUNDS else 0)
    percent = statistics.median(
        100 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(readings, readings[1:])
    )
    yield {
        "what": "phasord on an idle node",
        "value": percent,
        "unit": "% of a core",
        "baseline": None,
        "ratio": None,
        "target": "<= 0.1%",
        "met": percent <= 0.1,
    }
