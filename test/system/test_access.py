"""Who sees what, on a running phasord."""

import json
import shutil
import subprocess

import pytest
from harness import ALICE, BOB, PHASOR, Obedient, as_user, keyed

ROUTES = ["usage", "phases", "stacks", "traffic", "energy", "jobs", "status", "openapi.json"]


@pytest.fixture
def alices_job(daemon, scratch, programs):
    shutil.copy(programs / "obedient", scratch / "secret-app")
    with Obedient(daemon, scratch / "secret-app", uid=ALICE) as program:
        program.do("begin secret-phase", "spin 400", "end", "end")
    with Obedient(daemon, programs / "obedient", uid=BOB) as own:
        own.do("begin own-phase", "spin 200")
    daemon.catch_up()
    (row,) = daemon.rows("phases", ALICE, by="job,pid,app,phase,user")
    assert (row["pid"], row["app"], row["user"]) == (program.pid, "secret-app", str(ALICE))
    return row


def token_of(daemon, scratch, uid):
    phasor = shutil.copy(PHASOR, scratch)
    command = [phasor, "token"]
    return subprocess.check_output(command, env=daemon.environment, text=True, **as_user(uid)).strip()


@pytest.mark.parametrize("tcp", [False, True])
def test_second_user_sees_none_of_the_first_ones_processes(daemon, scratch, alices_job, tcp):
    bob = {"tcp": True, "token": token_of(daemon, scratch, BOB)} if tcp else {"uid": BOB}
    everything = "user,job,app,pid,phase"
    asked = [(route, {}) for route in ROUTES]
    asked += [("usage", {"by": everything + ",function"}), ("phases", {"by": everything})]
    for route, parameters in asked:
        status, body = daemon.get(route, **bob, **parameters)
        assert status == 200
        assert "secret-" not in body and f'"{alices_job["job"]}"' not in body
    assert {row["user"] for row in daemon.rows("usage", **bob, by="user")} == {str(BOB)}
    assert "unmatched_ends" not in daemon.query("phases", **bob)["quality"]
    for view in ("usage", "phases"):
        for name in ("pid", "app", "user", "phase"):
            assert daemon.rows(view, **bob, by="app", **{name: alices_job[name]}) == []
    for view in ("usage", "phases", "jobs"):
        status, body = daemon.get(view, **bob, job=alices_job["job"])
        assert status == 404
        assert body.replace(alices_job["job"], "none") == daemon.get(view, **bob, job="none")[1]
    assert "secret-app" in keyed(daemon.rows("jobs"), "app")


def test_store_and_key_are_closed_to_users(daemon, alices_job):
    files = list(daemon.db.parent.iterdir())
    assert len(files) >= 2
    for path in files:
        assert subprocess.run(["cat", path], capture_output=True, **as_user(BOB)).returncode != 0


def test_tcp_needs_a_token_which_outlives_a_restart(daemon, scratch):
    token = token_of(daemon, scratch, ALICE)
    forged = token.replace(str(ALICE), "0")
    assert forged != token
    for route in ROUTES + ["token"]:
        for given in (None, "nonsense", forged):
            status, body = daemon.get(route, tcp=True, token=given)
            assert status == 401 and json.loads(body)["error"]
    assert daemon.stop() == 0
    daemon.start()
    assert daemon.get("usage", tcp=True, token=token)[0] == 200


def test_setuid_and_non_dumpable_processes_are_for_administrators(daemon, scratch, programs):
    raised = scratch / "raised"
    shutil.copy(programs / "obedient", raised)
    shutil.chown(raised, BOB)
    raised.chmod(0o4755)
    with Obedient(daemon, raised, uid=ALICE) as setuid:
        setuid.do("spin 300")
    with Obedient(daemon, programs / "obedient", uid=ALICE) as hidden:
        hidden.do("hide", "spin 500")
    # Too brief for a look at /proc: only the kernel's records can tell.
    (scratch / "loop.sh").write_text(f"for i in $(seq 2000); do {raised} </dev/null; done")
    daemon.spawn("sh", scratch / "loop.sh", uid=ALICE).communicate()
    daemon.catch_up()

    assert {setuid.pid, hidden.pid, None} <= set(
        keyed(daemon.rows("usage", app=["raised", "obedient"], by="pid"), "pid")
    )
    assert "sh" in keyed(daemon.rows("usage", ALICE, by="app"), "app")
    for uid in (ALICE, BOB):
        assert daemon.rows("usage", uid, app=["raised", "obedient"], by="app") == []
