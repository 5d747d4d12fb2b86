"""`phasor doctor` agrees with what the kernel allows its caller."""

import ctypes
import errno
import http.server
import os
import re
import shutil
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest
from tree import BUILD

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
ORDINARY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


def doctor(scratch, *arguments, **options):
    """Returns the process, and each subject's answer as `yes: …` or `no: …`."""
    done = subprocess.run(
        [shutil.copy(BUILD / "bin/phasor", scratch), "doctor", *arguments],
        env={"PHASOR_RUN_DIR": str(scratch)},
        capture_output=True,
        encoding="utf-8",
        timeout=60,
        **options,
    )
    lines = re.findall(r"^(yes|no) +(.+?)  +(.+)$", done.stdout, re.MULTILINE)
    return done, {subject: f"{verdict}: {detail}" for verdict, subject, detail in lines}


def test_root_can_sample_everything(scratch):
    if os.getuid() != 0:
        pytest.skip("needs root")
    done, answers = doctor(scratch, "--events", "faults")
    for subject in ("own processes", "kernel samples", "all processes", "event page-faults"):
        assert answers[subject].startswith("yes")
    assert done.returncode == 0


@pytest.mark.parametrize("subject, needed", [("kernel samples", 1), ("all processes", 0)])
def test_user_is_told_the_setting_and_its_value(scratch, subject, needed):
    _, answers = doctor(scratch, **ORDINARY)
    if PARANOID <= needed:
        assert answers[subject].startswith("yes")
    else:
        assert answers[subject].startswith(f"no: kernel.perf_event_paranoid is {PARANOID}")
        assert f"sysctl kernel.perf_event_paranoid={needed}" in answers[subject]


def test_container_filter_is_named(scratch):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail_with = 0x7FFF0000, 0x00050000

    def block_perf():
        rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
        call = seccomp.seccomp_syscall_resolve_name(b"perf_event_open")
        assert seccomp.seccomp_rule_add(rules, fail_with | errno.EPERM, call, 0) == 0
        assert seccomp.seccomp_load(rules) == 0

    done, answers = doctor(scratch, preexec_fn=block_perf)
    assert answers["own processes"].startswith("no: a seccomp filter")
    assert done.returncode == 1


def test_each_meter_is_found_and_tried(scratch):
    meters = [("5\n", 0o444), ("5\n", 0o000), ("many\n", 0o444)]
    for number, (count, mode) in enumerate(meters):
        zone = scratch / f"class/powercap/intel-rapl:{number}"
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"package-{number}\n")
        (zone / "energy_uj").write_text(count)
        (zone / "energy_uj").chmod(mode)
    _, answers = doctor(scratch, "--sys-root", scratch, **ORDINARY)
    assert answers["energy package-0"].startswith("yes")
    assert answers["energy package-1"].startswith("no: class/powercap/intel-rapl:1/energy_uj: Perm")
    assert "holds no number" in answers["energy package-2"]


def test_missing_meter_names_the_folder(scratch):
    _, answers = doctor(scratch, "--sys-root", scratch)
    assert f"{scratch} has none" in answers["energy"]


class Status(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{}")


def test_daemon_must_answer(scratch):
    with socketserver.UnixStreamServer(str(scratch / "api.sock"), Status) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert doctor(scratch)[1]["daemon"].startswith("yes")
    assert (scratch / "api.sock").exists()
    assert doctor(scratch)[1]["daemon"].startswith("no")


def test_unknown_event_is_a_usage_error(scratch):
    done, answers = doctor(scratch, "--events", "cylces")
    assert (done.returncode, answers) == (2, {})
    assert "did you mean “cycles”" in done.stderr
