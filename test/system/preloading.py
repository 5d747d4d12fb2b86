"""Runs commands under `phasor run --agent`, for the tests of preloading and of annotations."""

import os
import subprocess
import uuid

from harness import MPI_ENVIRONMENT, PHASOR, query_file
from tree import ROOT

PROGRAMS = ROOT / "test" / "programs"
PYTHON = "/usr/bin/python3"


def run(*command, cwd=None, check=True, **variables):
    environment = {**os.environ, **MPI_ENVIRONMENT, **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    assert not check or done.returncode == 0, done.stderr
    return done


def profile(folder, *command, options=("--agent",), **variables):
    """Gives the finished process, with the file as its `db`."""
    db = folder / f"{uuid.uuid4().hex}.db"
    done = run(PHASOR, "run", *options, "-o", db, "--", *command, cwd=folder, **variables)
    done.db = db
    return done


def phases(db, *parameters):
    return query_file(db, "phases", "limit=10000", *parameters)


def calls_by_path(db):
    return {row["path"]: row["calls"] for row in phases(db, "by=path")["rows"]}
