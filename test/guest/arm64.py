"""Cross-builds phasor, and runs commands in an arm64 guest whose emulated PMU counts exactly."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import shapes
from tree import BUILD, ROOT

HERE = Path(__file__).parent
CROSS = "aarch64-linux-gnu-"
CROSS_BUILD = BUILD / "arm64"
TOOLS = (f"{CROSS}gcc", "qemu-system-aarch64", "cpio", "apt-get")
LIBRARY_DIRS = ("lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu")

# Each step's results leave through the console as one line.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin PHASOR_RUN_DIR=/tmp/run
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
hostname guest
ip link set lo up
cd /tmp
for step in /steps/*; do
    sh -e $step >/out 2>/err </dev/null
    echo "step:${step#*-}:$?:$(base64 -w 0 /out):$(base64 -w 0 /err):"
done
poweroff -f
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_sysroot():
    """Holds the libraries that `etc/install-packages build` names, and outlives `make clean`."""
    script = HERE / "make-arm64-sysroot"
    to_build = (ROOT / "etc/install-packages").read_text().split("build)")[1].split(";;")[0]
    packages = re.findall(r"z?lib\S+-dev", to_build)
    recipe = script.read_text() + Path("/etc/os-release").read_text() + " ".join(packages)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    sysroot = cache / "phasor" / f"arm64-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not sysroot.exists():
        output_of(script, sysroot, *packages)
    return sysroot


def cross_build(sysroot):
    """Returns the programs: phasor's own, and those that they measure."""
    compiler = [f"{CROSS}gcc", f"--sysroot={sysroot}"]
    search = ":".join(f"{sysroot}/{d}/pkgconfig" for d in (*LIBRARY_DIRS, "usr/share"))
    output_of(
        "make",
        "-s",
        f"-j{os.cpu_count()}",
        f"BUILD={CROSS_BUILD}",
        f"CC={' '.join(compiler)}",
        f"AR={CROSS}ar",
        f"OBJCOPY={CROSS}objcopy",
        f"PKG_CONFIG=PKG_CONFIG_SYSROOT_DIR={sysroot} PKG_CONFIG_LIBDIR={search} pkg-config",
        "CFLAGS=-O2",
        "WERROR=-Werror",
        cwd=ROOT,
        env={name: value for name, value in os.environ.items() if name != "MAKEFLAGS"},
    )
    loop = CROSS_BUILD / "bin/arm64_loop"
    loop.parent.mkdir(exist_ok=True)
    output_of(
        *compiler, "-O2", f"-I{ROOT}/agent", HERE / "arm64_loop.c",
        f"-L{CROSS_BUILD}/lib", "-lphasor", "-o", loop,
    )  # fmt: skip
    output_of(*compiler, "-O2", HERE / "arm64_greedy.c", "-o", loop.parent / "arm64_greedy")
    output_of(
        *compiler, "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", HERE / "arm64_no_overflow.c",
        "-o", loop.parent / "no_overflow.so",
    )  # fmt: skip
    shapes.build(loop.parent, compiler)
    return sorted(set(loop.parent.iterdir()) - {loop.parent / "phasor-wrap"})


def copy_libraries(program, sysroot, target):
    folders = [CROSS_BUILD / "lib", *(sysroot / d for d in LIBRARY_DIRS)]
    needs = output_of(f"{CROSS}readelf", "--dynamic", program)
    for name in re.findall(r"\(NEEDED\).*\[(.+)\]", needs):
        if not (target / name).exists():
            shutil.copy(next(d / name for d in folders if (d / name).exists()), target)
            copy_libraries(target / name, sysroot, target)


def pack(root, sysroot, programs, steps):
    for folder in ("bin", "dev", "etc", "lib", "proc", "steps", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
    for program in (next(sysroot.glob("**/bin/busybox")), *programs):
        shutil.copy(program, root / "bin")
        copy_libraries(program, sysroot, root / "lib")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    for number, (name, script) in enumerate(steps.items()):
        (root / "steps" / f"{number:03}-{name}").write_text(script)
    (root / "init").write_text(INIT)
    output_of(
        "sh", "-ec", "chmod -R 755 . && find . | cpio -o -H newc -R 0:0 >../initrd", cwd=root
    )
    return root.parent / "initrd"


def run_steps(folder, steps):
    """Runs each shell script as root, in order and in one boot. Returns their results by name."""
    sysroot = make_sysroot()
    initrd = pack(folder / "root", sysroot, cross_build(sysroot), steps)
    # One instruction is one cycle and 1 ns. With a second CPU, overflows are unreliable.
    console = output_of(
        "qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a57", "-smp", "1", "-m", "768",
        "-icount", "shift=0,sleep=off", "-nographic", "-nic", "none", "-no-reboot",
        "-kernel", sysroot / "kernel", "-initrd", initrd, "-append", "quiet panic=-1",
        stdin=subprocess.DEVNULL, timeout=600,
    )  # fmt: skip
    results = {
        name: subprocess.CompletedProcess(
            steps[name], int(status), *(base64.b64decode(s).decode() for s in streams)
        )
        for name, status, *streams in re.findall(r"step:(\w+):(\d+):(\S*?):(\S*?):", console)
    }
    assert results.keys() == steps.keys(), console
    return results
