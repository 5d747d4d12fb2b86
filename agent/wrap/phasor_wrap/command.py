"""The command line of phasor-wrap, and the order of its steps."""
import argparse
import re
import shlex
import sys
import tempfile
from pathlib import Path
from typing import List, Optional

from . import build, library, source, table, tools
from .prefix import Destination
from .tools import Failure

DATA = Path(__file__).resolve().parent.parent
TAKEN_NAMES = ("openmp", "pthread", "preload")


def parse_arguments(home: Path, version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="phasor-wrap", usage="%(prog)s [OPTION...] COMPILER [FLAG...]",
        description="Builds phasor's wrappers for the MPI or OpenSHMEM that a compiler links.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    parser.add_argument("--prefix", metavar="DIR", type=Path, default=home,
                        help="where to install them (default: %(default)s)")
    parser.add_argument("--name", help="as in libphasor-NAME (default: openmpi, mpich or shmem)")
    parser.add_argument("--kind", choices=sorted(library.WITNESSES),
                        help="which to wrap if the compiler links both (default: shmem)")
    parser.add_argument("--fortran", metavar="COMPILER",
                        help="the MPI's Fortran compiler, or none (default: the one beside it)")
    parser.add_argument("compiler", metavar="COMPILER", nargs=argparse.REMAINDER,
                        help="mpicc, oshcc, or a C compiler with the flags that the library needs")
    options = parser.parse_args()
    if options.compiler[:1] == ["--"]:
        del options.compiler[0]
    if not options.compiler:
        parser.error("name a compiler, such as mpicc or oshcc")
    if options.name is not None and (not re.fullmatch(r"\w[\w.+-]*", options.name, re.ASCII) or
                                     options.name in TAKEN_NAMES or
                                     options.name.endswith("-static")):
        parser.error("--name takes letters, digits and _.+-, does not end in -static, and is none "
                     f"of {', '.join(TAKEN_NAMES)}")
    return options


def find_bindings(given: Optional[str], compiler: List[str], runtime: library.Runtime,
                  work: Path) -> library.Definitions:
    if runtime.kind != "mpi" or given == "none":
        return {}
    if given:
        return library.find_bindings(shlex.split(given), runtime, work)
    try:
        beside = library.fortran_beside(compiler[0])
        if not beside:
            raise Failure(f"no Fortran compiler is beside {compiler[0]}; name one with --fortran")
        return library.find_bindings([beside], runtime, work)
    except Failure as failure:
        print(f"phasor-wrap: Fortran is left out: {failure}", file=sys.stderr)
        return {}


def choose_destination(options: argparse.Namespace, runtime: library.Runtime) -> Destination:
    destination = Destination(options.prefix.resolve(), options.name or runtime.usual_name)
    fitted = destination.fitted_runtime()
    if not options.name and fitted and fitted != runtime.path and fitted.exists():
        raise Failure(f"{destination.manifest} is for {fitted}; give these wrappers another --name, "
                      f"or replace those with --name {destination.name}")
    return destination


def wrap(options: argparse.Namespace, home: Path, version: str, work: Path) -> str:
    runtime = library.find_runtime(options.compiler, options.kind, DATA / "support", work)
    destination = choose_destination(options, runtime)
    destination.link_agent(home)
    bindings = find_bindings(options.fortran, options.compiler, runtime, work)
    rows = table.read(DATA / f"{runtime.kind}.table")
    functions = source.chosen(runtime.functions, rows)
    if not functions:
        raise Failure(f"{runtime.kind}.h declares no function of {runtime.path}")
    builder = build.Builder(options.compiler, runtime.kind, DATA / "support", home, work)
    support = builder.compile_support()
    runtime_soname = tools.soname(runtime.path)

    in_fortran = set().union(*bindings.values())
    static = {"c": [source.c_wrapper(function, rows) for function in functions],
              "fortran": [wrapper for function in functions
                          for wrapper in source.fortran_wrappers(function, rows, in_fortran)]}
    shared = dict(static)
    if runtime_soname and runtime.kind == "mpi":
        # What the support code asks of MPI must not come back to the wrappers.
        free = runtime.defined.difference(*(tools.symbols(path, "U") for path in support))
        shared["profiling"] = [source.profiling_wrapper(function, rows) for function in functions
                               if "P" + function.name in free]
    objects = builder.compile_parts(shared)

    destination.put_static(builder.archive(static, [objects[part] for part in static] + support),
                           build.symbols_of(static.values()), runtime, version)
    package = f"phasor-{destination.name}"
    if runtime_soname:
        destination.put_shared(
            builder.shared_library(destination.soname, shared, [*objects.values(), *support],
                                   [path for path in bindings if not tools.is_archive(path)]),
            build.symbols_of(shared.values()), runtime, runtime_soname, version)
        build_preload = home / "share/phasor/build-preload"
        if build_preload.exists():
            tools.run([build_preload, destination.prefix], "build the library for preloading")
    else:
        package += "-static"
    return (f"{package}: {len(functions)} functions of {runtime.path}"
            f"{', from C and Fortran' if static['fortran'] else ''}, in {destination.lib}")


def main(home: Path) -> int:
    version = (DATA / "version").read_text().strip()
    options = parse_arguments(home, version)
    try:
        with tempfile.TemporaryDirectory(prefix="phasor-wrap.") as work:
            print(wrap(options, home, version, Path(work)))
    except (Failure, OSError) as failure:
        print(f"phasor-wrap: {failure}", file=sys.stderr)
        return 1
    return 0
