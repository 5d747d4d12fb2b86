"""What `phasor run` costs beside perf, for the same samples with whole stacks."""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import MPI_ENVIRONMENT, PHASOR, query_file
from workloads import lammps

ROUNDS = 5
START_ROUNDS = 21
RATE = "999"
RECORD = ["perf", "record", "--no-bpf-event", "--no-buildid-cache"]
SAMPLE = ["-e", "cpu-clock", "-F", RATE, "--call-graph", "dwarf"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def own_cost(*command, **environment):
    """The CPU time and the peak memory of a command's process, without its children's."""
    with subprocess.Popen(command, env={**os.environ, **MPI_ENVIRONMENT, **environment}, **QUIET) as process:
        peak_bytes = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with contextlib.suppress(TypeError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_bytes = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(0.01)
        cpu_s = time.clock_gettime(~process.pid << 3 | 2)
    assert process.returncode == 0, command
    return cpu_s, peak_bytes


@contextlib.contextmanager
def output_in(folder):
    path = folder / "output"
    yield path
    path.unlink()


def with_phasor(folder, seconds, **environment):
    with output_in(folder) as db:
        workload = lammps(folder, 10**8, seconds)
        cpu_s, peak_bytes = own_cost(PHASOR, "run", "--rate", RATE, "-o", db, *workload, **environment)
        samples = query_file(db, "stacks", "by=complete")["quality"]["samples"]
        return cpu_s / samples, peak_bytes, db.stat().st_size / samples


def report_cost(data, *options):
    """With its children, since it has addr2line find inlined functions."""
    process = subprocess.Popen(["perf", "report", "--stdio", *options, "-i", data], **QUIET)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss


@contextlib.contextmanager
def recorded(folder, seconds, *options):
    """Yields perf's file, its samples, and what recording cost."""
    with output_in(folder) as data:
        cost = own_cost(*RECORD, *SAMPLE, *options, "-o", data, *lammps(folder, 10**8, seconds))
        counts = subprocess.check_output(["perf", "report", "--stats", "-i", data], text=True)
        yield data, int(re.search(r"SAMPLE events:\s*(\d+)", counts)[1]), cost


def with_perf(folder, seconds):
    """CPU time per sample, the same without inlined functions, and the lesser peak of the two."""
    with recorded(folder, seconds) as (data, samples, (record_s, record_bytes)):
        (full_s, full_bytes), (plain_s, plain_bytes) = report_cost(data), report_cost(data, "--no-inline")
        peak_bytes = max(record_bytes, min(full_bytes, plain_bytes))
        return (record_s + full_s) / samples, (record_s + plain_s) / samples, peak_bytes


def row(what, unit, scale, ours, theirs, least):
    value, baseline = scale * statistics.median(ours), scale * statistics.median(theirs)
    return {
        "what": what,
        "value": value,
        "unit": unit,
        "baseline": baseline,
        "ratio": baseline / value,
        "target": f">= {least}x less",
        "met": baseline / value >= least,
    }


def cost_rows(folder):
    ours, theirs = zip(*((with_phasor(folder, 15), with_perf(folder, 15)) for _ in range(ROUNDS)))
    (our_cpu, our_peak, _), (their_cpu, their_plain_cpu, their_peak) = zip(*ours), zip(*theirs)
    yield row("collector CPU per sample, 15 s of LAMMPS", "us", 1e6, our_cpu, their_cpu, 8)
    yield row("the same, against perf report --no-inline", "us", 1e6, our_cpu, their_plain_cpu, 8)
    first = [with_phasor(folder, 15, TMPDIR=tempfile.mkdtemp(dir=folder))[0] for _ in range(ROUNDS)]
    yield row("the same again, as a boot's first run", "us", 1e6, first, their_plain_cpu, 8)
    yield row("collector's peak memory", "MB", 1e-6, our_peak, their_peak, 3)


def size_rows(folder):
    """One round, since sizes do not depend on the machine's noise."""
    ours = with_phasor(folder, 60)[2]
    with recorded(folder, 60, "-z") as (data, samples, _):
        theirs = data.stat().st_size / samples
    yield row("bytes on disk per sample, 60 s of LAMMPS", "B", 1, [ours], [theirs], 20)


def start_rows(folder):
    def elapsed_s(*command):
        with output_in(folder) as output:
            start = time.perf_counter()
            subprocess.run([*command, "-o", output, "--", "true"], check=True, **QUIET)
            return time.perf_counter() - start

    rounds = [(elapsed_s(PHASOR, "run"), elapsed_s(*RECORD[:3])) for _ in range(START_ROUNDS)]
    yield row("phasor run -- true, start to exit", "ms", 1e3, *zip(*rounds), 2)
