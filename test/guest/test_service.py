"""The installed unit, on a node whose systemd, cgroups, CPUs and disk the tests may change."""

import functools
import json
import tempfile
from pathlib import Path

import pytest
from machine import PATIENCE_S, Machine, why_it_cannot_run
from system import harness

# An emulated machine is slow.
eventually = functools.partial(harness.eventually, timeout_s=PATIENCE_S)

SCOPE = "/sys/fs/cgroup/system.slice/slurmstepd.scope"

SET_UP = r"""
tar -C /usr/local -xf /phasor.tar --no-overwrite-dir
systemd-sysusers
useradd -u 1001 alice
useradd -u 1002 mallory
mkdir /opt/bin

# spin NAME SECONDS: is busy for that long, as a program of that name.
cat >/usr/local/bin/spin <<'END'
#!/bin/bash
cp /bin/bash "/tmp/$1.$$" && mv -f "/tmp/$1.$$" "/tmp/$1"
exec "/tmp/$1" -c "while ((SECONDS < $2)); do :; done"
END

# enter CGROUP USER COMMAND...: as a step daemon starts a task.
cat >/usr/local/bin/enter <<'END'
#!/bin/sh -e
mkdir -p "$1"
echo $$ >"$1/cgroup.procs"
user=$2
shift 2
exec setpriv --reuid "$user" --regid "$user" --clear-groups "$@"
END
chmod +x /usr/local/bin/spin /usr/local/bin/enter
cp /bin/sleep /opt/bin/slurmstepd

systemctl is-system-running --wait || true
systemd-run -q --scope --unit slurmstepd -p Delegate=yes sleep infinity &
systemctl daemon-reload
systemctl enable --now phasord || { journalctl -u phasord; exit 1; }
"""


@pytest.fixture(scope="module")
def node(x86_image):
    if reason := why_it_cannot_run():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory(prefix="phasor-test-") as folder:
        with Machine(x86_image.result(), Path(folder)) as machine:
            machine.wait_for_boot()
            machine.run(SET_UP)
            yield machine


def rows(node, query):
    return json.loads(node.run(f"phasor query {query} --format json"))["rows"]


def seen(node, by, *apps):
    """The set of (app, values of the dimensions) that were sampled, once each app has some."""
    keys = ["app", *by.split(",")]

    def attempt():
        found = rows(node, f"usage by=app,{by} " + " ".join(f"app={app}" for app in apps))
        found = {tuple(row[key] for key in keys) for row in found if row["samples"]}
        return found if {values[0] for values in found} == set(apps) else None

    return eventually(attempt)


def unit(node, name):
    return node.run(f"systemctl show phasord --value -p {name}")


def worker(node):
    """The pid of the one process of the account."""
    return int(node.run("find /proc -maxdepth 1 -user phasor -printf '%f\n'"))


def test_unit_becomes_ready_and_answers(node):
    assert unit(node, "ActiveState") == "active"
    node.run("curl -sf --unix-socket /run/phasor/api.sock http://node/api/v1/status")
    ask = "curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:7427/api/v1/jobs"
    assert node.run(ask) == "401"
    assert node.run(f'{ask} -H "Authorization: Bearer $(phasor token)"') == "200"
    assert node.run("stat -c '%U %a' /var/lib/phasor /run/phasor") == "phasor 700\nroot 755"
    assert "CapEff:\t0000000000004000" in node.run(f"cat /proc/{worker(node)}/status")


def test_worker_feeds_the_watchdog(node):
    first = unit(node, "WatchdogTimestampMonotonic")
    eventually(lambda: unit(node, "WatchdogTimestampMonotonic") != first)
    assert unit(node, "NRestarts") == "0"


def test_hardening_leaves_private_programs_and_the_kernel_named(node):
    node.run(
        """install -d -m 700 -o alice /home/alice
        install -m 700 -o alice /bin/bash /home/alice/secret
        runuser -u alice -- /home/alice/secret -c 'while ((SECONDS < 4)); do : </dev/null; done'"""
    )
    eventually(lambda: ("secret", "execute_command_internal") in seen(node, "function", "secret"))
    assert any("sys_" in (name or "") for _, name in seen(node, "function", "secret"))


def test_slurm_job_has_its_ranks_and_its_batch_step_none(node):
    node.run(
        f"""export SLURM_JOB_ID=4711 SLURM_JOB_ACCOUNT=chem
        SLURM_PROCID=0 enter {SCOPE}/job_4711/step_batch/user/task_0 alice spin script 4 &
        SLURM_PROCID=0 enter {SCOPE}/job_4711/step_0/user/task_0 alice spin first 4 &
        SLURM_PROCID=1 enter {SCOPE}/job_4711/step_0/user/task_1 alice spin second 4 &
        wait"""
    )
    assert seen(node, "job,job_step,rank,user,account", "script", "first", "second") == {
        ("script", "4711", "batch", None, "alice", "chem"),
        ("first", "4711", "0", 0, "alice", "chem"),
        ("second", "4711", "0", 1, "alice", "chem"),
    }


def test_sluid_job_takes_its_id_from_the_step_daemon(node):
    step = f"{SCOPE}/sEKNKTV3WPV500/step_0"
    node.run(
        f"""enter {step}/slurm root \\
            bash -c 'exec -a "slurmstepd: [4712.0]" /opt/bin/slurmstepd 600' &
        until grep -qa '^slurmstepd: ' /proc/$!/cmdline; do sleep 0.1; done
        SLURM_JOB_ID=1 SLURM_PROCID=5 enter {step}/user/task_5 alice spin modern 4
        kill $!"""
    )
    assert seen(node, "job,rank,user", "modern") == {("modern", "4712", 5, "alice")}


def test_service_is_a_job(node):
    node.run("systemd-run -q --wait --unit backup spin archiver 3")
    assert seen(node, "job,rank", "archiver") == {("archiver", "backup.service", None)}


def test_look_alike_cgroups_do_not_join_a_job(node):
    own = "/sys/fs/cgroup/user.slice/user-1002.slice/user@1002.service"
    forged = f"{own}/system.slice/slurmstepd.scope/job_4713/step_0/user/task_0"
    node.run(
        f"""systemctl start user@1002
        export SLURM_JOB_ID=4713 SLURM_PROCID=0
        enter {SCOPE}/job_4713/step_0/user/task_0 alice spin victim 4 &
        enter {own}/init.scope mallory sh -ec \\
            'mkdir -p {forged}; echo $$ >{forged}/cgroup.procs; exec spin forger 4'
        wait"""
    )
    jobs = seen(node, "job", "victim", "forger")
    assert {app for app, job in jobs if job == "4713"} == {"victim"}


def test_cpu_is_sampled_again_after_it_was_offline(node):
    for app, pause_s in (("quick", 0), ("slow", 3)):
        node.run(
            f"""echo 0 >/sys/devices/system/cpu/cpu1/online
            sleep {pause_s}
            echo 1 >/sys/devices/system/cpu/cpu1/online"""
        )
        pid = node.run(f"taskset -c 1 spin {app} 600 & echo $!")
        try:
            eventually(lambda: (app, 1) in seen(node, "cpu", app))
        finally:
            node.run(f"kill {pid}")


def test_throttled_samples_are_counted_and_the_time_is_not_lost(node):
    setting = "/proc/sys/kernel/perf_event_max_sample_rate"
    node.run(
        f"""before=$(cat {setting})
        echo 100 >{setting}
        phasor run --rate 1000 -o /tmp/throttled.db spin throttled 4 2>/dev/null
        echo $before >{setting}"""
    )
    answer = json.loads(node.run("phasor query usage --db /tmp/throttled.db --format json"))
    quality, cpu_s = answer["quality"], answer["rows"][0]["cpu_s"]
    assert quality["samples"] < 0.6 * 1000 * cpu_s
    assert quality["samples"] + quality["throttled_samples"] == pytest.approx(1000 * cpu_s, rel=0.5)
    assert any("throttled" in note for note in quality["notes"])


def test_daemon_survives_a_full_disk(node):
    before = worker(node)
    # The last blocks are reserved for root, so the worker is refused and these tests are not.
    node.run(
        """runuser -u alice -- sh -c 'fallocate -l 2G /tmp/filler || cat /dev/zero >/tmp/rest' || :
        test $(stat -f -c %a /var/lib/phasor) = 0"""
    )
    try:
        complaints = "spin during 2; journalctl -u phasord | grep -ciE 'full|no space' || :"
        eventually(lambda: node.run(complaints) != "0")
        rows(node, "usage by=app")
    finally:
        node.run("rm -f /tmp/filler /tmp/rest")
    node.run("spin afterwards 4")
    seen(node, "user", "afterwards")
    assert worker(node) == before


def test_store_outlasts_a_crash_and_a_clean_stop(node):
    node.run("spin earlier 3")
    seen(node, "user", "earlier")
    node.run(f"kill -9 {worker(node)}")
    eventually(lambda: unit(node, "NRestarts") == "1" and unit(node, "ActiveState") == "active")
    node.run("systemctl stop phasord")
    assert unit(node, "Result") == "success"
    assert node.run("ls /run/phasor") == "phasord.lock"
    node.run("systemctl start phasord")
    assert seen(node, "user", "earlier") == {("earlier", "root")}
