"""Reads a table of calls, and fills a function's arguments into its rows."""
import re
from pathlib import Path
from typing import Callable, Dict, List, Pattern, Tuple

from .header import Function
from .tools import Failure

ROLES = ("wrap", "skip", "message", "persistent", "object", "before", "inside")

Table = List[Tuple[str, Pattern[str], str]]


def read(path: Path) -> Table:
    table = []
    macros: Dict[str, str] = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        role, pattern, code = (line.split(None, 2) + ["", ""])[:3]
        try:
            if pattern == "=":
                macros[role] = code
            elif role in ROLES:
                table.append((role, re.compile(pattern.format_map(macros), re.IGNORECASE), code))
            else:
                raise ValueError(f"{role} is none of {', '.join(ROLES)}")
        except (ValueError, KeyError, re.error) as error:
            raise Failure(f"{path}, line {number}: {error}") from None
    return table


def roles_of(table: Table, function: Function) -> Dict[str, str]:
    """For each role, the first row that matches decides."""
    return {role: code for role, pattern, code in reversed(table)
            if pattern.fullmatch(function.name)}


def element_bytes(function: Function, first: int) -> str:
    """In OpenSHMEM, the first pointer's type says it, or else the name does."""
    if "void" not in function.parameters[first].split():
        return f"sizeof *a{first}"
    bits = re.search(r"[a-z](8|16|32|64|128)(_|$)", function.name)
    # Open MPI's shmem_broadcast moves longs.
    return str(int(bits.group(1)) // 8) if bits else \
        "sizeof(long)" if function.name == "shmem_broadcast" else "1"


def fill(code: str, function: Function, argument: Callable[[int], str]) -> str:
    """Raises LookupError if the function lacks an argument that the code names."""
    types = [type_.replace("const ", "") for type_ in function.parameters]
    first = int(types[:1] in (["shmem_ctx_t"], ["shmem_team_t"]))

    def value(word: str) -> str:
        if word.isdigit():
            return argument(range(len(types))[first + int(word)])
        if word == "last":
            return argument(range(len(types))[-1])
        if word == "element":
            return element_bytes(function, first)
        if word == "pe":
            if types[-1] != "int":
                raise LookupError(word)
            return f"shmem_world_pe(a0, {value('last')})" if first else value("last")
        if word == "root":
            return f"shmem_team_is_me(a0, {value('3')})" if first else \
                f"shmem_set_is_me({value('3')}, {value('4')}, {value('5')})"
        if word == "members":
            return "shmem_team_members(a0)" if first else argument(len(types) - 2)
        return argument({type_: index for index, type_ in enumerate(types)}[word])

    return re.sub(r"\$(\w+)", lambda match: value(match.group(1)), code)
