"""Compiles the wrappers once, and makes both an archive and a shared library of them."""
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Dict, Iterable, List, NamedTuple

from . import source, tools
from .source import Wrapper

# -O2 would double the time that this takes, for code that is little but calls.
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-foptimize-sibling-calls", "-fomit-frame-pointer",
         "-fPIC", "-fno-plt", "-fno-lto", "-fvisibility=hidden", "-fasynchronous-unwind-tables",
         "-fno-stack-protector", "-w"]

Parts = Dict[str, List[Wrapper]]


def symbols_of(parts: Iterable[List[Wrapper]]) -> List[str]:
    return [symbol for part in parts for wrapper in part for symbol in wrapper.symbols]


class Builder(NamedTuple):
    compiler: List[str]
    kind: str
    support: Path
    home: Path
    work: Path

    def compile(self, path: Path, *flags: str) -> Path:
        output = self.work / f"{path.stem}.o"
        tools.run([*self.compiler, *FLAGS, *flags, "-iquote", self.support, "-iquote",
                   self.home / "include", "-c", path, "-o", output], f"compile {path.name}")
        return output

    def compile_text(self, stem: str, text: str) -> Path:
        path = self.work / f"{stem}.c"
        path.write_text(text)
        return self.compile(path)

    def compile_support(self) -> List[Path]:
        return [self.compile(path, "-O2") for path in sorted(self.support.glob(f"{self.kind}_*.c"))]

    def compile_parts(self, parts: Parts) -> Dict[str, Path]:
        with ThreadPoolExecutor() as pool:
            return dict(zip(parts, pool.map(
                lambda part: self.compile_text(part, source.wrappers_file(self.kind, parts[part])),
                parts)))

    def archive(self, parts: Parts, objects: List[Path]) -> Path:
        """Each part is a member, so that a C program needs no Fortran library."""
        output = self.work / "wrappers.a"
        slots = [self.compile_text(f"{part}_slots", source.slots_file(wrappers, is_static=True))
                 for part, wrappers in parts.items()]
        tools.run([tools.binutil("ar"), "rcs", output, *objects, *slots], "make an archive")
        return output

    def shared_library(self, soname: str, parts: Parts, objects: List[Path],
                       bindings: List[Path]) -> Path:
        output, renames = self.work / soname, self.work / "renames"
        renames.write_text("".join(f"__wrap_{symbol} {symbol}\n"
                                   for symbol in symbols_of(parts.values())))
        renamed = [path.with_suffix(".renamed.o") for path in objects]
        for old, new in zip(objects, renamed):
            tools.run([tools.binutil("objcopy"), f"--redefine-syms={renames}", old, new],
                      "rename the wrappers")
        slots = self.compile_text("slots", source.slots_file(sum(parts.values(), []), False))
        # A program's own link may drop the bindings, since the wrappers define all that it uses.
        needed = [word for path in bindings for word in (str(path), f"-Wl,-rpath,{path.parent}")]
        tools.run([self.compiler[0], "-shared", "-o", output, *renamed, slots,
                   self.compile(self.support / "next.c"),
                   f"-Wl,-soname,{soname},-z,nodelete,--enable-new-dtags,-rpath,$ORIGIN",
                   "-Wl,--no-as-needed", self.home / "lib/libphasor.so.1", *needed,
                   *self.compiler[1:], "-ldl"], "link the wrappers")
        return output
