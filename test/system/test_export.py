"""The view `stacks` and `phasor export`, from a file and from a daemon, read by the real pprof."""

import collections
import csv
import gzip
import io
import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess

import pytest
from harness import ALICE, BOB, PHASOR, as_user, compile_program, eventually, keyed, query_file


@pytest.fixture(scope="module")
def two_ways(programs):
    return compile_program("two_ways", programs)


@pytest.fixture(scope="module")
def db(two_ways, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "run.db"
    subprocess.run([PHASOR, "run", "-o", path, "--", two_ways], check=True, capture_output=True)
    return path


def export(*arguments, phasor=PHASOR, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([phasor, "export", *arguments], timeout=60, **options)


def exported(*arguments, **options):
    done = export(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pprof(path, *options):
    command = ["go", "tool", "pprof", "-symbolize=none", *options, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def samples_by_stack(rows):
    counts = collections.Counter()
    for row in rows:
        if row["samples"]:
            counts[("[incomplete]",) * (not row["complete"]) + tuple(row["stack"])] += row["samples"]
    return counts


def read_folded(text):
    pairs = [line.rsplit(" ", 1) for line in text.decode().splitlines()]
    return {tuple(stack.split(";")): int(count) for stack, count in pairs}


def read_traces(path, *options):
    counts = collections.Counter()
    text = pprof(path, "-traces", "-sample_index=samples", *options)
    for trace in re.split(r"-+\+-+\n", text)[1:-1]:
        lines = [line for line in trace.splitlines() if not re.match(r" *\w+:  ", line)]
        names = [line[13:].removesuffix(" (inline)") for line in lines]
        counts[tuple(reversed(names))] += int(lines[0][:10])
    return +counts


def test_pprof_shows_the_same_stacks_and_times(db, tmp_path):
    path = tmp_path / "profile.pb.gz"
    exported("--db", db, "--format", "pprof", "-o", path)
    assert read_traces(path) == samples_by_stack(query_file(db, "stacks")["rows"])

    top = pprof(path, "-top", "-unit=ns", "-nodefraction=0", "-nodecount=0")
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.+?)(?: \(.*inline\))?$", top, re.M)
    theirs = {name: (int(own), int(inclusive)) for own, inclusive, name in rows}
    ours = keyed(query_file(db, "stacks", "by=function")["rows"], "function")
    assert ours["descend"]["inclusive_s"] > 0
    for name, row in ours.items():
        expected = round(row["cpu_s"] * 1e9), round(row["inclusive_s"] * 1e9)
        assert theirs.get(name or "[unsampled]", (0, 0)) == expected


def test_pprof_has_labels_and_the_programs_identity(db, two_ways, tmp_path):
    path = tmp_path / "profile.pb.gz"
    path.write_bytes(exported("by=thread,app", "function=main", "--db", db, "--format=pprof"))
    rows = query_file(db, "stacks", "by=thread", "function=main")["rows"]
    focus = [f"-tagfocus=thread={rows[0]['thread']}", "-tagignore=app=other"]
    assert read_traces(path, *focus) == samples_by_stack(rows) != {}
    assert read_traces(path, "-tagignore=app=two_ways") == {}

    notes = subprocess.check_output(["readelf", "-n", two_ways], text=True)
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    raw = pprof(path, "-raw")
    assert f"{two_ways} {build_id}" in raw
    # An inlined function shares its location with the one that it is in.
    assert re.search(r"M=\d+ spin_cpu_ns \S*spin\.h:\d+ .*\n +leaf \S*two_ways\.c:8 ", raw)
    symbols = subprocess.check_output(["nm", "-S", two_ways], text=True)
    start, size = (int(number, 16) for number in re.search(r"(\w+) (\w+) T main$", symbols, re.M).groups())
    assert start <= int(re.search(r"(0x\w+) M=\d+ main ", raw)[1], 16) < start + size


def test_folded_and_csv_have_the_same_stacks(db):
    rows = query_file(db, "stacks")["rows"]
    assert read_folded(exported("--db", db, "--format", "folded", "-o", "-")) == samples_by_stack(rows)
    text = subprocess.check_output([PHASOR, "query", "stacks", "--db", db, "format=csv"], text=True)
    joined = [row["stack"] for row in csv.DictReader(io.StringIO(text))]
    assert joined == [" > ".join(row["stack"] or []) for row in rows]


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))


def test_file_is_whole_or_as_it_was(db, tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    command = ["--db", db, "--format", "folded", "-o"]
    assert export(*command, path, "job=none").returncode == 1
    assert b"too large" in export(*command, path, preexec_fn=limit_file_size).stderr
    assert (path.read_text(), set(tmp_path.iterdir())) == ("old", {path, link})
    exported(*command, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert path.read_bytes() == exported(*command, "/dev/stdout") != b""
    assert b"is a database" in export(*command, db).stderr
    assert b"cannot write" in export(*command, tmp_path / "missing" / "out").stderr


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "give --format pprof or --format folded"),
        (["--format", "perfetto"], "cannot export as “perfetto”; the formats are pprof and folded"),
        (["--format", "db"], "cannot export as “db”"),
        (["--format", "pprof"], "not for a terminal"),
        (["--format", "folded", "state=busy"], "not one of compute, mpi"),
    ],
)
def test_mistake_is_explained(db, arguments, message):
    ours, terminal = pty.openpty()
    done = export("--db", db, *arguments, stdout=terminal, encoding="utf-8")
    os.close(terminal)
    os.close(ours)
    assert done.returncode == 2 and message in done.stderr


def test_daemon_gives_each_user_only_their_own_stacks(daemon, scratch, two_ways):
    pids = []
    for uid, arguments in (ALICE, ["secret"]), (BOB, []):
        process = daemon.spawn(two_ways, *arguments, uid=uid)
        process.communicate()
        pids.append(process.pid)
    daemon.catch_up()

    def samples_in(view):
        return daemon.query(view, by="", pid=pids)["quality"]["samples"]

    eventually(lambda: samples_in("stacks") == samples_in("usage"))
    assert "secret_way" in keyed(daemon.rows("stacks", ALICE, by="function"), "function")
    for parameters in {}, {"by": "function,line"}, {"function": "secret_way"}, {"format": "folded"}:
        status, body = daemon.get("stacks", BOB, **parameters)
        assert status == 200 and "secret_way" not in body

    phasor = shutil.copy(PHASOR, scratch)
    bob = {"phasor": phasor, "env": daemon.environment, **as_user(BOB)}
    # Bob's own questions are sampled too, so only the program's stacks stay the same.
    expected = samples_by_stack(daemon.rows("stacks", BOB, app="two_ways"))
    assert any("descend" in stack for stack in expected)
    done = export("--format=folded", "function=descend", "limit=1", **bob)
    assert len(read_folded(done.stdout)) == 1 and b"note: cut after row 1" in done.stderr

    token = json.loads(daemon.get("token", BOB)[1])["token"]
    bob["env"] = {"PHASOR_TOKEN": token}
    remote = ["--url", daemon.url, "app=two_ways"]
    assert read_folded(exported("--format=folded", *remote, **bob)) == expected
    (scratch / "bob.pb.gz").write_bytes(exported("--format=pprof", *remote, **bob))
    assert read_traces(scratch / "bob.pb.gz") == expected
    assert b"secret_way" not in gzip.decompress((scratch / "bob.pb.gz").read_bytes())
    assert daemon.get("usage", format="pprof")[0] == 400
