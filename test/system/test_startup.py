"""How phasord starts, gives up root, refuses and stops."""

import grp
import os
import pwd
import re
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import PHASORD, needs_root

pytestmark = needs_root

CAP_IPC_LOCK = 14


class Start:
    """One attempt to start the daemon, which may fail, with its files below a folder."""

    def __init__(self, folder, *options, db="store/phasor.db", run="run", port=0, **popen):
        self.db, self.run_dir = folder / db, folder / run
        self.process = subprocess.Popen(
            [popen.pop("program", PHASORD), "--config", "/dev/null", "--db", self.db]
            + ["--listen", f"127.0.0.1:{port}", *options],
            env={**os.environ, "PHASOR_RUN_DIR": str(self.run_dir)},
            stderr=subprocess.PIPE,
            text=True,
            **popen,
        )

    def ready(self):
        line = self.process.stderr.readline()
        assert (address := re.fullmatch(r"phasord: listening on 127.0.0.1:(\d+)\n", line)), line
        self.port = int(address[1])
        assert self.answers()
        return self

    def answers(self):
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as tcp:
            tcp.sendall(b"GET /api/v1/jobs HTTP/1.0\r\n\r\n")
            return b" 401 " in tcp.recv(100)

    def ended(self):
        """The exit status and messages, once every process has let go of standard error."""
        messages = self.process.communicate(timeout=60)[1]
        return self.process.returncode, messages

    def refusal(self):
        status, messages = self.ended()
        assert status == 1
        return messages

    def worker(self):
        """Its pid, and its /proc/PID/status."""
        for path in Path("/proc").glob("[0-9]*/status"):
            try:
                status = dict(re.findall(r"(\w+):\t(.*)", path.read_text(errors="replace")))
            except OSError:
                continue
            if status["PPid"] == str(self.process.pid) and status["Uid"].split()[0] != "0":
                return int(status["Pid"]), status
        pytest.fail("there is no worker")


@pytest.fixture
def start(scratch):
    started = []

    def attempt(*options, **details):
        started.append(Start(scratch, *options, **details))
        return started[-1]

    yield attempt
    for daemon in started:
        if not daemon.process.stderr.closed:
            daemon.process.kill()
            daemon.ended()


def owner_and_mode(path):
    return path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)


def test_worker_keeps_only_the_right_to_lock_memory(start):
    pid, status = start("--user", "nobody").ready().worker()
    nobody = pwd.getpwnam("nobody")
    assert status["Uid"].split() == [str(nobody.pw_uid)] * 4
    assert status["Gid"].split() == [str(nobody.pw_gid)] * 4
    assert "0" not in status["Groups"].split()
    for capabilities in ("CapPrm", "CapEff", "CapBnd"):
        assert int(status[capabilities], 16) == 1 << CAP_IPC_LOCK
    assert (status["NoNewPrivs"], status["Seccomp"], status["Umask"]) == ("1", "2", "0077")
    assert Path(f"/proc/{pid}/environ").stat().st_uid == 0, "it is dumpable"


def test_default_account_is_phasor_or_an_id_of_nobody_else(start):
    uid = int(start().ready().worker()[1]["Uid"].split()[0])
    users = {user.pw_name: user.pw_uid for user in pwd.getpwall()}
    taken = {*users.values(), *(group.gr_gid for group in grp.getgrall())}
    assert uid == users.get("phasor", max(set(range(65534)) - taken))


@pytest.mark.parametrize("user, reason", [("no-such-user", "no user"), ("root", "no privilege")])
def test_unfit_user_is_refused_before_anything_is_made(start, scratch, user, reason):
    message = start("--user", user).refusal()
    assert user in message and reason in message
    assert not list(scratch.iterdir())


def test_ordinary_user_is_pointed_to_phasor_run(start, scratch):
    program = shutil.copy(PHASORD, scratch)
    assert "phasor run" in start(program=program, user="nobody").refusal()


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_missing_directories_are_made_whatever_the_umask(start, scratch, umask):
    daemon = start(db="a/b/store/phasor.db", run="c/run", umask=umask).ready()
    uid = int(daemon.worker()[1]["Uid"].split()[0])
    for public in ("a", "a/b", "c", "c/run"):
        assert owner_and_mode(scratch / public) == (0, 0o755)
    assert owner_and_mode(daemon.db.parent) == (uid, 0o700)
    assert owner_and_mode(daemon.db) == (uid, 0o600)
    for name, kind in (("api.sock", socket.SOCK_STREAM), ("agent.sock", socket.SOCK_SEQPACKET)):
        assert owner_and_mode(daemon.run_dir / name) == (0, 0o666)
        with socket.socket(socket.AF_UNIX, kind) as client:
            client.connect(str(daemon.run_dir / name))


def test_existing_directory_never_changes_owner(start, scratch):
    store = scratch / "store"
    store.mkdir()
    store.chmod(0o755)
    assert f"chown -R nobody {store}" in start("--user", "nobody").refusal()
    assert owner_and_mode(store) == (0, 0o755) and not list(store.iterdir())
    store.chmod(0o777)
    start("--user", "nobody").ready()
    assert owner_and_mode(store) == (0, 0o777)


def test_second_daemon_is_refused_and_harms_nothing(start, scratch):
    first = start().ready()
    (scratch / "alias").symlink_to("store")
    same_store = start(db="alias/phasor.db", run="run2")
    same_run_dir = start(db="store2/phasor.db")
    same_port = start(db="store3/phasor.db", run="run3", port=first.port)
    assert "another phasord is using the store" in same_store.refusal()
    assert "another phasord is using the run directory" in same_run_dir.refusal()
    assert f"cannot listen on 127.0.0.1:{first.port}" in same_port.refusal()
    assert first.answers() and (first.run_dir / "api.sock").is_socket()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_stops_it_cleanly(start, number):
    daemon = start().ready()
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.answers()
    daemon.process.send_signal(number)
    assert daemon.ended()[0] == 0
    assert not list(daemon.run_dir.glob("*.sock"))


def test_successor_starts_at_once_after_kill_9(start):
    first = start().ready()
    first.process.kill()
    start(port=first.port).ready()
    assert first.ended()[0] == -signal.SIGKILL


def test_exit_status_tells_how_the_worker_ended(start):
    daemon = start().ready()
    os.kill(daemon.worker()[0], signal.SIGKILL)
    status, messages = daemon.ended()
    assert status == 128 + signal.SIGKILL and "the worker ended" in messages
    assert not list(daemon.run_dir.glob("*.sock"))


def test_file_that_is_no_store_fails_the_start_and_stays_untouched(start, scratch):
    scratch.chmod(0o777)
    notes = scratch / "notes"
    notes.write_text("not a database\n" * 100)
    notes.chmod(0o666)
    assert "not a phasor store" in start(db="notes").refusal()
    assert notes.read_text() == "not a database\n" * 100
