"""The MPI and OpenSHMEM wrappers, linked into programs that say what each of their calls moves."""

import os
import re
import shlex
import subprocess
from collections import Counter

import pytest
from harness import MPI_ENVIRONMENT, PHASOR, query_file
from tree import BUILD, ROOT

SOURCES = ROOT / "test/programs/wrapped"
WRAP = BUILD / "bin/phasor-wrap"
ENVIRONMENT = {**os.environ, **MPI_ENVIRONMENT, "UCX_TLS": "sm,self", "OMPI_MCA_osc": "^ucx"}
OSHRUN = ["oshrun", "--mca", "memory", "^patcher", "-np", "2"]

both_mpis = pytest.mark.parametrize("mpi", ["openmpi", "mpich"])


def link_flags(package, prefix=BUILD):
    environment = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    command = ["pkg-config", "--libs", f"phasor-{package}"]
    return shlex.split(subprocess.check_output(command, env=environment, text=True))


def build(folder, compiler, source, *flags, output="program"):
    command = [compiler, "-g", "-pthread", "-Wl,--as-needed", SOURCES / source, *flags, "-o", output]
    subprocess.run(command, cwd=folder, check=True)
    return folder / output


def mpirun(mpi, *command, ranks=3):
    return [f"mpirun.{mpi}", "-np", str(ranks), *command]


def line_of(source, text):
    lines = (SOURCES / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


class Run:
    """A recorded command, with its claims."""

    def __init__(self, folder, command, **environment):
        self.db = folder / "run.db"
        done = subprocess.run(
            [PHASOR, "run", "-o", self.db, "--", *command],
            env={**ENVIRONMENT, **environment},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        self.errors = done.stderr
        self.claimed = Counter()
        for path in folder.glob("claims.*"):
            for name, *numbers in map(str.split, path.read_text().splitlines()):
                peer, calls, size = map(int, numbers)
                tally(self.claimed, int(path.suffix[1:]), name, None if peer < 0 else peer, calls, size)
        assert self.claimed

    def rows(self, view, *parameters):
        return query_file(self.db, view, "limit=10000", *parameters)["rows"]

    def recorded(self):
        totals = Counter()
        for row in self.rows("phases", "by=pid,phase"):
            tally(totals, row["pid"], row["phase"], None, row["calls"] or 0, 0)
        for row in self.rows("traffic", "by=pid,phase,peer"):
            tally(totals, row["pid"], row["phase"], row["peer"], 0, row["bytes"])
        return +totals

    def check_claims(self, unclaimed=()):
        recorded = {key: n for key, n in self.recorded().items() if key[1] not in unclaimed}
        assert recorded == +self.claimed

    def sites(self, phase, *filters):
        return self.rows("phases", "by=site", f"phase={phase}", *filters)

    def matrix(self):
        rows = self.rows("traffic", "by=rank,peer")
        return {(row["rank"], row["peer"]): row["bytes"] for row in rows if row["peer"] is not None}


def tally(totals, pid, name, peer, calls, size):
    totals[pid, name, "calls"] += calls
    totals[pid, name, "bytes", peer] += size


def check_puts_and_late_barriers(run):
    run.check_claims(unclaimed=["shmem_init"])
    pid, waited_s = re.search(r"PE 1 is (\d+) and waited (\S+)", run.errors).groups()
    (row,) = run.sites("shmem_barrier_all", f"pid={pid}")
    assert line_of("shmem_cases.c", "the late one") in row["site"]
    assert row["wall_s"] == pytest.approx(float(waited_s), rel=0.05, abs=0.04)


def test_openshmem_by_link_flag(scratch):
    program = build(scratch, "oshcc", "shmem_cases.c", *link_flags("shmem"))
    check_puts_and_late_barriers(Run(scratch, [*OSHRUN, program]))


def test_static_openshmem_without_a_profiling_interface(scratch):
    library = [f"-I{SOURCES}/tiny_shmem", f"-L{scratch}", "-ltiny", "-pthread"]
    subprocess.run(["cc", "-c", *SOURCES.glob("tiny_shmem/*.c")], cwd=scratch, check=True)
    subprocess.run(["ar", "rcs", "libtiny.a", "shmem.o", "layered.o"], cwd=scratch, check=True)
    subprocess.run([WRAP, "--prefix", scratch / "my site", "--name", "tiny", "cc", *library], check=True)
    flags = link_flags("tiny-static", scratch / "my site")
    program = build(scratch, "cc", "shmem_cases.c", "-static", *flags, *library)
    check_puts_and_late_barriers(Run(scratch, [program]))


@both_mpis
def test_each_kind_of_mpi_call(scratch, mpi):
    program = build(scratch, f"mpicc.{mpi}", "mpi_cases.c", "-w", *link_flags(mpi))
    Run(scratch, mpirun(mpi, program, scratch / "file"), OMPI_MCA_io="romio321").check_claims()


@pytest.mark.parametrize("mpi, source", [("mpich", "session.c"), ("openmpi", "spawn.c")])
def test_peers_outside_mpi_comm_world(scratch, mpi, source):
    program = build(scratch, f"mpicc.{mpi}", source, *link_flags(mpi))
    command = mpirun(mpi, program, ranks=2 if source == "session.c" else 1)
    Run(scratch, command, OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo").check_claims()


RING = {(0, 2): 800, (1, 0): 1600, (2, 1): 2400}


def test_ring_agrees_with_open_mpis_monitoring(scratch):
    program = build(scratch, "mpicc.openmpi", "ring.c", *link_flags("openmpi"))
    monitoring = {
        "OMPI_MCA_pml": "ob1,monitoring",
        "OMPI_MCA_pml_monitoring_enable": "2",
        "OMPI_MCA_pml_monitoring_enable_output": "3",
        "OMPI_MCA_pml_monitoring_filename": str(scratch / "monitored"),
    }
    run = Run(scratch, mpirun("openmpi", program), **monitoring)
    run.check_claims()
    text = "".join(path.read_text() for path in scratch.glob("monitored.*"))
    lines = re.findall(r"^E\t(\d+)\t(\d+)\t(\d+) bytes", text, re.MULTILINE)
    assert {(int(a), int(b)): int(n) for a, b, n in lines} == RING == run.matrix()


def test_ring_through_wrap_in_mpich(scratch):
    program = build(scratch, "mpicc.mpich", "ring.c", *link_flags("mpich-static"))
    run = Run(scratch, mpirun("mpich", program))
    run.check_claims()
    assert run.matrix() == RING


@pytest.mark.parametrize("mpi, package", [("openmpi",) * 2, ("mpich",) * 2, ("openmpi", "openmpi-static")])
def test_ring_in_each_fortran_interface(scratch, mpi, package):
    flags = ["-w", "-fallow-argument-mismatch", "-ffree-line-length-none", *link_flags(package)]
    run = Run(scratch, mpirun(mpi, build(scratch, f"mpif90.{mpi}", "ring.F90", *flags)))
    run.check_claims()
    assert run.matrix() == {pair: size * 9 // 10 + 240 for pair, size in RING.items()}
    sites = [row["site"] for row in run.sites("MPI_Sendrecv")]
    assert len(sites) == 3 and all("with_" in site and "ring.F90:" in site for site in sites)


@pytest.mark.parametrize("place", ["before", "after"])
def test_another_profiler_keeps_working(scratch, place):
    profiler = [build(scratch, "mpicc.openmpi", "profiler.c", "-shared", "-fPIC", output="other.so")]
    ours = link_flags("openmpi")
    program = build(scratch, "mpicc.openmpi", "ring.c", *(profiler + ours if place == "before" else ours + profiler))
    run = Run(scratch, mpirun("openmpi", program, ranks=2))
    run.check_claims()
    assert run.errors.count("profiler: 10 sends, step 2.5\n") == 2


def test_disabled_wrappers_record_nothing(scratch):
    program = build(scratch, "mpicc.mpich", "ring.c", *link_flags("mpich"))
    assert not Run(scratch, mpirun("mpich", program, ranks=2), PHASOR_DISABLE="1").recorded()


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ([], "name a compiler"),
        (["no-such-cc"], "cannot run no-such-cc"),
        (["cc"], "no library that cc links defines shmem_barrier_all or MPI_Init"),
        (["cc", "-lno-such-library"], "no-such-library"),
        (["--name", "../up", "mpicc.mpich"], "--name takes"),
        (["--fortran", "mpif90.openmpi", "mpicc.mpich"], "belongs to another MPI"),
    ],
)
def test_phasor_wrap_names_what_is_wrong(scratch, arguments, complaint):
    done = subprocess.run([WRAP, "--prefix", scratch, *arguments], capture_output=True, text=True)
    assert done.returncode != 0 and complaint in done.stderr and "Traceback" not in done.stderr
    assert not list(scratch.glob("lib/libphasor-*"))
