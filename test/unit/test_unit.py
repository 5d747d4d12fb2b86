"""Runs each cmocka program, which is built with ASan and UBSan."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from tree import BUILD, ROOT


def run(name):
    return subprocess.run(
        [BUILD / "unit" / name], cwd=ROOT, capture_output=True, errors="replace", timeout=300
    )


@pytest.fixture(scope="module")
def runs(request):
    """The selected programs, side by side. Those of the agent time themselves, so they run first
    and alone."""
    names = [item.callspec.params["name"] for item in request.session.items if item.function is test_unit]
    alone = {name: run(name) for name in names if name.startswith("agent")}
    others = [name for name in reversed(names) if name not in alone]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return {**alone, **dict(zip(others, pool.map(run, others)))}


@pytest.mark.parametrize("name", sorted(p.stem for p in ROOT.glob("test/unit/*_test.c")))
def test_unit(runs, name):
    done = runs[name]
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "[       OK ]" in done.stdout
