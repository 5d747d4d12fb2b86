"""Runs compilers and binutils, and turns their failures into messages."""
import os
import re
import subprocess
from pathlib import Path
from typing import Optional, Sequence, Set, Union

Word = Union[str, Path]


class Failure(Exception):
    """Something that the user can put right."""


def run(command: Sequence[Word], purpose: str) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, encoding="utf-8", errors="surrogateescape",
                              env=dict(os.environ, LC_ALL="C"))
    except OSError as error:
        raise Failure(f"cannot run {words[0]} to {purpose}: {error.strerror}") from None
    if done.returncode != 0:
        said = "".join("\n    " + line for line in done.stderr.splitlines()[:12])
        raise Failure(f"{words[0]} failed to {purpose}{said}")
    return done.stdout


def binutil(name: str) -> str:
    return os.environ.get(name.upper(), name)


def is_archive(library: Path) -> bool:
    with library.open("rb") as file:
        return file.read(2) == b"!<"


def is_library(path: Path) -> bool:
    """False for what else a linker reads: objects and scripts."""
    if not path.is_file() or path.suffix == ".o":
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"\x7fELF", b"!<ar", b"!<th")


def symbols(path: Path, types: str, *options: str) -> Set[str]:
    listing = run([binutil("nm"), "-P", *options, path], f"list the symbols of {path}")
    return set(re.findall(rf"^(\w+)\S* [{types}]\b", listing, re.MULTILINE))


def functions_of(library: Path) -> Set[str]:
    return symbols(library, "TWi", "-g" if is_archive(library) else "-D", "--defined-only")


def soname(library: Path) -> Optional[str]:
    """None for an archive."""
    if is_archive(library):
        return None
    found = re.search(r"\(SONAME\).*\[(.*)\]",
                      run([binutil("readelf"), "-d", library], f"read {library}"))
    return found.group(1) if found else library.name
