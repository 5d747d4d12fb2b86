"""The programs that the benchmarks run, each for a few seconds."""

import subprocess
from pathlib import Path

from harness import MELT

HERE = Path(__file__).resolve().parent


def compiled(name, folder, *flags):
    program = folder / name
    subprocess.run(
        ["cc", "-O3", "-D_GNU_SOURCE", "-pthread", *flags, HERE / f"{name}.c", "-o", program],
        check=True,
    )
    return program


def lammps(folder, steps):
    script = folder / f"in.melt.{steps}"
    lines = Path(MELT).read_text().splitlines()
    script.write_text("".join(f"run {steps}\n" if x.startswith("run") else f"{x}\n" for x in lines))
    return ["mpirun.openmpi", "-np", "2", "lmp", "-in", script, "-log", "none", "-screen", "none"]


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
