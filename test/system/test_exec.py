"""`phasor exec` and `phasor run --agent`: what gets wrapped, and that nothing is harmed."""

import re
import shutil
import signal

import pytest
import workloads
from harness import PHASOR, eventually
from preloading import PROGRAMS, PYTHON, calls_by_path, phases, profile, run
from tree import BUILD

EXEC = [PHASOR, "exec", "--"]
SOURCES = PROGRAMS / "preloaded"
LIB = BUILD / "lib"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preloaded")
    script = f"""
        library="-shared -fPIC" here="-L. -Wl,-rpath,$PWD,--no-as-needed"
        cc $library {SOURCES}/stand_in.c -o libserial.so
        cc $library {SOURCES}/stand_in.c -DFOREIGN -Wl,-soname,libforeign.so.1 -o libforeign.so.1
        cc $library {SOURCES}/stand_in.c -DFOREIGN -Wl,-soname,libsite.so.1,--default-symver -o libsite.so.1
        cc {SOURCES}/caller.c $here -l:libsite.so.1 -o site
        cc {SOURCES}/caller.c $here -lserial -o serial
        cc {SOURCES}/caller.c $here -l:libforeign.so.1 -o foreign
        cc $library {SOURCES}/caller.c $here -lserial -o plugin.so
        cc -D_GNU_SOURCE {SOURCES}/prober.c -ldl -o prober
        cc -D_GNU_SOURCE $library {SOURCES}/prober.c -ldl -o prober.so
        cc -static {SOURCES}/caller.c {SOURCES}/stand_in.c -o static
        mpicc.mpich -D_GNU_SOURCE {SOURCES}/prober.c $here -ldl -o prober_with_mpi
        mpicc.mpich $library -DTOOL='"tool"' {SOURCES}/barriers.c -o libtool.so
        mpicc.mpich -O0 -c {SOURCES}/barriers.c
        mpicc.mpich -s barriers.o -o barriers
        mpicc.mpich barriers.o $here -ltool -o with_tool
        mpicc.mpich barriers.o $(pkg-config --libs phasor-mpich) -o with_flag
        mpicc.mpich barriers.o $(pkg-config --libs phasor-mpich-static) -o with_static_flag
    """
    run("sh", "-ec", script, cwd=folder, PKG_CONFIG_PATH=LIB / "pkgconfig")
    return folder


def test_status_signals_and_pid_are_the_commands():
    assert run(*EXEC, "sh", "-c", "exit 7", check=False).returncode == 7
    assert run(*EXEC, "sh", "-c", "kill -TERM $$", check=False).returncode == -signal.SIGTERM
    assert len(set(run("sh", "-c", f"echo $$; exec {PHASOR} exec sh -c 'echo $$'").stdout.split())) == 1


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["no-such-command"], 127, "cannot run no-such-command"),
        (["/"], 126, "cannot run /"),
        ([], 2, "phasor exec [OPTION…] -- COMMAND…"),
        (["--wrappers", "mpi,ptread", "true"], 2, "did you mean “pthread”"),
    ],
)
def test_failures_name_their_cause(arguments, status, message):
    done = run(PHASOR, "exec", *arguments, check=False)
    assert done.returncode == status and message in done.stderr


def test_what_was_preloaded_stays_and_nothing_is_added_twice():
    command = [PHASOR, "exec", "--wrappers", "mpi"]
    done = run(*command, *command, "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6")
    assert done.stdout == f"{LIB.resolve()}/libphasor-preload.so:libm.so.6\n"


def test_prefix_that_cannot_be_preloaded_is_refused(scratch):
    prefix = scratch / "my tools"
    (prefix / "bin").mkdir(parents=True)
    phasor = shutil.copy(PHASOR, prefix / "bin")
    assert "are not installed" in run(phasor, "exec", "true", check=False).stderr
    (prefix / "lib").symlink_to(LIB)
    done = run(phasor, "exec", "true", check=False)
    assert done.returncode == 125 and "cannot hold a space" in done.stderr


def test_static_program_runs_with_a_warning(built):
    assert "unwrapped, since it is linked statically" in run(*EXEC, built / "static").stderr


def test_launcher_shell_and_interpreter_get_no_agent():
    script = "import os; print(*(open(f'/proc/{p}/maps').read() for p in ('self', os.getppid())))"
    for command in (["mpirun.openmpi", "-np", "1"], ["sh", "-c", '"$@"; true', "sh"], []):
        maps = run(*EXEC, *command, PYTHON, "-c", script).stdout
        assert "libphasor-preload.so" in maps and "phasor-agent" not in maps


def test_locks_are_wrapped_for_a_command_that_takes_them_itself(scratch):
    (scratch / "locks.c").write_text(
        "#include <pthread.h>\npthread_mutex_t m;\nint main() { return pthread_mutex_lock(&m); }"
    )
    run("cc", "-pthread", "locks.c", cwd=scratch)
    for launcher, ranks in (([], 1), (workloads.MPIRUN, 2)):
        assert calls_by_path(profile(scratch, *launcher, "./a.out").db) == {"lock_wait": ranks, "lock_hold": ranks}
    for wrappers, is_loaded in (("auto", False), ("auto,pthread", True)):
        output = run(PHASOR, "exec", "--wrappers", wrappers, "env").stdout
        assert ("libphasor-pthread.so" in output) == is_loaded


def test_daemon_gets_the_calls_with_the_programs_sites(built, daemon):
    process = daemon.spawn(*EXEC, built / "barriers")
    assert process.wait() == 0
    ask = {"pid": process.pid, "phase": "MPI_Barrier", "by": "site"}
    eventually(lambda: [(row["calls"], "barriers" in row["site"]) for row in daemon.rows("phases", **ask)] == [(3, True)])


def test_probes_for_mpi_get_the_true_answer(built):
    assert run(*EXEC, built / "prober").stdout == "-1 0\n"
    assert run(*EXEC, built / "prober_with_mpi").stdout == "0 1\n"
    script = f"import ctypes; ctypes.CDLL('{built}/prober.so').main()"
    assert run(*EXEC, PYTHON, "-c", script).stdout == "0 0\n"


def test_mpi_without_wrappers_runs_and_the_answer_says_why(built):
    done = profile(built, "sh", "-c", "./foreign && ./serial", PHASOR_EXPLAIN=1)
    answer = phases(done.db)
    assert answer["rows"] == [] and answer["quality"]["unwrapped_mpi"] == 1
    assert "libforeign.so.1 runs unwrapped: no installed wrappers fit it" in done.stderr


@pytest.mark.parametrize(
    "program, before, tool_calls",
    [
        ("with_flag", [], 0),
        ("with_static_flag", [], 0),
        ("with_tool", [], 3),
        ("barriers", ["env", "LD_PRELOAD=./libtool.so", *EXEC], 3),
        ("barriers", ["sh", "-c", 'LD_PRELOAD=./libtool.so:$LD_PRELOAD "$0"'], 3),
    ],
)
def test_calls_count_once_beside_other_wrappers(built, program, before, tool_calls):
    done = profile(built, *before, f"./{program}", options=[] if PHASOR in before else ["--agent"])
    assert calls_by_path(done.db) == {"MPI_Init": 1, "MPI_Barrier": 3, "MPI_Finalize": 1}
    assert done.stdout.count("tool\n") == tool_calls
    assert not phases(done.db)["quality"].get("unwrapped_mpi")


def test_sites_prefix_is_searched_and_wrappers_that_do_not_load_are_explained(built, scratch):
    """The site's MPI has symbol versions, so only the site's own stubs can notice it."""
    (scratch / "lib/phasor").mkdir(parents=True)
    manifest = scratch / "lib/phasor/site.wrappers"
    manifest.write_text(f"kind mpi\nlibrary gone.so\nfits libsite.so.1 {built}/libsite.so.1\nsymbol MPI_Pcontrol\n")
    run(BUILD / "share/phasor/build-preload", scratch)
    site = {"PHASOR_WRAPPER_PATH": scratch, "PHASOR_EXPLAIN": 1}
    done = profile(built, "sh", "-c", "./site && ./barriers", **site)
    assert re.search(r"runs unwrapped: .*gone.so: cannot open", done.stderr)
    assert calls_by_path(done.db)["MPI_Barrier"] == 3
    assert re.search(r"yes +wrappers +site, .*openmpi", run(PHASOR, "doctor", check=False, PHASOR_RUN_DIR=scratch, **site).stdout)


def test_plugins_keep_their_own_mpi(built):
    """MPICH and a stand-in, both loaded with RTLD_LOCAL, and called in turn."""
    run("mpicc.mpich", "-shared", "-fPIC", SOURCES / "barriers.c", "-o", "real.so", cwd=built)
    script = "from ctypes import CDLL\nfor n in 'plugin', 'real', 'plugin': assert not CDLL(f'./{n}.so').main()"
    done = profile(built, PYTHON, "-c", script)
    assert calls_by_path(done.db) == {"MPI_Init": 1, "MPI_Barrier": 3, "MPI_Finalize": 1}


def test_stripped_openshmem_program_has_exact_counts(scratch):
    run("oshcc", "-O2", "-s", "-D_GNU_SOURCE", PROGRAMS / "wrapped/shmem_cases.c", cwd=scratch)
    oshrun = "oshrun --mca osc ^ucx --mca memory ^patcher -np 2".split()
    done = profile(scratch, *oshrun, *EXEC, "./a.out", options=(), UCX_TLS="sm,self")
    rows = phases(done.db, "by=rank,phase")["rows"]
    totals = {(row["rank"], row["phase"]): (row["calls"], row["bytes"] or 0) for row in rows}
    for pe in (0, 1):
        assert totals[pe, "shmem_int_put"] == (1000, 1024000)
        assert totals[pe, "shmem_long_get"] == (100, 6400)
        assert totals[pe, "shmem_barrier_all"] == (10, 0)


def lammps(folder):
    command = [*workloads.MPIRUN, "lmp", "-in", workloads.melt(folder, 50), "-log", "none"]
    return command, lambda output: re.findall(r"(?m)^ +\d+ +[-\d. ]+$", output), "MPI_Send"


def gromacs(folder):
    command = [*workloads.gromacs(folder, 10), "-reprod"]
    return command, lambda _: (folder / "ener.edr").read_bytes(), "omp_parallel"


def mpi4py(folder):
    script = """from mpi4py import MPI
world = MPI.COMM_WORLD
results = world.gather((world.allreduce(world.rank + 1), world.sendrecv([world.rank], 1 - world.rank)))
if results: print(results)"""
    return [*workloads.MPIRUN, PYTHON, "-c", script], lambda output: output, "MPI_Gatherv"


def hpcc(folder):
    def results(_):
        report = (folder / "hpccoutf.txt").read_text()
        (folder / "hpccoutf.txt").unlink()
        assert "Success=1" in report
        return re.findall(r"(?m)^(?:HPL_(?:N|Anorm.|Bnorm.)|\w+_Errors|MPIFFT_maxErr)=.*", report)

    command = workloads.hpcc(folder)
    (folder / "hpccmemf.txt").write_text("Total=2\n")
    return command, results, "MPI_Alltoall"


@pytest.mark.parametrize("workload", [lammps, gromacs, mpi4py, hpcc])
def test_real_programs_give_the_same_results_wrapped(scratch, workload):
    command, results, call = workload(scratch)
    # Ranks that spin take twenty times as long if they have to share a core.
    bare = results(run(*command, cwd=scratch, OMPI_MCA_mpi_yield_when_idle=1).stdout)
    done = profile(scratch, *command, OMPI_MCA_mpi_yield_when_idle=1)
    assert bare and results(done.stdout) == bare
    assert calls_by_path(done.db)[call] > 0
