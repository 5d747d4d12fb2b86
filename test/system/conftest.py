"""Fixtures for the tests that run the whole pipeline."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Daemon, compile_program


@pytest.fixture(scope="session")
def programs():
    """A folder with the test programs, which every user can run."""
    folder = Path(tempfile.mkdtemp(prefix="phasor-programs-"))
    folder.chmod(0o755)
    for name in ("phased", "faults", "obedient"):
        compile_program(name, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def daemon(scratch):
    """A phasord at its defaults."""
    if os.geteuid() != 0:
        pytest.skip("phasord needs root")
    with Daemon(scratch) as running:
        yield running
