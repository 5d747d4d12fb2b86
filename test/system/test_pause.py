"""Who may pause, and what ends a pause. The arm64 guest tests what it does to the counters."""

import json
import subprocess

from harness import ALICE, BOB, PHASOR, Daemon, as_user, eventually, needs_root


def phasor(daemon, *arguments, uid=None):
    return subprocess.run(
        [PHASOR, *arguments], env=daemon.environment, capture_output=True, text=True, **as_user(uid)
    )


def status(daemon, uid=None):
    return json.loads(daemon.get("status", uid)[1])


def test_it_stays_paused_until_the_last_pauser_resumes(daemon):
    assert "only an administrator's" in phasor(daemon, "pause", uid=ALICE).stdout
    assert not status(daemon)["gpus_released"]
    assert "no GPU" in phasor(daemon, "pause", "--name", "4711", "--for", "2h").stdout
    assert [(p["uid"], p["name"]) for p in status(daemon)["pauses"]] == [(ALICE, ""), (0, "4711")]
    seen = status(daemon, BOB)
    assert seen["paused"] and seen["gpus_released"] and seen["pauses"] == []

    assert "no such pause" in phasor(daemon, "resume", uid=BOB).stdout
    assert "only administrators" in phasor(daemon, "resume", "--all", uid=BOB).stderr
    assert "stays paused" in phasor(daemon, "resume", "--name", "4711").stdout
    assert not status(daemon)["gpus_released"]
    assert "closed by `phasor pause`" in phasor(daemon, "doctor").stdout

    assert daemon.stop() == 0
    assert "nothing to pause" in phasor(daemon, "pause", "--", "true").stderr
    assert [p["uid"] for p in status(daemon.start())["pauses"]] == [ALICE]
    assert phasor(daemon, "resume", "--all").stdout == "resumed\n"
    assert not status(daemon)["paused"]


def test_pause_ends_with_its_command_or_its_time(daemon):
    with daemon.spawn(PHASOR, "pause", "--", "cat", stdin=subprocess.PIPE) as command:
        eventually(lambda: [p["pid"] for p in status(daemon)["pauses"]] == [command.pid])
        command.kill()
    assert phasor(daemon, "pause", "--", "sh", "-c", "exit 3").returncode == 3
    assert phasor(daemon, "pause", "--for", "1s").returncode == 0
    eventually(lambda: not status(daemon)["paused"])

    for arguments, cause in [
        (["--for", "0"], "from 1s to 30d"),
        (["--for", "31d"], "from 1s to 30d"),
        (["--for", "soon"], "soon"),
        (["--name", "a\x1bb"], "ASCII"),
        (["10m"], "--for"),
    ]:
        done = phasor(daemon, "pause", *arguments)
        assert done.returncode == 2 and cause in done.stderr

    post = ["curl", "-s", "--noproxy", "*", "-X", "POST", "--unix-socket", daemon.run_dir / "api.sock"]
    answer = subprocess.check_output([*post, "-H", "Origin: null", "http://localhost/api/v1/pause"])
    assert b"web page" in answer and not status(daemon)["paused"]


@needs_root
def test_site_can_keep_the_counters_from_its_users(scratch):
    with Daemon(scratch, "--yield-to", "none") as daemon:
        refused = phasor(daemon, "pause", "--", "echo", "ran", uid=ALICE)
        assert (refused.returncode, refused.stdout) == (125, "")
        assert "only administrators" in refused.stderr
        assert phasor(daemon, "pause").returncode == 0
