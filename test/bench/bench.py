"""bench.py [GROUP...]: prints each speed figure beside its baseline and its target."""

import os
import sys
import tempfile
from pathlib import Path

import agent_rows
import collector_rows
import daemon_rows
import store_rows
import wrapper_rows
from harness import Daemon
from tree import BUILD


def agent_with_daemon(folder):
    with Daemon(folder) as daemon:
        return agent_rows.rows(BUILD, daemon.environment)


GROUPS = {
    "agent": agent_with_daemon,
    "wrappers": wrapper_rows.rows,
    "slowdown": daemon_rows.slowdown_rows,
    "collector": collector_rows.cost_rows,
    "bytes": collector_rows.size_rows,
    "start": collector_rows.start_rows,
    "idle": daemon_rows.idle_rows,
    "store": store_rows.rows,
}


def show(row):
    verdict = {True: "met ", False: "MISS", None: "    "}[row["met"]]
    parts = [f"{row['value']:.3g} {row['unit']}"]
    if row["ratio"] is not None:
        parts.append(f"ratio {row['ratio']:.4g}, baseline {row['baseline']:.4g}")
    if row["target"]:
        parts.append(f"target {row['target']}")
    print(f"{verdict}  {row['what']}: {'; '.join(parts)}", flush=True)


def main(names):
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"bench: no group {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    if os.geteuid() != 0:
        sys.exit("bench: phasord needs root")
    for name in names or GROUPS:
        with tempfile.TemporaryDirectory(prefix="phasor-bench-") as folder:
            os.chmod(folder, 0o755)
            for row in GROUPS[name](Path(folder)):
                show(row)


if __name__ == "__main__":
    main(sys.argv[1:])
