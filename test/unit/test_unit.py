"""Runs each cmocka program, which is built with ASan and UBSan."""

import subprocess

import pytest
from tree import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(p.stem for p in ROOT.glob("test/unit/*_test.c")))
def test_unit(name):
    done = subprocess.run(
        [BUILD / "unit" / name], cwd=ROOT, capture_output=True, errors="replace", timeout=300
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "[       OK ]" in done.stdout
