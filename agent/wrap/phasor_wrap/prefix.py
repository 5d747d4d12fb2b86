"""Puts a set of wrappers into a prefix, with the files by which links and preloading find it."""
import os
import re
from pathlib import Path
from typing import List, NamedTuple, Optional

from .library import Runtime

AGENT_FILES = ("libphasor.so.1", "libphasor.so", "libphasor.a")


def put(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Running jobs keep the file that they have mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


def put_lines(path: Path, lines: List[str]) -> None:
    put(path, os.fsencode("".join(line + "\n" for line in lines)))


class Destination(NamedTuple):
    prefix: Path
    name: str

    @property
    def lib(self) -> Path:
        return self.prefix / "lib"

    @property
    def manifest(self) -> Path:
        return self.lib / f"phasor/{self.name}.wrappers"

    @property
    def soname(self) -> str:
        return f"libphasor-{self.name}.so"

    def fitted_runtime(self) -> Optional[Path]:
        """What the wrappers that have this name now were built for."""
        text = os.fsdecode(self.manifest.read_bytes()) if self.manifest.exists() else ""
        found = re.search(r"^fits \S+ (.*)", text, re.MULTILINE)
        return Path(found.group(1)) if found else None

    def link_agent(self, home: Path) -> None:
        self.lib.mkdir(parents=True, exist_ok=True)
        for name in AGENT_FILES:
            if not os.path.lexists(self.lib / name):
                (self.lib / name).symlink_to(home / "lib" / name)

    def put_package(self, package: str, runtime: Runtime, version: str, flags: str) -> None:
        put_lines(self.lib / f"pkgconfig/{package}.pc", [
            "prefix=" + str(self.prefix).replace(" ", "\\ "), "libdir=${prefix}/lib", "",
            f"Name: {package}", f"Description: Times the calls of {runtime.path.name} for phasor",
            f"Version: {version}", f"Libs: {flags}"])

    def put_static(self, archive: Path, symbols: List[str], runtime: Runtime, version: str) -> None:
        put(self.lib / f"libphasor-{self.name}.a", archive.read_bytes())
        # The runtime comes later in the link and calls itself, so the wrappers must be in by then.
        put_lines(self.lib / f"phasor/{self.name}.flags",
                  [f"--undefined=__wrap_{symbols[0]}"] + [f"--wrap={name}" for name in symbols])
        self.put_package(f"phasor-{self.name}-static", runtime, version,
                         f"-Wl,@${{libdir}}/phasor/{self.name}.flags -L${{libdir}} "
                         f"-l:libphasor-{self.name}.a -l:libphasor.a -pthread")

    def put_shared(self, library: Path, symbols: List[str], runtime: Runtime, runtime_soname: str,
                   version: str) -> None:
        put(self.lib / self.soname, library.read_bytes(), 0o755)
        # --no-as-needed stays on: another profiler that follows would seem unneeded, and be dropped.
        self.put_package(f"phasor-{self.name}", runtime, version,
                         f"-L${{libdir}} -Wl,-rpath,${{libdir}} -Wl,--no-as-needed "
                         f"-lphasor-{self.name}")
        put_lines(self.manifest, [f"kind {runtime.kind}", f"library ../{self.soname}",
                                  f"fits {runtime_soname} {runtime.path}"] +
                  [f"symbol {name}" for name in symbols])
