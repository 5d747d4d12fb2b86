"""`phasor query`, on stores that Python builds from the migrations."""

import csv
import http.server
import io
import json
import os
import re
import sqlite3
import subprocess
import threading
import unicodedata

import pytest
from tree import BUILD, ROOT

T0 = 1798761600
HOSTILE = ["x'); DROP TABLE usage; --", '=cmd|"a,b"', "\x1b]0;t\x07\x9b2J\u202e\r\nend", "%s%n$"]


def phasor(*arguments, stdout=subprocess.PIPE, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PHASOR_")}
    return subprocess.run(
        [BUILD / "bin/phasor", *arguments],
        env={**inherited, "PHASOR_RUN_DIR": "/nonexistent", **environment},
        stdout=stdout,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        timeout=60,
    )


def make_store(path, apps=(), version=None):
    """App i has i + 1 seconds of CPU time."""
    migrations = sorted(ROOT.glob("schema/migrations/*.sql"))
    db = sqlite3.connect(path)
    db.executescript("PRAGMA synchronous = OFF;" + "".join(m.read_text() for m in migrations))
    db.execute(f"PRAGMA application_id = {int.from_bytes(b'PHSR', 'big')}")
    db.execute(f"PRAGMA user_version = {version or len(migrations)}")
    db.execute("INSERT INTO node (id, name, store) VALUES (1, 'n1', 's1')")
    db.execute("INSERT INTO observed VALUES (1, ?, 1, 0, 0, 1000000000)", [T0])
    for i, app in enumerate(apps, 1):
        db.execute(
            "INSERT INTO process (id, node, private, app, start_ns)"
            " VALUES (?, 1, 0, CAST(? AS TEXT), 0)",
            [i, app],
        )
        db.execute("INSERT INTO series (id, process, thread, path) VALUES (?, ?, 1, 0)", [i, i])
        db.execute("INSERT INTO usage VALUES (1, ?, ?, 0, 0, 1, ?, 0, 0, 0, 0)", [T0, i, i * 10**9])
    db.commit()
    db.close()
    return path


def output(*arguments):
    done = phasor(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def has_controls(text):
    return any(unicodedata.category(c) in ("Cc", "Cf") for c in text.replace("\n", ""))


def test_formats_give_the_same_rows(tmp_path):
    query = ["query", "--db", make_store(tmp_path / "s", ["a", "bb"]), "usage", "by=app"]
    answer = json.loads(output(*query, "--format", "json"))
    assert [(row["app"], row["cpu_s"]) for row in answer["rows"]] == [("bb", 2), ("a", 1)]
    assert output(*query).splitlines()[:3] == [
        "app  samples  cpu_s  energy_j  energy_with_idle_j  energy_error_j",
        "bb         1  2.000         -                   -               -",
        "a          1  1.000         -                   -               -",
    ]
    as_csv = phasor(*query, "format=csv", "limit=1")
    assert as_csv.stdout == ",".join(answer["columns"]) + "\nbb,1,2.0" + "," * (len(answer["columns"]) - 3) + "\n"
    assert "cut after row 1 of 2" in as_csv.stderr


def test_hostile_names_stay_text(tmp_path):
    store = make_store(tmp_path / "s", [*HOSTILE, b"cut\xe2\x82"])
    query = ["query", "--db", store, "usage", "by=app"]
    for name in HOSTILE:
        rows = json.loads(output(*query, f"app={name}", "format=json"))["rows"]
        assert [row["app"] for row in rows] == [name]
        assert not has_controls(phasor(*query, f"job={name}").stderr)
    for name in ("table", "csv", "json"):
        assert not has_controls(output(*query, "--format", name))
    cells = [row["app"] for row in csv.DictReader(io.StringIO(output(*query, "format=csv")))]
    assert len(cells) == len(HOSTILE) + 1
    assert "'" + HOSTILE[1] in cells


def cut_short(path):
    path.write_bytes(make_store(path, ["a"]).read_bytes()[:9000])


def other_database(path):
    sqlite3.connect(path).execute("CREATE TABLE t (x)").connection.close()


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda path: path.write_text("notes\n" * 100), "not a phasor store"),
        (lambda path: path.write_text(""), "not a phasor store"),
        (other_database, "not a phasor store"),
        (lambda path: make_store(path, version=999), "newer phasor"),
        (cut_short, "malformed"),
    ],
)
def test_bad_file_is_named_and_left_untouched(tmp_path, make, message):
    path = tmp_path / "bad"
    make(path)
    before = path.read_bytes()
    done = phasor("query", "usage", "--db", path)
    assert done.returncode != 0
    assert done.stderr.startswith(f"phasor: {path}: ") and message in done.stderr
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["qeury"], 2, "did you mean “query”?"),
        (["query"], 2, "name a view"),
        (["query", "usgae"], 2, "did you mean “usage”?"),
        (["query", "usage", "--fromat=csv"], 2, "did you mean “--format”?"),
        (["query", "usage", "--format", "cvs"], 2, "did you mean “csv”?"),
        (["query", "usage", "--db"], 2, "--db"),
        (["query", "usage", "--db", "a", "--url", "b"], 2, "not both"),
        (["query", "usage", "--db", "/nonexistent/file"], 1, "No such file"),
        (["query", "usage"], 1, "no daemon answers at /nonexistent/api.sock"),
        (["token"], 1, "no daemon answers"),
        (["token", "root"], 2, "always the caller's"),
    ],
)
def test_mistake_is_explained(arguments, status, message):
    done = phasor(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.startswith("phasor: ") and message in done.stderr


def test_failure_to_write_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        done = phasor("query", "usage", "--db", make_store(tmp_path / "s"), stdout=full)
    assert done.returncode == 1 and "No space" in done.stderr


@pytest.fixture
def other_server():
    """Answers every request with its `body`, and keeps the last one."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen = (self.path, self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_environment_names_the_server_and_no_proxy_comes_between(other_server):
    other_server.body = json.dumps({"columns": ["a", 5], "rows": [{"a": "\x1b"}, 7]}).encode()
    done = phasor(
        *["query", "jobs", "job=a b", "format=csv"],
        PHASOR_URL=other_server.url,
        PHASOR_TOKEN="secret",
        http_proxy=other_server.url,
        no_proxy="",
        NO_PROXY="",
    )
    assert other_server.seen == ("/api/v1/jobs?job=a%20b", "Bearer secret")
    assert done.returncode == 0 and "\\x1b" in done.stdout


@pytest.mark.parametrize("body", [b"<html>", b"{}"])
def test_server_that_is_not_phasor_is_an_error(other_server, body):
    other_server.body = body
    done = phasor("query", "jobs", "--url", other_server.url)
    assert done.returncode == 1 and "not phasor's" in done.stderr
    done = phasor("export", "--format=folded", "--url", other_server.url)
    assert (done.returncode, done.stdout) == (1, "") and "not phasor's" in done.stderr


def names_in_help(*arguments):
    return re.findall(r"^  ([a-z_]+) ", output("query", *arguments, "--help").split("--format")[1], re.M)


def test_docs_name_every_view_dimension_measure_and_loss():
    documented = set(re.findall(r"`([a-z_]+)=?`", (ROOT / "docs/queries.md").read_text()))
    views = names_in_help()
    names = {name for view in views for name in names_in_help(view)}
    losses = re.findall(r'\] = \{ "(\w+)"', (ROOT / "daemon/model/loss.c").read_text())
    assert "usage" in views and {"cpu_s", "within", "sort"} <= names and losses
    assert {*views, *names, *losses} - documented == set()
