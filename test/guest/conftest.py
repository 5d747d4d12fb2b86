"""Builds the x86-64 guest's image while the arm64 guest runs, which takes one core and counts its own time."""

from concurrent.futures import ThreadPoolExecutor

import machine
import pytest


@pytest.fixture(scope="session", autouse=True)
def x86_image(request):
    is_wanted = any("node" in item.fixturenames for item in request.session.items)
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(machine.image) if is_wanted and not machine.why_it_cannot_run() else None
