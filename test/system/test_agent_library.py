"""The installed agent library in programs of their own, with a socket in place of a collector."""

import os
import pwd
import re
import resource
import socket
import subprocess
import time
import uuid
from collections import Counter

import pytest
from tree import BUILD, ROOT

PROGRAMS = ROOT / "test" / "programs"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "-pthread"]
NESTED = {"outer": 1, "outer/inner": 3, "outer/sleep": 1}
NO_THREAD = "loss phases_without_thread"
PUBLIC = {"phasor_disabled_"} | {
    name
    for header in ("phasor.h", "phasor_runtime.h")
    for name in re.findall(r"(?m)^PHASOR_API_ .*?(\w+)\(", (ROOT / "agent" / header).read_text())
}
MB = 1 << 20


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make(*arguments):
    env = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    output("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, env=env)


class Installation:
    def __init__(self, prefix):
        make("install-agent", f"PREFIX={prefix}")
        self.prefix = prefix
        self.lib = prefix / "lib"
        env = {**os.environ, "PKG_CONFIG_PATH": str(self.lib / "pkgconfig")}
        self.shared = output("pkg-config", "--cflags", "--libs", "phasor", env=env).split()
        self.static = [f"-I{prefix / 'include'}", self.lib / "libphasor.a"]

    def build(self, source, *flags):
        program = self.prefix / uuid.uuid4().hex
        compiler = "c++" if source.endswith(".cc") else "cc"
        output(compiler, *STRICT, PROGRAMS / source, *flags, "-o", program)
        return program


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def cases(installed):
    return installed.build("agent_cases.c", *installed.shared)


@pytest.fixture(scope="module")
def dump(installed):
    make(os.path.relpath(BUILD / "obj" / "libdaemon.a", ROOT))
    glib = output("pkg-config", "--cflags", "--libs", "glib-2.0").split()
    archive = BUILD / "obj" / "libdaemon.a"
    return installed.build("agent_dump.c", f"-I{ROOT / 'daemon'}", archive, *glib, "-lm")


class Listener:
    """Takes the memories that agents send, and reads them after their programs have ended."""

    def __init__(self, address, dump, backlog=16):
        self.dump = dump
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self.socket.bind(address)
        self.socket.listen(backlog)

    def totals(self):
        """For each memory, a list of (path, calls, wall_ns)."""
        while True:
            try:
                connection, _ = self.socket.accept()
            except BlockingIOError:
                return
            with connection:
                for fd in socket.recv_fds(connection, 1, 1)[1]:
                    lines = [line.split("\t") for line in output(self.dump, stdin=fd).splitlines()]
                    os.close(fd)
                    yield [(path, int(calls), int(wall_ns)) for path, calls, wall_ns in lines]

    def calls(self):
        """For each memory, the calls of each path."""
        return [
            sum((Counter({path: calls}) for path, calls, _ in totals), Counter())
            for totals in self.totals()
        ]


@pytest.fixture(autouse=True)
def run_dir(scratch, monkeypatch):
    for name in ("PHASOR_DISABLE", "PHASOR_RUN_SOCKET", "PHASOR_CLOCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PHASOR_RUN_DIR", str(scratch))
    return scratch


@pytest.fixture
def collector(run_dir, dump):
    listener = Listener(str(run_dir / "agent.sock"), dump)
    with listener.socket:
        yield listener


@pytest.fixture
def run_socket(monkeypatch):
    name = f"phasor-test-{uuid.uuid4().hex}"
    monkeypatch.setenv("PHASOR_RUN_SOCKET", name)
    return "\0" + name


def run(*command, limit=None):
    """Fails unless the program ends well and with nothing on its standard error."""
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
    )
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def agent_mappings(smaps):
    mappings = re.split(r"\n(?=[0-9a-f]+-[0-9a-f]+ )", smaps)
    return [mapping for mapping in mappings if "memfd:phasor-agent" in mapping]


def total_bytes(mappings, field):
    return sum(1024 * int(re.search(rf"\n{field}: +(\d+) kB", m)[1]) for m in mappings)


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_program_built_with_pkg_config_is_timed(cases, collector, monkeypatch, clock):
    monkeypatch.setenv("PHASOR_CLOCK", clock)
    start_ns = time.monotonic_ns()
    assert run(cases, "nested") == ""
    ran_ns = time.monotonic_ns() - start_ns
    (totals,) = collector.totals()
    assert {path: calls for path, calls, _ in totals} == NESTED
    assert 19.9e6 < {path: wall_ns for path, _, wall_ns in totals}["outer/sleep"] < ran_ns


def test_fully_static_program(installed, collector):
    run(installed.build("agent_cases.c", "-static", *installed.static), "nested")
    assert collector.calls() == [NESTED]


@pytest.mark.parametrize("standard", ["c++11", "c++20"])
def test_cxx_scopes_end_with_their_block(installed, collector, standard):
    run(installed.build("agent_scope.cc", f"-std={standard}", "-pedantic", *installed.shared))
    assert collector.calls() == [{"main": 1, "main/throws": 1, "main/catches": 1, "main/12": 1}]


@pytest.mark.parametrize("link, memories", [("shared", [2]), ("static", [1, 1])])
def test_plugin_may_be_unloaded(installed, collector, link, memories):
    flags = ["-std=c99", "-pedantic", "-shared", "-fPIC", *getattr(installed, link)]
    plugin = installed.build("agent_plugin.c", *flags)
    run(installed.build("agent_loader.c", "-ldl"), plugin)
    assert collector.calls() == [{"plugin": calls} for calls in memories]


def test_exec_starts_a_new_memory(cases, collector):
    run(cases, "exec")
    assert collector.calls() == [{"before exec": 1}, NESTED]


def test_only_the_public_names_are_exported(installed):
    for arguments in (["-D", installed.lib / "libphasor.so"], [installed.lib / "libphasor.a"]):
        symbols = output("nm", "--defined-only", "--extern-only", *arguments)
        assert set(re.findall(r"^[0-9a-f]+ \w (\S+)$", symbols, re.M)) == PUBLIC


def test_library_needs_only_libc(installed):
    dynamic = output("readelf", "-d", installed.lib / "libphasor.so")
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic))
    assert {name for name in needed if not name.startswith(("ld-", "libpthread"))} == {"libc.so.6"}


def test_staged_installation_names_the_final_prefix(tmp_path):
    make("install-agent", "PREFIX=/opt/phasor", f"DESTDIR={tmp_path}")
    staged = tmp_path / "opt" / "phasor"
    assert "prefix=/opt/phasor\n" in (staged / "lib/pkgconfig/phasor.pc").read_text()
    assert (staged / "lib/libphasor.so").resolve().parent == staged / "lib"
    assert "phasor_end" in (staged / "share/man/man3/phasor_end.3").read_text()


@pytest.mark.parametrize("value, memories", [("1", []), ("0", [NESTED])])
def test_disabled_agent_makes_no_memory(cases, collector, monkeypatch, value, memories):
    monkeypatch.setenv("PHASOR_DISABLE", value)
    assert bool(agent_mappings(run(cases, "nested", "inspect"))) == bool(memories)
    assert collector.calls() == memories


def test_no_descriptor_stays_open(cases, collector, monkeypatch):
    def descriptors():
        return re.findall(r"^descriptor .*", run(cases, "nested", "inspect"), re.M)

    with_agent = descriptors()
    monkeypatch.setenv("PHASOR_DISABLE", "1")
    assert with_agent == descriptors()


@pytest.mark.parametrize("watched", [True, False])
def test_100000_brief_threads_take_little_memory(cases, collector, monkeypatch, watched):
    if not watched:
        monkeypatch.setenv("PHASOR_RUN_DIR", "/nonexistent")
    mappings = agent_mappings(run(cases, "churn", "inspect"))
    # On a loaded machine some threads are preempted for long enough to keep their areas a while.
    assert 0 < total_bytes(mappings, "Size") < 300 * 2 * MB
    assert total_bytes(mappings, "Rss") < 24 * MB
    assert collector.calls() == ([{"brief": 100000}] if watched else [])


def test_areas_claimed_in_the_last_round_of_destructors_are_reused(cases, collector):
    mappings = agent_mappings(run(cases, "destructors", "inspect"))
    assert total_bytes(mappings, "Size") < 64 * 2 * MB
    assert collector.calls() == [{"destructor": 4000}]


@pytest.mark.parametrize("limit", [(resource.RLIMIT_FSIZE, 9 * MB), (resource.RLIMIT_AS, 32 * MB)])
def test_threads_that_a_limit_keeps_out_are_counted(cases, collector, limit):
    run(cases, "crowd", limit=limit)
    (calls,) = collector.calls()
    assert calls["crowd"] > 0 and calls[NO_THREAD] > 0
    assert sum(calls.values()) == 20


@pytest.mark.parametrize("size_bytes", [0, MB])
def test_program_runs_on_if_no_memory_fits_the_file_size_limit(cases, collector, size_bytes):
    run(cases, "nested", limit=(resource.RLIMIT_FSIZE, size_bytes))
    assert collector.calls() == []


def test_mlockall_pins_only_the_areas_in_use(cases):
    assert 0 < total_bytes(agent_mappings(run(cases, "locked", "inspect")), "Rss") < 3 * MB


def test_memory_is_left_out_of_core_dumps_and_children(cases):
    mappings = agent_mappings(run(cases, "crowd", "inspect"))
    assert total_bytes(mappings, "Size") > 20 * 2 * MB
    for mapping in mappings:
        assert {"dd", "dc"} <= set(re.search(r"VmFlags:(.*)", mapping)[1].split())


def test_collector_that_never_accepts_holds_no_program_up(cases, run_dir, dump):
    listener = Listener(str(run_dir / "agent.sock"), dump, backlog=0)
    with listener.socket:
        for _ in range(3):
            run(cases, "nested")
        assert len(listener.calls()) < 3


def test_overlong_socket_names_are_passed_over(cases, monkeypatch):
    monkeypatch.setenv("PHASOR_RUN_DIR", "/nonexistent" * 100)
    monkeypatch.setenv("PHASOR_RUN_SOCKET", "phasor-test-" * 100)
    assert agent_mappings(run(cases, "nested", "inspect"))


def test_both_collectors_get_the_memory(cases, collector, dump, run_socket):
    second = Listener(run_socket, dump)
    with second.socket:
        run(cases, "nested")
        assert collector.calls() == second.calls() == [NESTED]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to listen as another user")
def test_run_socket_of_another_user_gets_nothing(cases, collector, dump, run_socket):
    os.seteuid(pwd.getpwnam("nobody").pw_uid)
    try:
        stranger = Listener(run_socket, dump)
    finally:
        os.seteuid(0)
    with stranger.socket:
        run(cases, "nested")
        assert stranger.calls() == []
    assert collector.calls() == [NESTED]


def test_documents_state_the_limits_of_the_layout():
    layout = (ROOT / "agent" / "layout.h").read_text()

    def limit(name):
        return int(re.search(rf"LAYOUT_{name} = (\d+)", layout)[1])

    limits = [limit("AREAS"), limit("DEPTH"), limit("AREA_NODES") - 1, limit("PROCESS_NODES")]
    for document in ("docs/agent.md", "docs/man/phasor_begin.3"):
        text = (ROOT / document).read_text()
        assert {f"{value:,}" for value in limits} <= set(text.split())
