"""Whole call stacks of programs that were built without frame pointers."""

import json
import os
import re
import subprocess

import pytest
import shapes
import workloads
from harness import (
    MPI_ENVIRONMENT, PHASOR, Daemon, eventually, keyed, needs_root, query_file, run_to_success, sampled,
)  # fmt: skip
from tree import BUILD

ENVIRONMENT = {**os.environ, **MPI_ENVIRONMENT}


def profile(scratch, *command):
    """Returns the file, and what the command printed."""
    db = scratch / "run.db"
    run = [PHASOR, "run", "--rate", "999", "-o", db, "--", *command]
    return db, run_to_success(run, cwd=scratch, env=ENVIRONMENT).stdout


def samples_of(rows):
    return sum(row["samples"] for row in rows)


@sampled
def test_hard_shapes_are_whole_or_marked_and_never_made_up(scratch):
    program, *plugins = shapes.build(scratch)
    rows = query_file(profile(scratch, program, "100", *plugins)[0], "stacks")["rows"]
    shapes.assert_right(rows, 30)
    shapes.assert_few_are_cut(rows)
    assert not any(row["complete"] for row in rows if "fixed_array" in row["stack"][:1])
    if os.geteuid() == 0:
        in_call = [row for row in rows if "shape_kernel" in row["stack"]]
        assert any("syscall" in row["stack"][:-2] and row["complete"] for row in in_call)


@sampled
def test_static_program_is_unwound(scratch):
    program, *_ = shapes.build(scratch, flags=["-static", "-DSHAPES_STATIC"])
    rows = query_file(profile(scratch, program, "60")[0], "stacks")["rows"]
    shapes.assert_right(rows, 15, has_plugins=False)
    shapes.assert_few_are_cut(rows)


@sampled
def test_stripped_program_keeps_its_frames_apart(scratch):
    program, *_ = shapes.build(scratch, flags=["-s"])
    rows = query_file(profile(scratch, program, "20")[0], "stacks")["rows"]
    deepest = max(rows, key=lambda row: (len(row["stack"]) > 200, row["samples"]))
    own = [name for name in deepest["stack"] if name.startswith("shapes+0x")]
    # main, the recursion and work.
    assert deepest["complete"] and (len(own), len(set(own))) == (202, 3)


@needs_root
@sampled
def test_daemon_unwinds_a_process_that_is_older_than_itself(scratch, programs):
    with subprocess.Popen([programs / "obedient"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as old:
        with Daemon(scratch) as daemon:
            old.stdin.write(b"spin 1000\n")
            old.stdin.flush()
            old.stdout.readline()
            eventually(lambda: samples_of(daemon.rows("stacks", pid=old.pid)) >= 50)
            rows = daemon.rows("stacks", pid=old.pid)
    whole = [row for row in rows if row["complete"] and "main" in row["stack"]]
    assert samples_of(whole) >= 0.9 * samples_of(rows)


@pytest.mark.parametrize("name", workloads.REAL)
@sampled
def test_real_program_is_unwound_as_libdw_does_it(scratch, name):
    command = [BUILD / "programs" / "against_libdw", "999", *workloads.REAL[name](scratch)]
    done = run_to_success(command, cwd=scratch, env=ENVIRONMENT)
    counts = json.loads(done.stderr.splitlines()[-1])
    assert counts["different"] == 0
    assert counts["complete"] >= 0.99 * counts["samples"] > 300
    assert counts["same"] >= 0.99 * counts["samples"]


@sampled
def test_inclusive_shares_match_the_table_that_lammps_prints(scratch):
    # Its table is of elapsed time, so one rank, which waits for no other.
    db, printed = profile(scratch, "lmp", "-in", workloads.melt(scratch, 1000), "-log", "none")
    rows = keyed(query_file(db, "stacks", "by=function", "app=lmp")["rows"], "function")
    for section, function in (("Pair", "PairLJCut::compute"), ("Neigh", "Neighbor::build")):
        percent = float(re.search(rf"^{section} .*\|\s*([\d.]+)$", printed, re.MULTILINE)[1])
        share = rows[f"LAMMPS_NS::{function}"]["inclusive_s"] / rows["LAMMPS_NS::Verlet::run"]["inclusive_s"]
        assert 100 * share == pytest.approx(percent, abs=3)
