"""What the wrappers add to one call, and to hpcc, with phasord collecting."""

import re
import statistics
import subprocess
import time

from agent_rows import HERE, costs_ns, row
from harness import PHASOR, Daemon
from tree import BUILD, ROOT
from workloads import MPIRUN, hpcc

CALL_ROUNDS, HPCC_ROUNDS = 5, 9
MOST_COUNTER_READS = 2
MOST_HPCC_RATIO = 1.2
RUNTIMES = {
    "openmpi": (["mpicc.openmpi"], ["mpirun.openmpi"]),
    "mpich": (["mpicc.mpich"], ["mpirun.mpich"]),
    "shmem": (["oshcc", "-DSHMEM"], ["oshrun", "--mca", "memory", "^patcher"]),
}


def call_rows(folder, environment, name):
    compiler, launcher = RUNTIMES[name]
    program, lib = folder / name, BUILD / "lib"
    subprocess.run(
        [*compiler, "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/agent", HERE / "wrapper_cost.c", "-o", program]
        + [f"-L{lib}", f"-Wl,-rpath,{lib},--no-as-needed", f"-lphasor-{name}"],
        check=True,
    )
    runtime = re.search(r"^fits (\S+)", (lib / f"phasor/{name}.wrappers").read_text(), re.MULTILINE)[1]
    runs = [costs_ns(*launcher, "-np", "1", program, runtime, env=environment) for _ in range(CALL_ROUNDS)]
    counter_ns = statistics.median(run["counter"] for run in runs)
    for call in (call for call in runs[0] if f"bare {call}" in runs[0]):
        added_ns = statistics.median(run[call] - run[f"bare {call}"] for run in runs)
        ratio = added_ns / counter_ns
        what = f"added to {call} ({name}), against two counter reads"
        yield row(what, added_ns, counter_ns, ratio, f"≤ {MOST_COUNTER_READS}×", ratio <= MOST_COUNTER_READS)


def thread_rows(folder, environment):
    program = folder / "thread_cost"
    subprocess.run(
        ["gcc", "-O2", "-fopenmp", "-D_GNU_SOURCE", f"-I{ROOT}/agent", HERE / "thread_cost.c", "-o", program],
        check=True,
    )
    wrapped = [PHASOR, "exec", "--wrappers", "openmp,pthread", "--", program]
    runs = [(costs_ns(program), costs_ns(*wrapped, env=environment)) for _ in range(CALL_ROUNDS)]
    counter_ns = statistics.median(bare["counter"] for bare, _ in runs)
    for construct in list(runs[0][0])[1:]:
        added_ns = statistics.median(under[construct] - bare[construct] for bare, under in runs)
        what = f"added to {construct}, against two counter reads"
        yield row(what, added_ns, counter_ns, added_ns / counter_ns, None, None)


def hpcc_row(folder, daemon, environment):
    bare = hpcc(folder)
    wrapped = [*MPIRUN, PHASOR, "exec", "--", *bare[len(MPIRUN) :]]

    def timed(command):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start

    pairs = [(timed(bare), timed(wrapped)) for _ in range(HPCC_ROUNDS)]
    daemon.catch_up()
    calls = sum(phase["calls"] or 0 for phase in daemon.rows("phases", app="hpcc", limit=1000))
    low, ratio, high = statistics.quantiles([under / alone for alone, under in pairs], n=4)
    return {
        "what": f"hpcc, fully wrapped ({calls // HPCC_ROUNDS:,} calls; quartiles {low:.3f}, {high:.3f})",
        "value": statistics.median(under for _, under in pairs),
        "unit": "s",
        "baseline": statistics.median(alone for alone, _ in pairs),
        "ratio": ratio,
        "target": f"≤ {MOST_HPCC_RATIO}×",
        "met": ratio <= MOST_HPCC_RATIO,
    }


def rows(folder):
    with Daemon(folder) as daemon:
        environment = {**daemon.environment, "UCX_TLS": "sm,self", "OMPI_MCA_osc": "^ucx"}
        for name in RUNTIMES:
            yield from call_rows(folder, environment, name)
        yield from thread_rows(folder, environment)
        yield hpcc_row(folder, daemon, environment)
