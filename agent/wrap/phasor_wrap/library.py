"""Asks a compiler wrapper which runtime it stands for, and what that declares and defines."""
import re
import shutil
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Set

from . import header, tools
from .tools import Failure

# OpenSHMEM is first, because its compiler wrapper often links an MPI too.
WITNESSES = {"shmem": "shmem_barrier_all", "mpi": "MPI_Init"}
FORTRAN_NAMES = {"mpicc": ["mpifort", "mpif90"], "mpiicc": ["mpiifort"], "mpiicx": ["mpiifx"]}

Definitions = Dict[Path, Set[str]]


class Runtime(NamedTuple):
    kind: str
    usual_name: str
    path: Path
    functions: List[header.Function]  # those that are both declared and defined
    defined: Set[str]


def linked_libraries(compiler: List[str], source: Path, text: str) -> Definitions:
    """The linker knows best which files a compiler wrapper's flags lead to."""
    source.write_text(text)
    trace = tools.run([compiler[0], source, "-Wl,--no-as-needed,--trace", *compiler[1:], "-o",
                       source.with_suffix(".out")], "link a program")
    paths = {Path(word).resolve() for word in re.split(r"[()\n]", trace) if "/" in word}
    return {path: tools.functions_of(path) for path in sorted(paths) if tools.is_library(path)}


def find_runtime(compiler: List[str], kind: Optional[str], support: Path, work: Path) -> Runtime:
    kinds = [kind] if kind else list(WITNESSES)
    libraries = linked_libraries(compiler, work / "probe.c", "int main(void) { return 0; }\n")
    found = [(kind, path) for kind in kinds for path, names in libraries.items()
             if WITNESSES[kind] in names]
    if not found:
        raise Failure(f"no library that {compiler[0]} links defines "
                      f"{' or '.join(WITNESSES[kind] for kind in kinds)}; give a compiler wrapper "
                      "such as mpicc or oshcc, or a compiler with its -I, -L and -l flags")
    kind, path = found[0]
    text = tools.run([*compiler, "-E", "-dD", support / f"{kind}_headers.h"], f"read {kind}.h")
    defined = set().union(*libraries.values())
    usual_name = kind
    for macro, name in ("OPEN_MPI", "openmpi"), ("MPICH_VERSION", "mpich"):
        if kind == "mpi" and f"#define {macro} " in text:
            usual_name = name
    return Runtime(kind, usual_name, path,
                   [function for function in header.functions(text) if function.name in defined],
                   defined)


def fortran_beside(c_compiler: str) -> Optional[str]:
    path = Path(shutil.which(c_compiler) or c_compiler)
    siblings = (path.with_name(path.name.replace(c_name, name, 1))
                for c_name, names in FORTRAN_NAMES.items() if c_name in path.name for name in names)
    return next((str(sibling) for sibling in siblings if sibling.exists()), None)


def find_bindings(compiler: List[str], runtime: Runtime, work: Path) -> Definitions:
    """The libraries that hold the runtime's Fortran bindings."""
    libraries = linked_libraries(compiler, work / "probe.f90", "end\n")
    if runtime.path not in libraries:
        raise Failure(f"{compiler[0]} belongs to another MPI: it does not link {runtime.path}")
    return {path: names for path, names in libraries.items()
            if any(name.startswith("mpi_comm_rank_") for name in names)}
