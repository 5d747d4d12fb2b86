"""The programs of Debian's that tests and benchmarks run, each for a few seconds."""

import subprocess
from pathlib import Path

from harness import MELT

MPIRUN = ["mpirun.openmpi", "-np", "2"]
PYTHON_WORK = """
import argparse, ast, hashlib, inspect, json, re, time, zlib
text = inspect.getsource(argparse)
while time.process_time() < 1.5:
    compile(ast.parse(text), "argparse", "exec")
    json.loads(json.dumps(re.findall(r"\\w+", text)))
    hashlib.sha256(zlib.compress(text.encode()))
"""


def melt(folder, steps, most_s=3600):
    script = folder / f"in.melt.{steps}"
    lines = Path(MELT).read_text().splitlines()
    run = f"timer timeout {most_s}\nrun {steps}\n"
    script.write_text("".join(run if x.startswith("run") else f"{x}\n" for x in lines))
    return script


def lammps(folder, steps, most_s=3600):
    script = melt(folder, steps, most_s)
    return [*MPIRUN, "lmp", "-in", script, "-log", "none", "-screen", "none"]


def hpcc(folder):
    """On two ranks, which start in that folder and share 12 MiB."""
    (folder / "hpccmemf.txt").write_text("Total=12\n")
    return [*MPIRUN, "hpcc"]


def gromacs(folder, steps):
    """A box of water, from the files that GROMACS comes with."""
    (folder / "water.top").write_text(
        '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n'
        "[ system ]\nwater\n[ molecules ]\n"
    )
    (folder / "water.mdp").write_text(
        f"nsteps = {steps}\ndt = 0.001\ncoulombtype = PME\ntcoupl = v-rescale\n"
        "tc-grps = System\ntau-t = 0.1\nref-t = 300\ngen-vel = yes\ngen-seed = 1\nld-seed = 1\n"
    )
    for arguments in (
        "solvate -cs spc216.gro -box 3 3 3 -o water.gro -p water.top",
        "grompp -f water.mdp -c water.gro -p water.top -o water.tpr",
    ):
        subprocess.run(["gmx", *arguments.split()], cwd=folder, capture_output=True, check=True)
    return "gmx -nobackup mdrun -s water.tpr -ntmpi 1 -ntomp 2 -notunepme -noconfout".split()


REAL = {
    "LAMMPS": lambda folder: lammps(folder, 1200),
    "GROMACS": lambda folder: gromacs(folder, 300),
    "hpcc": hpcc,
    "Python": lambda _: ["/usr/bin/python3", "-c", PYTHON_WORK],
}
