"""The store of a busy node: its size, and how fast it answers.

store_fill.c generates a day of four jobs at a time, each of one to eight hours, that fill the CPUs
with pinned ranks. A rank has 8 phases, three states and 200 functions, of which the nth has 1/n of the
first's time. That makes 4,056 pairs of a line and a stack, 10 to 25 frames deep: see
store_program.h. Two of the six programs have no agent, and so only inferred phases.

Writing every second would take an hour, so each generated window stands for the finest one
that a query of the whole day reads: ten minutes (an hour for functions, before the last hour), then
minutes for the last ten, then seconds. Its counts are drawn for that span.

Disk per day is the pages in use once the clock has moved on by another day. The tiers that have
aged out by then are a fixed amount on top, extrapolated from their last window. Queries go through
the CLI, with the file in the page cache, just before an hour closes.
"""

import shlex
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing

from tree import BUILD, ROOT

RANKS, RUNS = 128, 20
DAY_MB, QUERY_MS = 100, 200
QUERIES = [
    "usage",
    "usage by=job,rank",
    "usage by=time step=10m",
    "usage by=function",
    "usage by=rank,function job=10 limit=100",
    "usage by=line limit=100",
    "usage by=state",
    "stacks limit=100",
    "stacks job=10 rank=3 limit=100",
    "stacks by=function limit=100",
    "phases",
    "phases by=time step=10m",
    "energy by=time step=10m",
    "jobs",
]
# Each takes long enough that a few runs must do.
LARGE_QUERIES, LARGE_RUNS = [f"{view} by=rank,function limit=100" for view in ("usage", "stacks")], 3
FLOODS = [
    ("threads", 1, "100,000 short-lived threads"),
    ("names", RANKS, f"{RANKS} ranks with a new phase name every 10 ms"),
]
FUNCTION_TABLES = ["function_usage", "program_usage", "stack_usage", "program_stacks"]
TABLES = ["usage", "phase_total", *FUNCTION_TABLES]


def row(what, value, unit, most=None):
    return {
        "what": what,
        "value": value,
        "unit": unit,
        "baseline": None,
        "ratio": None,
        "target": most and f"<= {most} {unit}",
        "met": most and value <= most,
    }


def filler(folder):
    packages = "pkg-config --cflags --libs glib-2.0 sqlite3".split()
    flags = shlex.split(subprocess.check_output(packages, text=True))
    inputs = [ROOT / "test/bench/store_fill.c", BUILD / "obj/libdaemon.a"]
    program = folder / "store_fill"
    subprocess.check_call(["cc", "-O2", f"-I{ROOT}/daemon", *inputs, *flags, "-lm", "-o", program])
    return lambda *arguments: float(subprocess.check_output([program, *map(str, arguments)]))


def ask(store, sql):
    with closing(sqlite3.connect(store)) as db:
        return db.execute(sql).fetchone()[0]


def used_mb(store):
    pages = ask(store, "PRAGMA page_count") - ask(store, "PRAGMA freelist_count")
    return pages * ask(store, "PRAGMA page_size") / 1e6


def fine_tiers_mb(store):
    def rows_when_full(table):
        has_functions = table in FUNCTION_TABLES
        return ask(
            store,
            f"""SELECT total((closed_until_s - max(kept_from_s, {has_functions} * functions_from_s))
                / step_s * (SELECT count(*) FROM {table} WHERE step_s = tier.step_s
                            AND time_s = closed_until_s - tier.step_s))
                FROM tier WHERE step_s <= {600 if has_functions else 60}""",
        )

    rows_now = sum(ask(store, f"SELECT count(*) FROM {table}") for table in TABLES)
    return used_mb(store) / rows_now * sum(map(rows_when_full, TABLES))


def query_ms(store, words, runs):
    """The 95th percentile."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [BUILD / "bin/phasor", "query", "--db", store, "--format=json", *words.split()]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def day_rows(fill, store, ranks):
    node = f"{ranks} ranks"
    yield row(f"{node}, writing", 100 * fill(store, "day", ranks), "% of a core")
    for queries, runs in (QUERIES, RUNS), (LARGE_QUERIES, LARGE_RUNS):
        for words in queries:
            yield row(f"{node}, a day's {words}", query_ms(store, words, runs), "ms", QUERY_MS)
    yield row(f"{node}, tiers kept for hours (extrapolated)", fine_tiers_mb(store), "MB")
    fill(store, "later", ranks)
    yield row(f"{node}, a day after roll-up", used_mb(store), "MB", DAY_MB)


def rows(folder):
    fill = filler(folder)
    for ranks in RANKS, round(RANKS / 10):
        yield from day_rows(fill, folder / f"{ranks}.db", ranks)
    for load, ranks, what in FLOODS:
        store = folder / f"{load}.db"
        yield row(f"a minute of {what}, writing", 100 * fill(store, load, ranks), "% of a core")
        yield row("the same, its phases", query_ms(store, "phases limit=100", LARGE_RUNS), "ms")
        fill(store, "later", ranks)
        yield row("the same, after roll-up", used_mb(store), "MB")
