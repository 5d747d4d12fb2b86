"""Sites, peers and sizes, from a program that reports calls as the wrappers do."""

import re
import shutil
import subprocess

import pytest
from harness import (
    ALICE,
    BOB,
    PHASOR,
    Daemon,
    compile_program,
    eventually,
    keyed,
    needs_root,
    query_file,
)
from tree import ROOT

SOURCE = (ROOT / "test" / "programs" / "talker.c").read_text().splitlines()
SECOND_BYTES = sum(range(1000, 1100))


def line(name):
    return "talker.c:%d" % next(n for n, text in enumerate(SOURCE, 1) if f"/* {name} */" in text)


def table(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


@pytest.fixture(scope="module")
def talker(programs):
    return compile_program("talker", programs, "-ldl")


def record(db, *command):
    done = subprocess.run(
        [PHASOR, "run", "-o", db, "--", *command], check=True, capture_output=True, text=True
    )
    return done.stderr, lambda *words: query_file(db, *words)["rows"]


def test_a_brief_process_that_execs_has_its_messages_and_sites(talker, scratch):
    report, ask = record(scratch / "run.db", talker, "true")

    assert table(ask("traffic"), "peer", "calls", "bytes") == [
        (2, 101, SECOND_BYTES + 5),
        (1, 101, 102400),
        (None, 1, 8),
    ]
    assert table(ask("traffic", "by=size", "within=halo"), "size", "size_max", "calls") == [
        (0, 0, 1),
        (4, 7, 1),
        (8, 15, 1),
        (512, 1023, 24),
        (1024, 2047, 176),
    ]
    sites = set(table(ask("phases", "by=phase,site"), "phase", "site", "calls"))
    assert sites >= {
        ("halo", None, 1),
        ("MPI_Send", f"exchange ({line('first')})", 100),
        ("MPI_Send", f"exchange ({line('second')})", 100),
        ("MPI_Allreduce", f"reduce ({line('inlined')})", 1),
        ("MPI_Barrier", "[unknown]", 1),
    }
    assert ask("phases", "by=site", "phase=omp_parallel")[0]["site"].startswith("body (talker.c:")
    for site in (line("first"), f"programs/{line('first')}", f"exchange ({line('first')})"):
        assert table(ask("traffic", f"site={site}"), "peer", "calls") == [(1, 100)]

    assert re.search(r"self_s +calls +bytes +phase +site\n", report)
    assert re.search(rf" 1 +0 +lock_hold +mix \({line('inner')}\)\n", report)

    holds = keyed(ask("phases", "by=site", "phase=lock_hold"), "site")
    outer, inner = (holds[f"mix ({line(name)})"]["wall_s"] for name in ("outer", "inner"))
    assert outer >= inner > 0.0009
    assert table(ask("phases", "phase=lock_hold"), "calls", "wall_s") == [(2, outer)]


@pytest.mark.parametrize("strip, name", [("--strip-debug", "exchange"), ("--strip-all", "bare")])
def test_sites_without_lines_stay_apart(talker, scratch, strip, name):
    subprocess.run(["strip", strip, "-o", scratch / "bare", talker], check=True)
    _, ask = record(scratch / "run.db", scratch / "bare")

    rows = ask("traffic", "by=site", "phase=MPI_Send")
    assert [row["calls"] for row in rows] == [100, 100]
    assert all(re.fullmatch(name + r"\+0x[0-9a-f]+", row["site"]) for row in rows)


def test_a_site_stays_in_its_plugin_when_another_takes_its_place(talker, scratch):
    (scratch / "a.c").write_text("int entry(int x) { return x + 1; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "-s", "-o", "a.so", "a.c"], cwd=scratch, check=True)
    shutil.copy(scratch / "a.so", scratch / "b.so")
    _, ask = record(scratch / "run.db", talker, "plugins", scratch / "a.so", scratch / "b.so")

    assert table(ask("traffic", "by=phase", "site=a.so"), "phase") == [("MPI_Put",)]
    assert table(ask("traffic", "by=phase", "site=b.so"), "phase") == [("MPI_Get",)]


def test_totals_that_are_read_in_turns_stay_exact(talker, scratch):
    _, ask = record(scratch / "run.db", "sh", "-c", f"for i in $(seq 9); do {talker} flood 5 & done; wait")

    rows = ask("traffic", "by=pid,peer")
    assert len(rows) == 9 * 125
    assert set(table(rows, "calls", "bytes")) == {(5 * 16, 5 * (2**16 - 1))}


@needs_root
def test_an_older_process_counts_once_across_a_restart_and_only_for_its_user(talker, scratch):
    daemon = Daemon(scratch)
    with daemon.spawn(talker, "wait", uid=ALICE, stdin=subprocess.PIPE) as program:

        def has_sent(calls):
            assert program.stdout.readline() == "done\n"
            words = {"pid": program.pid, "by": "site", "peer": 1, "phase": "MPI_Send"}
            wanted = [(f"exchange ({line('first')})", calls)]
            eventually(lambda: table(daemon.rows("traffic", ALICE, **words), "site", "calls") == wanted)

        with daemon:
            has_sent(100)
        print(file=program.stdin, flush=True)
        with daemon:
            has_sent(200)
            answer = daemon.query("traffic", BOB, pid=program.pid)
    assert answer["rows"] == []
    assert any("phasor run --agent" in note for note in answer["quality"]["notes"])
