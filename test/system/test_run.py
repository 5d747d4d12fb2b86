"""`phasor run`, which must leave its command alone."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from harness import ALICE, PHASOR, as_user, keyed, needs_root, query_file


def run(scratch, *arguments, **options):
    options = {"cwd": scratch, "capture_output": True, "text": True, **options}
    return subprocess.run([PHASOR, "run", "-o", "out.db", *arguments], **options)


def test_input_output_and_exit_status_pass_through(scratch):
    done = run(scratch, "--", "sh", "-c", "cat; echo own >&2; exit 7", input="text")
    assert (done.returncode, done.stdout) == (7, "text")
    assert done.stderr.startswith("own\nphasor: ")
    assert os.listdir(scratch) == ["out.db"]
    assert len(query_file(scratch / "out.db", "jobs")["rows"]) == 1


def test_command_gets_our_signal_settings_limits_and_descriptors(scratch):
    def unusual():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for command in (
        ["grep", "-E", "Sig(Blk|Ign)|Cpus_allowed|Umask", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        ["ls", "/proc/self/fd"],
    ):
        bare = subprocess.run(command, capture_output=True, text=True, preexec_fn=unusual)
        done = run(scratch, *command, preexec_fn=unusual)
        assert (done.returncode, done.stdout) == (0, bare.stdout)
        (scratch / "out.db").unlink()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signal_reaches_the_command_and_we_end_as_it_does(scratch, programs, number):
    command = [PHASOR, "run", "-o", scratch / "out.db", programs / "obedient"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"calls 4\n")
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == -number
    assert query_file(scratch / "out.db", "phases")["rows"][0]["calls"] == 4


COUNTS_SIGNALS = '''
import os, signal, sys
if sys.argv[1] == "apart":
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMIN + 1])
print("ready", flush=True)
signal.sigwait([signal.SIGRTMIN + 1])
print(sum(bool(signal.sigtimedwait([signal.SIGRTMIN], 0)) for _ in range(5)))
'''


@pytest.mark.parametrize("group", ["shared", "apart"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_to_us_or_to_the_group_arrives_once(scratch, send, group):
    command = [PHASOR, "run", "-o", scratch / "out.db", sys.executable, "-c", COUNTS_SIGNALS, group]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        # Real-time signals queue, and the lower one comes first.
        send(process.pid, signal.SIGRTMIN)
        process.send_signal(signal.SIGRTMIN + 1)
        assert process.communicate(timeout=30)[0] == b"1\n"


def test_existing_file_is_kept_and_the_command_does_not_run(scratch):
    (scratch / "out.db").write_text("mine")
    done = run(scratch, "touch", "ran")
    assert done.returncode == 125 and "out.db exists" in done.stderr
    assert os.listdir(scratch) == ["out.db"] and (scratch / "out.db").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments, status, said",
    [
        (["no-such-program"], 127, "no-such-program"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["--events", "page-fualts", "true"], 2, "page-faults"),
        (["--rat", "5", "true"], 2, "rate"),
        (["-o", "out-%x.db", "true"], 125, "%x"),
    ],
)
def test_mistake_is_named_and_leaves_no_file(scratch, arguments, status, said):
    done = run(scratch, *arguments)
    assert done.returncode == status and said in done.stderr
    assert os.listdir(scratch) == []


def test_file_name_takes_host_rank_and_pid(scratch):
    environment = {**os.environ, "OMPI_COMM_WORLD_RANK": "5"}
    done = run(scratch, "-o", "%h.%r.%p.%%", "sh", "-c", "echo $$", env=environment)
    assert os.listdir(scratch) == [f"{socket.gethostname()}.5.{done.stdout.strip()}.%"]


def test_cpu_time_of_short_children_is_reconciled_with_the_kernel(scratch):
    done = run(scratch, "bash", "-c", "for i in $(seq 2000); do /bin/true; done; times")
    charged_s = sum(float(time[2:-1]) for time in done.stdout.split())
    answer = query_file(scratch / "out.db", "usage")
    assert answer["rows"][0]["cpu_s"] == pytest.approx(charged_s, rel=0.03)
    assert answer["quality"]["unsampled_s"] > charged_s / 4


def test_named_events_become_columns(scratch):
    assert run(scratch, "--events", "cs,minor-faults", "sleep", "0.01").returncode == 0
    (row,) = query_file(scratch / "out.db", "usage")["rows"]
    assert row["minor-faults"] > 0 and "context-switches" in row and "page-faults" not in row


@needs_root
def test_ordinary_user_gets_phases_and_functions_or_the_setting_to_change(scratch, programs):
    phasor = shutil.copy(PHASOR, scratch)
    shutil.chown(scratch, ALICE)
    command = [phasor, "run", "-o", "out.db", programs / "phased", "1", "5000", "1.5"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, **as_user(ALICE))
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        paranoid = int(setting.read())
    if paranoid > 2:
        assert done.returncode == 125 and "kernel.perf_event_paranoid" in done.stderr
        return
    truth = json.loads(done.stdout)
    assert "work_second" in done.stderr
    phases = keyed(query_file(scratch / "out.db", "phases")["rows"], "phase")
    assert phases["second"]["calls"] == truth["second"]["calls"]
    answer = query_file(scratch / "out.db", "usage", "by=phase,function")
    assert (answer["rows"][0]["phase"], answer["rows"][0]["function"]) == ("second", "work_second")
    assert any("kernel" in note for note in answer["quality"]["notes"]) == (paranoid == 2)

    command = [phasor, "run", "--events", "cs", "true"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, **as_user(ALICE))
    assert ("kernel.perf_event_paranoid" in done.stderr) == (paranoid == 2)
