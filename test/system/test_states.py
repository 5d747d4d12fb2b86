"""States, inferred phases and the phases that OpenMP workers inherit, on real runtimes."""

import os
import subprocess
from collections import Counter

import pytest
from harness import MPI_ENVIRONMENT, PHASOR, needs_root, query_file, run_to_success, sampled
from tree import BUILD, ROOT

pytestmark = needs_root

ENVIRONMENT = {
    **os.environ,
    **MPI_ENVIRONMENT,
    "UCX_TLS": "sm,self",
    # Waiting threads spin, however many share a core.
    "OMP_WAIT_POLICY": "active",
    "KMP_BLOCKTIME": "infinite",
}
AGENT = [f"-I{ROOT}/agent", BUILD / "lib" / "libphasor.a", "-pthread"]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Compiles a file of test/programs, once for each command line."""
    built = {}

    def compile_once(compiler, source, *flags, name="program"):
        key = (compiler, source, *flags)
        if key not in built:
            built[key] = tmp_path_factory.mktemp("states") / name
            command = [compiler, "-O2", "-o", built[key], ROOT / "test" / "programs" / source]
            subprocess.run([*command, *flags], check=True)
        return built[key]

    return compile_once


class Profile:
    """A command under `phasor run`, with the lines of numbers that it printed."""

    def __init__(self, folder, *command):
        self.db = folder / "run.db"
        done = run_to_success([PHASOR, "run", "-o", self.db, "--", *command], env=ENVIRONMENT)
        self.printed = sorted([float(word) for word in line.split()] for line in done.stdout.splitlines())

    def rows(self, *parameters):
        return [row for row in query_file(self.db, "usage", *parameters)["rows"] if row["samples"]]

    def samples(self, by, *filters):
        return Counter({row[by]: row["samples"] for row in self.rows(f"by={by}", *filters)})


def assert_share(samples, names, truth):
    """Within five standard errors, and what a process does as it starts and ends."""
    total, truth = sum(samples.values()), min(max(truth, 0.01), 0.99)
    error = 5 * (truth * (1 - truth) / total) ** 0.5 + 0.04
    assert sum(samples[name] for name in names) / total == pytest.approx(truth, abs=error), samples


def assert_mostly(samples, *names):
    assert sum(samples[name] for name in names) >= 0.9 * sum(samples.values()) - 2, samples


def assert_ranks_wait(profile, state, call):
    """What a rank did not compute, it spent in the runtime."""
    assert [rank for rank, _, _ in profile.printed] == [0, 1]
    for rank, waited_s, all_s in profile.printed:
        assert_share(profile.samples("state", f"rank={rank:.0f}"), [state], waited_s / all_s)
    assert profile.samples("path", "rank=1", f"state={state}")[call] > 0
    assert_mostly(profile.samples("path", "state=compute"), None)
    # The launcher is no rank, and makes no call.
    assert profile.samples("rank", f"state={state}")[None] <= 2


MPI_BUILDS = [
    ("openmpi", "mpicc", "ranks.c"),
    ("openmpi", "mpif90", "ranks.F90", "-DBINDING=mpi"),
    ("mpich", "mpicc", "ranks.c"),
    ("mpich", "mpif90", "ranks.F90", "-DBINDING=mpi_f08"),
]


@pytest.mark.parametrize("how", MPI_BUILDS, ids=lambda how: f"{how[0]}-{how[1]}")
@sampled
def test_rank_that_computes_less_waits_in_mpi(scratch, build, how):
    mpi, compiler, *rest = how
    profile = Profile(scratch, f"mpirun.{mpi}", "-np", "2", build(f"{compiler}.{mpi}", *rest), "12")
    assert_ranks_wait(profile, "mpi", "MPI_Barrier")
    assert_mostly(profile.samples("path", "state=mpi"), "MPI_Init", "MPI_Barrier", "MPI_Finalize")


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
@sampled
def test_own_reduction_is_compute_inside_its_call(scratch, build, mpi):
    program = build(f"mpicc.{mpi}", "ranks.c")
    profile = Profile(scratch, f"mpirun.{mpi}", "-np", "2", program, "5", "reduce")
    rows = profile.rows("by=state,path", "function=compute")
    assert [(row["state"], row["path"]) for row in rows] == [("compute", "MPI_Allreduce")]


@sampled
def test_openshmem_is_shmem_though_mpi_does_the_work(scratch, build):
    # With its memory hooks on, Debian's Open MPI crashes in shmem_finalize.
    launch = ["oshrun", "--mca", "memory", "^patcher", "-np", "2"]
    profile = Profile(scratch, *launch, build("oshcc", "ranks.c", "-DSHMEM"), "12")
    assert_ranks_wait(profile, "shmem", "shmem_barrier_all")
    assert_mostly(profile.samples("state", "rank=1"), "shmem", "compute", "kernel")


def on_both_runtimes(ways, gcc_only):
    """That one way owes nothing to the runtime that the others do not show."""
    return [("gcc", way) for way in ways] + [("clang", way) for way in ways if way != gcc_only]


# The state and the path of the waiting, and the paths of the computing.
TEAM_WAYS = {
    "barriers": ("openmp", "omp_parallel/omp_barrier", {"omp_parallel"}),
    "regions": ("openmp", "omp_parallel/omp_barrier", {"omp_parallel", None}),
    "tasks": ("openmp", "omp_parallel/omp_barrier", {"omp_parallel/omp_barrier/omp_task"}),
    "locks": ("lock", "omp_parallel/lock_wait", {"omp_parallel"}),
    "criticals": ("lock", "omp_parallel/lock_wait", {"omp_parallel"}),
    "spin_locks": ("lock", "omp_parallel/lock_wait", {"omp_parallel"}),
}


@pytest.mark.parametrize("compiler, way", on_both_runtimes(TEAM_WAYS, gcc_only="spin_locks"))
@sampled
def test_openmp_team_computes_or_waits(scratch, build, compiler, way):
    state, waiting_path, computing_paths = TEAM_WAYS[way]
    profile = Profile(scratch, build(compiler, "team.c", "-fopenmp"), way)
    ((computed_s, acquiring_s, all_s),) = profile.printed
    assert_share(profile.samples("state"), ["openmp", "lock"], 1 - computed_s / all_s)
    assert_share(profile.samples("state"), ["lock"], acquiring_s / all_s)
    assert set(profile.samples("state", "function=compute")) == {"compute"}
    assert set(profile.samples("path", "function=compute")) == computing_paths
    assert_mostly(profile.samples("path", f"state={state}"), waiting_path, None)


@sampled
def test_cuda_synchronisation_is_gpu_wait(scratch, build):
    driver = build("gcc", "gpu.c", "-DDRIVER", "-shared", "-fPIC", name="libcuda.so.1")
    profile = Profile(scratch, build("gcc", "gpu.c", driver))
    ((waited_s, all_s),) = profile.printed
    assert_share(profile.samples("state"), ["gpu_wait"], waited_s / all_s)
    assert set(profile.samples("state", "function=cu_poll")) == {"gpu_wait"}
    assert set(profile.samples("state", "function=cuMemcpyDtoHAsync_v2")) == {"compute"}


HEIR_PATHS = {
    "loop": {"solve", "serial"},
    "inner": {"solve", "solve/work"},
    "nested": {"solve", "solve/work"},
    "threads": {"left", "right", None},
}


@pytest.mark.parametrize("compiler, way", on_both_runtimes(HEIR_PATHS, gcc_only="inner"))
@sampled
def test_workers_inherit_the_phases_of_their_starter(scratch, build, compiler, way):
    profile = Profile(scratch, build(compiler, "heirs.c", "-fopenmp", *AGENT), way)
    rows = profile.rows("by=function,path")
    seen = {(row["function"], row["path"]) for row in rows if (row["function"] or "")[:3] == "in_"}
    assert seen == {("in_" + (path or "").replace("/", "_"), path) for path in HEIR_PATHS[way]}


@sampled
def test_daemon_has_the_whole_team_within_the_main_threads_phase(scratch, daemon, build):
    program = daemon.spawn(build("gcc", "heirs.c", "-fopenmp", *AGENT), *["loop"] * 4)
    solve_s = float(program.communicate()[0])
    daemon.catch_up()
    rows = daemon.rows("usage", pid=program.pid, within="solve", state="compute", by="thread")
    assert len(rows) == 4
    # Five standard errors of its 160 samples out of 200.
    assert sum(row["cpu_s"] for row in rows) == pytest.approx(solve_s, rel=0.2)
