"""The cost of phasor_begin + phasor_end, beside the cycle counter and LTTng-UST."""

import os
import pwd
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROUNDS = 5
MOST_COUNTER_READS = 1.25
LEAST_LTTNG_SPEEDUP = 5
MOST_DISABLED_NS = 3

# The loops of agent_loops.h that the targets apply to, and the one that is shown without any.
LOOPS = ["one name", "nested", "alternating", "reused buffer"]
WORST_LOOP = "shuffled buffer"


def compile_program(source, folder, *libraries):
    program = folder / Path(source).stem
    subprocess.run(
        [os.environ.get("CC", "cc"), "-O2", "-std=gnu11", "-D_GNU_SOURCE", f"-I{HERE}"]
        + [f"-I{HERE.parent.parent / 'agent'}", HERE / source, "-o", program, *libraries],
        check=True,
    )
    return program


def costs_ns(*command, **options):
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options)
    lines = (line.split("\t") for line in output.stdout.splitlines())
    return {name: float(cost_ns) for name, cost_ns in lines}


@contextmanager
def lttng_session(home):
    """Records both events, and yields the options that run a program under that session.

    Root's session daemon is the machine's one, whatever LTTNG_HOME says, so root runs its own as
    nobody. A snapshot session overwrites its buffers as the agent's ring does: no event is
    discarded, which would be cheaper, and none is written to disk, which would be dearer.
    """
    home.mkdir()
    options = {"env": {"PATH": os.environ["PATH"], "LTTNG_HOME": str(home)}, "cwd": home}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])

    def lttng(*arguments, check=True):
        return subprocess.run(
            ["lttng", "--no-sessiond", *arguments], check=check, capture_output=True, **options
        )

    daemon = subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"], **options)
    try:
        deadline = time.monotonic() + 20
        while lttng("list", check=False).returncode != 0:
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("lttng-sessiond did not start")
            time.sleep(0.05)
        lttng("create", "bench", "--snapshot", f"--output={home / 'trace'}")
        lttng("enable-event", "--userspace", "phasor_bench:*")
        lttng("start")
        yield options
        lttng("snapshot", "record")
        if not any(b"force_bond" in f.read_bytes() for f in home.glob("trace/**/channel*")):
            raise RuntimeError("LTTng-UST recorded no events")
    finally:
        daemon.terminate()
        daemon.wait()


def measure(build, env):
    """Each loop's median cost: of the agent as it is, logging all and disabled, and of LTTng."""
    folder = Path(tempfile.mkdtemp(prefix="phasor-bench-"))
    try:
        folder.chmod(0o755)
        lib = build.resolve() / "lib"
        agent = compile_program("agent_cost.c", folder, f"-L{lib}", f"-Wl,-rpath,{lib}", "-lphasor")
        lttng = compile_program("agent_lttng_cost.c", folder, "-llttng-ust", "-ldl")
        lttng.chmod(0o755)
        enabled = {name: value for name, value in env.items() if name != "PHASOR_DISABLE"}
        with lttng_session(folder / "lttng") as session:
            rounds = [
                (
                    costs_ns(agent, env=enabled),
                    costs_ns(agent, "--log-all", env=enabled),
                    costs_ns(agent, env={**enabled, "PHASOR_DISABLE": "1"}),
                    costs_ns(lttng, **session),
                )
                for _ in range(ROUNDS)
            ]
    finally:
        shutil.rmtree(folder)
    return [
        {loop: statistics.median(run[loop] for run in runs) for loop in runs[0]}
        for runs in zip(*rounds)
    ]


def row(what, value_ns, baseline_ns, ratio, target, met):
    return {
        "what": what,
        "value": value_ns,
        "unit": "ns",
        "baseline": baseline_ns,
        "ratio": ratio,
        "target": target,
        "met": met,
    }


def rows(build: Path, env: dict):
    """A row without a baseline or without a target has None there, and in what follows from it."""
    agent, logging_all, disabled, lttng = measure(build, env)

    def against_counter(costs, loop, has_target, remark=""):
        ratio = costs[loop] / costs["counter"]
        target = f"≤ {MOST_COUNTER_READS}×" if has_target else None
        met = ratio <= MOST_COUNTER_READS if has_target else None
        what = f"begin + end, {loop}{remark}, against two counter reads"
        return row(what, costs[loop], costs["counter"], ratio, target, met)

    def against_lttng(loop):
        speedup = lttng[loop] / agent[loop]
        target = f"≥ {LEAST_LTTNG_SPEEDUP}× faster"
        what = f"begin + end, {loop}, against LTTng-UST"
        return row(what, agent[loop], lttng[loop], speedup, target, speedup >= LEAST_LTTNG_SPEEDUP)

    # Only phases 20 times as long as these are logged in real use, so that row has no target.
    disabled_ns = max(disabled[loop] for loop in LOOPS)
    return [
        *(against_counter(agent, loop, True) for loop in LOOPS),
        against_counter(logging_all, "nested", False, ", every transition logged"),
        against_counter(agent, WORST_LOOP, False),
        *(against_lttng(loop) for loop in LOOPS),
        row(
            "begin + end with PHASOR_DISABLE=1, slowest loop",
            disabled_ns,
            None,
            None,
            f"≤ {MOST_DISABLED_NS} ns",
            disabled_ns <= MOST_DISABLED_NS,
        ),
    ]
