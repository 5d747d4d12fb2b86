"""Names and lines of programs that phasord cannot simply open by their path."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ALICE, BOB, PHASOR, Daemon, compile_program, eventually, needs_root, query_file, run_to_success
from tree import ROOT

pytestmark = needs_root

SOURCE = ROOT / "test" / "programs" / "inlined.c"
HOT_LINE = next(
    number for number, text in enumerate(SOURCE.read_text().split("\n"), 1) if "hot line" in text
)
C_LIBRARY_HAS_LINES = not subprocess.run("dpkg -s libc6-dbg", shell=True, capture_output=True).returncode
MEMORIES = {"[anonymous]": "anonymous", "memfd:code": "shared"}
needs_namespaces = pytest.mark.skipif(
    subprocess.run("unshare -mpf mount -t tmpfs none /tmp", shell=True, capture_output=True).returncode,
    reason="needs mount and pid namespaces",
)


@pytest.fixture(scope="module")
def daemon():
    """One for all of these tests, each of which asks only about its own processes."""
    with tempfile.TemporaryDirectory(prefix="phasor-test-") as folder:
        os.chmod(folder, 0o755)
        # A page fault's sample would have a program opened before the test means it to be.
        with Daemon(Path(folder), "--events", "none") as running:
            yield running


def start(daemon, *command, **options):
    process = daemon.spawn(*command, stdin=subprocess.PIPE, **options)
    assert process.stdout.readline()
    return process


def contained(uid, setup, command, *flags):
    """A command that runs as that user in a mount namespace, which root sets up."""
    become = f"setpriv --reuid {uid} --regid {uid} --clear-groups"
    return ["unshare", "--mount", *flags, "sh", "-ec", f"{setup}; exec {become} {command}"]


def assert_spins_in(daemon, process, name):
    process.communicate("\n", timeout=60)
    assert process.returncode == 0

    def rows():
        found = daemon.rows("stacks", by="stack,line", pid=process.pid)
        named = [row for row in found if row["stack"]]
        return sum(row["samples"] for row in named) >= 15 and named

    top = max(eventually(rows), key=lambda row: row["samples"])
    assert top["stack"][-3:] == ["main", "work", name]
    assert top["line"].endswith(f"inlined.c:{HOT_LINE}")


def split_off(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug_file], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program], check=True)
    debug_file.chmod(0o644)


def test_program_that_is_rebuilt_while_it_runs_keeps_its_own_lines(daemon, scratch):
    program = compile_program("inlined", scratch)
    first = start(daemon, program)
    program.unlink()
    second = start(daemon, compile_program("inlined", scratch, "-DNAME=second"))
    program.unlink()
    assert_spins_in(daemon, first, "first")
    assert_spins_in(daemon, second, "second")


def test_private_folder_is_read_as_its_owner_though_a_child_ran_first(daemon, scratch):
    program = compile_program("inlined", scratch)
    split_off(program, scratch / ".debug" / "inlined.debug")
    subprocess.run(["chown", "-R", str(ALICE), scratch], check=True)
    scratch.chmod(0o700)
    # So that the daemon comes to the child's samples only after its end.
    with daemon.frozen():
        process = start(daemon, program, "fork", uid=ALICE)
    assert_spins_in(daemon, process, "first")


@needs_namespaces
def test_container_has_its_own_program_and_debug_files(daemon, scratch):
    for place, name in (("inside", "contained"), ("outside", "wrong")):
        (scratch / place).mkdir()
        compile_program("inlined", scratch / place, f"-DNAME={name}")
    split_off(scratch / "inside/inlined", scratch / f"debug{scratch}/outside/inlined.debug")
    setup = f"mount --bind {scratch}/inside {scratch}/outside; mount --bind {scratch}/debug /usr/lib/debug"
    if not os.path.isdir("/usr/lib/debug"):
        pytest.skip("needs /usr/lib/debug to mount on")
    process = start(daemon, *contained(ALICE, setup, f"{scratch}/outside/inlined"))
    assert_spins_in(daemon, process, "contained")


@needs_namespaces
def test_generated_code_has_the_names_of_its_own_perf_map(daemon, scratch):
    compile_program("generated", scratch)
    # Each is process 1, with a /tmp/perf-1.map of its own.
    setup = "mount -t tmpfs none /tmp"
    processes = {
        uid: daemon.spawn(
            *contained(uid, setup, f"./generated {uid}", "--pid", "--fork"),
            cwd=scratch, stdin=subprocess.PIPE,
        )  # fmt: skip
        for uid in (ALICE, BOB)
    }

    def names(uid):
        rows = daemon.rows("usage", uid, by="module,function", app="generated")
        return {(row["module"], row["function"]) for row in rows if row["module"] in MEMORIES}

    try:
        for uid in processes:
            wanted = {
                (module, f"{uid} {whose}{name}")
                for module, name in MEMORIES.items()
                for whose in ("", "child's ")
            }
            eventually(lambda: names(uid) >= wanted)
            assert {name for name in names(uid) if name[1]} == wanted
    finally:
        for process in processes.values():
            process.communicate(timeout=30)


@pytest.mark.skipif(not C_LIBRARY_HAS_LINES, reason="libc6-dbg is not installed")
def test_c_library_gets_lines_under_run_once_it_is_busy(scratch):
    copying = "import time\nblock = bytes(1 << 16)\nwhile time.process_time() < 1.6: bytearray(block)"
    run_to_success([PHASOR, "run", "-o", scratch / "run.db", "/usr/bin/python3", "-c", copying])
    rows = query_file(scratch / "run.db", "usage", "by=line", "module=libc.so.6")["rows"]
    assert sum(row["samples"] for row in rows if row["line"]) > 50
