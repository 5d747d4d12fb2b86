"""A Debian guest under QEMU, with systemd as process 1 and this build installed."""

import base64
import hashlib
import os
import platform
import re
import select
import shutil
import subprocess
from pathlib import Path

from tree import BUILD, ROOT

MAKE_IMAGE = Path(__file__).with_name("make-image")
PATIENCE_S = 300
QEMU = "qemu-system-x86_64 -nodefaults -display none -no-reboot -m 1024 -smp 2".split()


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def library_packages(programs):
    """The packages of the libraries that these programs link."""
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "-d", *programs))
    owners = output("dpkg-query", "-S", *(f"*/x86_64-linux-gnu/{name}" for name in names))
    return sorted(set(re.findall(r"^([^: ]+):", owners, re.MULTILINE)))


def why_it_cannot_run():
    if os.geteuid() != 0 or platform.machine() != "x86_64":
        return "the guest is built by root on x86-64"
    missing = [program for program in ("mmdebstrap", "debugfs", QEMU[0]) if not shutil.which(program)]
    return f"the guest needs {', '.join(missing)}" if missing else None


def image():
    """The folder with the kernel and the disk, which are built once."""
    packages = ["curl", *library_packages([BUILD / "bin/phasor", BUILD / "bin/phasord"])]
    recipe = MAKE_IMAGE.read_bytes() + " ".join(packages).encode()
    folder = BUILD.resolve() / "guest" / hashlib.sha256(recipe).hexdigest()[:12]
    if not (folder / "disk").exists():
        output(MAKE_IMAGE, folder, *packages)
    return folder


def accelerator(kernel):
    """Inside another virtual machine KVM may open and then not run, so boot a kernel with it."""
    kvm = ["-accel", "kvm", "-cpu", "host"]
    until_panic = ["-serial", "stdio", "-kernel", kernel, "-append", "console=ttyS0 panic=-1"]
    try:
        trial = subprocess.run(QEMU + kvm + until_panic, input=b"", capture_output=True, timeout=5)
        if b"Unable to mount root" in trial.stdout:
            return kvm
    except subprocess.TimeoutExpired:
        pass
    return ["-accel", "tcg"]


class Machine:
    """Boots a copy of an image(), kept in folder. It has no network."""

    def __init__(self, source, folder):
        staged, archive, disk = folder / "staged", folder / "phasor.tar", folder / "disk"
        places = [f"BUILD={BUILD}", "PREFIX=/usr/local", f"DESTDIR={staged}"]
        output("make", "-C", ROOT, "install", *places)
        output("tar", "-C", staged / "usr/local", "-cf", archive, ".")
        output("cp", "--sparse=always", source / "disk", disk)
        output("debugfs", "-w", "-R", f"write {archive} phasor.tar", disk)

        self.console = folder / "console"
        self.qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *QEMU, *accelerator(source / "kernel")]
            + ["-kernel", source / "kernel"]
            + ["-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1"]
            + ["-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"]
            + ["-device", "nvme,drive=disk,serial=disk"]
            + ["-serial", f"file:{self.console}", "-serial", "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.qemu.kill()
        self.qemu.communicate()

    def read_line(self):
        answered = select.select([self.qemu.stdout], [], [], PATIENCE_S)[0]
        line = self.qemu.stdout.readline() if answered else b""
        assert line, f"the guest does not answer:\n{self.console.read_text(errors='replace')}"
        return line

    def wait_for_boot(self):
        while b"ready" not in self.read_line():
            pass

    def run(self, script):
        """Runs a bash script as root and returns what it printed. Every command must succeed."""
        encoded = base64.b64encode(script.encode()).decode()
        self.qemu.stdin.write(
            f'log=$(mktemp -p /run); bash -ec "$(echo {encoded} | base64 -d)" '
            "</dev/null >$log 2>&1; echo $? $(base64 -w0 $log)\n".encode()
        )
        self.qemu.stdin.flush()
        status, _, printed = self.read_line().partition(b" ")
        printed = base64.b64decode(printed).decode(errors="replace").strip()
        assert int(status) == 0, f"{script}\n{printed}"
        return printed
