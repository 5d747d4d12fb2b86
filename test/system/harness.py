"""Starts phasord and `phasor run` as their users would, and asks them questions."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from urllib.parse import urlencode

import pytest
from tree import BUILD, ROOT

PHASOR = BUILD / "bin" / "phasor"
PHASORD = BUILD / "bin" / "phasord"

# Ids without accounts, so that no real user's processes are in their answers.
ALICE, BOB = 61001, 61002

MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
MELT = "/usr/share/lammps/examples/melt/in.melt"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="phasord needs root")


def as_user(uid):
    """Arguments for subprocess that run a command as that user, or as us for None."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}


def eventually(ask, timeout_s=30):
    """Repeats ask() until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (answer := ask()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return answer


# Gives a test of samples three tries. A host that takes a CPU away for a tenth of a second can fill a
# ring or skew a share, while a fault shows every time. What must never happen, such as a crash, is
# reported with pytest.fail(), which ends the test.
sampled = pytest.mark.flaky(reruns=2)


def run_to_success(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    if done.returncode:
        pytest.fail(f"status {done.returncode}: {done.stderr}")
    return done


def compile_program(name, folder, *flags):
    """Builds test/programs/NAME.c with the agent, where every user can run it."""
    program = folder / name
    subprocess.run(
        ["cc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/agent", "-o", program]
        + [ROOT / "test" / "programs" / f"{name}.c", *flags, BUILD / "lib" / "libphasor.a"],
        check=True,
    )
    return program


def query_file(db, view, *parameters):
    done = subprocess.run(
        [PHASOR, "query", view, *parameters, "--db", db, "--format", "json"],
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


class Daemon:
    """A phasord with its own run folder, store and port. It can be started again."""

    def __init__(self, folder, *options):
        self.run_dir = folder / "run"
        self.db = folder / "state" / "phasor.db"
        self.log = folder / "phasord.log"
        self.options = options
        self.environment = {**os.environ, **MPI_ENVIRONMENT, "PHASOR_RUN_DIR": str(self.run_dir)}
        self.process = self.url = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.poll() is None and self.stop() != 0:
            pytest.fail(self.log.read_text())

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [PHASORD, "--config", "/dev/null", "--db", self.db, "--listen", "127.0.0.1:0"]
                + list(self.options),
                env=self.environment,
                stderr=log,
            )

        def listens():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"listening on (\S+)\n", self.log.read_text())

        self.url = "http://" + eventually(listens)[1]
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def children(self):
        pid = self.process.pid
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            return [int(child) for child in children.read().split()]

    def cpu_s(self):
        """Of the opener, its helpers and the worker, by their CPU clocks."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in [self.process.pid, *self.children()])

    @contextlib.contextmanager
    def frozen(self):
        """Stops the opener's children, the worker among them, for the length of a block."""
        pids = self.children()
        for child in pids:
            os.kill(child, signal.SIGSTOP)
        try:
            yield
        finally:
            for child in pids:
                os.kill(child, signal.SIGCONT)

    def get(self, route, uid=None, tcp=False, token=None, **parameters):
        """Gives the status and the body of /api/v1/ROUTE, through curl."""
        command = ["curl", "-s", "--noproxy", "*", "-m", "30", "-w", "\n%{http_code}"]
        if not tcp:
            command += ["--unix-socket", self.run_dir / "api.sock"]
        if token:
            command += ["-H", f"Authorization: Bearer {token}"]
        address = self.url if tcp else "http://localhost"
        command.append(f"{address}/api/v1/{route}?{urlencode(parameters, doseq=True)}")
        output = subprocess.run(command, capture_output=True, text=True, **as_user(uid)).stdout
        body, _, status = output.rpartition("\n")
        return int(status), body

    def query(self, view, uid=None, **parameters):
        status, body = self.get(view, uid, **parameters)
        assert status == 200, body
        return json.loads(body)

    def rows(self, view, uid=None, **parameters):
        return self.query(view, uid, **parameters)["rows"]

    def function_rows(self, by, **filters):
        """Rows by function, which may be ten seconds behind the totals."""
        totals = {name: value for name, value in filters.items() if name not in ("module", "function")}
        samples = self.query("usage", **totals)["quality"]["samples"]
        eventually(lambda: self.query("usage", by="function", **totals)["quality"]["samples"] >= samples)
        return self.rows("usage", by=by, **filters)

    def spawn(self, *command, uid=None, **options):
        """Starts a command whose agent reports to this daemon."""
        options = {"env": self.environment, "stdout": subprocess.PIPE, "text": True, **options}
        return subprocess.Popen(command, **as_user(uid), **options)

    def catch_up(self):
        """Returns once everything up to now is in the store."""
        now = time.time()
        # Seconds in which nothing happens are written late, so this keeps a CPU busy.
        while not self.rows("usage", by="node", pid=os.getpid(), **{"from": int(now) + 1}):
            assert time.time() < now + 30, "the daemon has stopped writing"
            until = time.process_time() + 0.05
            while time.process_time() < until:
                pass
            time.sleep(0.1)


class Obedient:
    """Drives test/programs/obedient.c."""

    def __init__(self, daemon, *command, **options):
        self.process = daemon.spawn(*command, stdin=subprocess.PIPE, **options)
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=30)

    def do(self, *lines):
        for line in lines:
            print(line, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == ("" if line == "die" else "done\n")


def wait_for_cpu_s(process):
    """Reaps a command, and gives the CPU time that the kernel charged it and its children."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def keyed(rows, dimension):
    return {row[dimension]: row for row in rows}
