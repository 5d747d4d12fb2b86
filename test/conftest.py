"""Fixtures for every test, and the closing line of a run."""

import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def scratch():
    """A folder that other users can enter, unlike pytest's own."""
    path = Path(tempfile.mkdtemp(prefix="phasor-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, []))
            for outcome in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
