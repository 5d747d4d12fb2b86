"""The OpenMP and pthread wrappers on real programs, by link flag, preloaded and linked statically."""

import os
import subprocess
from collections import Counter

import pytest
from harness import PHASOR, needs_root, query_file
from tree import BUILD, ROOT

pytestmark = needs_root

PROGRAMS = ROOT / "test" / "programs"
LIB = BUILD / "lib"
ROUTES = ["link", "preload", "static"]
ENVIRONMENT = {
    **os.environ,
    "PKG_CONFIG_PATH": str(LIB / "pkgconfig"),
    "OMP_CANCELLATION": "true",
    "OMP_WAIT_POLICY": "passive",
}
TEAM = 3


def output(*command, **environment):
    done = subprocess.run(
        command, env={**ENVIRONMENT, **environment}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def preloading(*names):
    return ["env", "LD_PRELOAD=" + " ".join(str(LIB / f"libphasor-{name}.so") for name in names)]


def library_of(compiler, name):
    return output(compiler, f"-print-file-name={name}").strip()


class Builder:
    """Compiles each source once, and links it for any route."""

    def __init__(self, folder):
        self.folder = folder
        self.made = {}

    def make(self, *command, name="made"):
        key = (name, *command)
        if key not in self.made:
            self.made[key] = self.folder / str(len(self.made)) / name
            self.made[key].parent.mkdir()
            output(*command, "-o", self.made[key])
        return self.made[key]

    def command(self, route, wrappers, compiler, source, defines=(), libraries=None):
        flags = ["-O2", "-g1", "-D_GNU_SOURCE", f"-I{ROOT}/agent", "-fopenmp", *defines]
        link = [compiler, self.make(compiler, *flags, "-c", PROGRAMS / source, name="program.o")]
        if route == "static":
            link += output("pkg-config", "--libs", *(f"phasor-{n}-static" for n in wrappers)).split()
            # libomp has no archive, and libgfortran's crashes in programs with threads.
            link += ["-static"] if compiler in ("gcc", "g++") else []
        else:
            if route == "link":
                link += output("pkg-config", "--libs", *(f"phasor-{n}" for n in wrappers)).split()
            link += [f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lphasor"]
        program = self.make(*link, *(libraries or ["-fopenmp"]), name="program")
        return [*preloading(*wrappers), program] if route == "preload" else [program]

    def library(self, source, *flags, name):
        return self.make("gcc", "-O2", "-shared", "-fPIC", PROGRAMS / source, *flags, name=name)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("threads"))


class Run:
    def __init__(self, folder, *command, **environment):
        self.db = folder / "run.db"
        self.db.unlink(missing_ok=True)
        self.printed = output(PHASOR, "run", "-o", self.db, "--", *command, **environment)
        answer = query_file(self.db, "phases", "by=path")
        assert not [name for name in answer["quality"] if "phases_" in name and answer["quality"][name]]
        assert not answer["quality"].get("unmatched_ends")
        self.paths = {row["path"]: row for row in answer["rows"]}

    def calls(self, within=None):
        """Of each of the wrappers' phases."""
        counts = Counter()
        for path, row in self.paths.items():
            names = path.split("/")
            if within in [None, *names[:-1]] and names[-1].startswith(("omp", "lock_", "cond_", "barrier_")):
                counts[names[-1]] += row["calls"]
        return dict(+counts)

    def calls_at(self, source, mark, phase):
        """At the line of that source which ends with "site: MARK"."""
        lines = (PROGRAMS / source).read_text().splitlines()
        (line,) = [n for n, text in enumerate(lines, 1) if text.endswith(f"/* site: {mark} */")]
        rows = query_file(self.db, "phases", "by=site", f"phase={phase}")["rows"]
        return sum(row["calls"] for row in rows if f"({source}:{line})" in str(row["site"]))


def only(counts, *names):
    return [counts.get(name, 0) for name in names]


def check_openmp(run, runtime):
    assert run.calls("barriers") == {"omp_parallel": 5 * TEAM, "omp_barrier": 10 * TEAM}
    assert run.paths["barriers"]["calls"] == 1
    assert only(run.calls("loops"), "omp_parallel", "omp_task") == [5 * TEAM, TEAM]
    assert run.paths["nested/omp_parallel/inner/omp_parallel"]["calls"] == 4
    assert run.paths["nested/inner/omp_parallel"]["calls"] == 4 * (TEAM - 1)
    assert run.paths["nested/omp_parallel"]["calls"] == 3
    assert run.calls("cancelled")["omp_parallel"] == TEAM
    assert only(run.calls("locks"), "lock_wait", "lock_hold") == [400 * TEAM] * 2
    assert only(run.calls("recursive"), "omp_task", "omp_taskwait") == [8360, 4180]
    assert run.calls("untied")["omp_task"] == 50
    assert run.calls("taskloops")["omp_task"] == 12
    assert run.calls("detached").get("omp_task") == (None if runtime == "both" else 2)
    assert not [path for path in run.paths if path.count("omp_task/") > 1]
    for mark, phase, calls in [
        ("barrier", "omp_barrier", 5 * TEAM),
        ("lock", "lock_hold", 100 * TEAM),
        ("task", "omp_task", 4180),
        ("taskloop", "omp_task", 7),
    ]:
        assert run.calls_at("openmp_cases.c", mark, phase) == calls
    if runtime == "libgomp":
        assert run.calls("shares") == {"omp_parallel": TEAM, "omp_barrier": 5 * TEAM}
        assert run.calls("old") == {"omp_parallel": TEAM, "omp_barrier": TEAM}

    # Once the workers go on to another region, and once they sleep until the process ends.
    region_s = sum(map(float, run.printed.split()))
    assert run.paths["uneven/omp_parallel"]["wall_s"] < 1.02 * TEAM * region_s
    assert run.paths["uneven/omp_parallel"]["wall_s"] > 0.98 * TEAM * 0.12
    assert run.paths["uneven/omp_parallel/omp_barrier"]["calls"] == 2 * TEAM


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("compiler, runtime", [("gcc", "libgomp"), ("clang", "libomp")])
def test_openmp_constructs_are_counted_exactly(builder, scratch, route, compiler, runtime):
    command = builder.command(route, ["openmp"], compiler, "openmp_cases.c")
    check_openmp(Run(scratch, *command), runtime)


def test_gcc_code_on_libomp_is_counted_once(builder, scratch):
    libomp = [library_of("clang", "libomp.so.5")]
    command = builder.command("preload", ["openmp"], "gcc", "openmp_cases.c", (), libomp)
    check_openmp(Run(scratch, *command, "without-events"), "both")


@pytest.mark.parametrize("route", ROUTES)
def test_fortran_locks_are_counted_exactly(builder, scratch, route):
    run = Run(scratch, *builder.command(route, ["openmp"], "gfortran", "openmp_locks.f90"))
    assert run.calls() == {"omp_parallel": 3, "omp_barrier": 3, "lock_wait": 450, "lock_hold": 450}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_samples_of_a_wrapped_team_have_its_phases_once(builder, scratch, compiler):
    run = Run(scratch, *builder.command("link", ["openmp"], compiler, "openmp_cases.c"), "busy")
    rows = query_file(run.db, "usage", "by=path,state", "within=busy")["rows"]
    rows = [{**row, "path": row["path"].split("/")} for row in rows]
    in_tasks = [row for row in rows if row["path"][:2] == ["busy", "omp_parallel"] and row["path"][-1] == "omp_task"]
    assert sum(row["cpu_s"] for row in rows if len(set(row["path"])) < len(row["path"])) < 0.02
    assert sum(row["cpu_s"] for row in in_tasks if row["state"] in ("compute", "kernel")) > 0.1


def test_plugins_keep_their_own_runtimes(builder, scratch):
    """One has libgomp, and one a renamed copy as Python's wheels do. Either may come first."""
    original = library_of("gcc", "libgomp.so.1")
    copy = scratch / "libgomp-a3.1"
    with open(original, "rb") as file:
        copy.write_bytes(file.read().replace(b"libgomp.so.1\0", b"libgomp-a3.1\0"))
    code = builder.make("gcc", "-O2", "-fPIC", "-fopenmp", "-c", PROGRAMS / "openmp_plugin.c")
    plugins = [
        builder.make("gcc", "-shared", code, runtime, f"-Wl,-rpath,{scratch}", name="plugin.so")
        for runtime in (original, copy, library_of("clang", "libomp.so.5"))
    ]
    script = """
import _ctypes, ctypes, os, sys
for mode in (os.RTLD_LAZY, os.RTLD_NOW):
    plugins = [ctypes.CDLL(path, handle=_ctypes.dlopen(path, mode)) for path in sys.argv[1:]]
    ctypes.CDLL("libgomp.so.1", os.RTLD_GLOBAL)
    assert [plugin.add_thread_numbers() for plugin in plugins] == [3] * len(plugins)
"""
    python = [*preloading("openmp", "pthread"), "/usr/bin/python3", "-Sc", script]
    for order in (plugins, plugins[::-1]):
        counts = Run(scratch, *python, *order).calls()
        assert only(counts, "omp_parallel", "omp_barrier") == [9 * TEAM, 18 * TEAM]


def test_another_ompt_tool_keeps_working(builder, scratch):
    tool = builder.library("threads_guests.c", name="libtool.so")
    command = builder.command("link", ["openmp"], "clang", "openmp_cases.c")
    assert "other tool" in output(*command, "busy", OMP_TOOL_LIBRARIES=str(tool))
    both = f"{LIB}/libphasor-openmp.so {tool}"
    assert "other tool" in output(*command, "busy", LD_PRELOAD=both)


@pytest.mark.parametrize("route", ROUTES)
def test_pthread_calls_are_counted_exactly(builder, scratch, route):
    runtime = builder.library("threads_guests.c", name="libmpi.so")
    extras = () if route == "static" else (["-DLOCKING_ALLOCATOR"], ["-Wl,--no-as-needed", runtime])
    run = Run(scratch, *builder.command(route, ["pthread"], "gcc", "lock_cases.c", *extras))

    assert run.calls("contended") == {"lock_wait": 15000, "lock_hold": 15000, "barrier_wait": 3}
    assert run.calls_at("lock_cases.c", "lock", "lock_wait") == 15000
    assert run.calls("forms") == {"lock_wait": 7, "lock_hold": 4, "cond_wait": 2}
    assert run.calls("kinds") == {"lock_wait": 7, "lock_hold": 4}
    assert run.calls("old")["cond_wait"] == 1
    assert run.calls("child") == {"lock_wait": 1, "lock_hold": 1}
    assert run.calls("runtime") == {} and run.paths["runtime"]["calls"] == 3 - (route == "static")
    assert run.paths["cancelled/cond_wait"]["wall_s"] > 0.029
    assert {
        "kinds/lock_hold/still_held",
        "lock_hold/holds_one",
        "handed_over/lock_hold",
        "cancelled/lock_hold/cleanup",
        "child",
        "holds_none",
    } <= set(run.paths)
    assert not [path for path in run.paths if "lock_hold/cond_wait" in path]


@pytest.mark.parametrize("compiler, routes", [("g++", ROUTES), ("clang++", ["preload"])])
def test_results_are_the_same_wrapped_as_bare(builder, scratch, compiler, routes):
    arguments = (["openmp", "pthread"], compiler, "threads_stress.cc")
    for seed, route in enumerate(routes, 1):
        bare = output(*builder.command("bare", *arguments), str(seed))
        command = [*builder.command(route, *arguments), str(seed)]
        assert output(*command, PHASOR_DISABLE="1") == bare
        run = Run(scratch, *command)
        assert run.printed == bare
        _, tasks, locks = map(int, bare.split())
        assert run.calls()["omp_task"] == tasks
        # Linked statically, the unwinder's locks cannot be told from the program's.
        assert 0 <= run.calls()["lock_hold"] - locks <= (4 if route == "static" else 0)


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["pie", "no-pie"])
def test_static_flags_count_once_when_preloaded_too(scratch, flags):
    (scratch / "both.c").write_text(
        "#include <pthread.h>\npthread_mutex_t m;\nint main() {\n#pragma omp parallel num_threads(2)\n"
        "#pragma omp critical\n{ pthread_mutex_lock(&m); pthread_mutex_unlock(&m); } }"
    )
    flags = flags + output("pkg-config", "--libs", "phasor-openmp-static", "phasor-pthread-static").split()
    output("gcc", "-fopenmp", scratch / "both.c", *flags, "-o", scratch / "both")
    run = Run(scratch, *preloading("openmp", "pthread"), scratch / "both")
    assert run.calls() == {"omp_parallel": 2, "omp_barrier": 2, "lock_wait": 4, "lock_hold": 4}


def test_programs_without_threads_are_unharmed(scratch):
    script = "ls / | sort | head -1; /usr/bin/python3 -Sc 'print(1)'; exit 0"
    assert output(*preloading("openmp", "pthread"), "sh", "-c", script) == output("sh", "-c", script)
