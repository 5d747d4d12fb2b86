"""Kokkos's and NVTX's annotations, and Python's phases. test_install.py has Fortran's."""

from pathlib import Path

import pytest
from harness import PHASOR
from preloading import PROGRAMS, PYTHON, calls_by_path, profile, run
from tree import BUILD

NVTX_HEADERS = Path("/usr/local/cuda/include")


def test_kokkos_regions_sections_and_kernels_are_phases(scratch):
    run("c++", "-isystem/usr/include/trilinos", PROGRAMS / "kokkos.cc", "-ltrilinos_kokkoscore", cwd=scratch)
    calls = calls_by_path(profile(scratch, "./a.out").db)
    assert {path: count for path, count in calls.items() if count and "Kokkos::" not in path} == {
        "solve": 1, "solve/fill": 3, "solve/sum": 3, "solve/scan": 1,
        "solve/section": 1, "section/late": 1, "last": 1,
    }  # fmt: skip
    assert calls["solve/Kokkos::deep_copy"] == 1 and calls["solve/Kokkos::fence"] >= 1

    (scratch / "tool.c").write_text('int puts(); void kokkosp_init_library() { puts("mine"); }')
    run("cc", "-shared", "-fPIC", "-w", "tool.c", "-o", "tool.so", cwd=scratch)
    for command in (
        ["env", "KOKKOS_PROFILE_LIBRARY=./tool.so", "./a.out"],
        ["./a.out", "--kokkos-tools-library=./tool.so"],
    ):
        assert "mine\n" in run(PHASOR, "exec", *command, cwd=scratch).stdout


@pytest.mark.parametrize("flags", [[], ["-DREAL_NVTX", f"-I{NVTX_HEADERS}"]], ids=["own", "NVIDIA's"])
def test_nvtx_ranges_are_phases(scratch, flags):
    if flags and not (NVTX_HEADERS / "nvtx3").exists():
        pytest.skip("the CUDA toolkit's NVTX headers are not installed")
    run("cc", "-pthread", *flags, PROGRAMS / "nvtx.c", "-ldl", cwd=scratch)
    calls = calls_by_path(profile(scratch, "./a.out").db)
    assert {path for path, count in calls.items() if count == 1 and "deep" not in path} == {
        "a", "a/é€😀", "a/lib:registered", "lib:registered/event",
        "first", "first/second", "second/third", "lib:wide", "last",
    }  # fmt: skip
    assert calls["deep"] == calls["deep/deep"] == 1


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "NVTX_INJECTION64_PATH"])
def test_tool_that_the_user_named_stays(variable):
    done = run(PHASOR, "exec", "printenv", variable, **{variable: "mine.so"})
    assert done.stdout == "mine.so\n" and f"{variable} names another tool" in done.stderr


def test_python_phases_follow_exceptions_generators_threads_and_tasks(scratch):
    done = profile(scratch, PYTHON, "-B", PROGRAMS / "phases.py", options=(), PYTHONPATH=BUILD / "lib/phasor/python")
    assert {path: count for path, count in calls_by_path(done.db).items() if count} == {
        "recurse": 1, "recurse/recurse": 1,
        "generate": 1, "between": 1, "generate/caught": 1, "returned 3": 1,
        "outer": 1, "outer/held": 1, "held/inside": 1, "größe": 1,
        "task": 500, "task/stream": 500, "task/item": 1000,
    }  # fmt: skip
