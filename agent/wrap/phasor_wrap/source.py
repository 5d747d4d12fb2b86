"""Writes the C of the wrappers. Each is named as for --wrap, and calls what its slot holds."""
import re
import sys
from typing import Callable, Dict, Iterable, List, NamedTuple, Set

from . import table
from .header import Function

# All that a caller can pass in registers, so that a profiler behind this one gets it.
VARIADIC_TAIL = ["void *"] * 7 + ["double"] * 8
FORTRAN_SUFFIXES = ("_", "__", "_f08_", "_f08ts_", "_cptr_", "_cptr__")
FORTRAN_LARGE_SUFFIXES = ("_f08_large_", "_f08ts_large_", "_c_f08_", "_c_f08ts_")
CONVERSIONS = {"MPI_Comm": "PMPI_Comm_f2c", "MPI_Datatype": "PMPI_Type_f2c",
               "MPI_Win": "PMPI_Win_f2c", "MPI_Session": "PMPI_Session_f2c"}


class Wrapper(NamedTuple):
    symbols: List[str]  # all but the first are aliases
    text: str


def base_type(type_: str) -> str:
    return re.sub(r"const|[][* ]", "", type_)


def c_argument(function: Function, index: int) -> str:
    """The argument as the table's code takes it."""
    type_, name = function.parameters[index], f"a{index}"
    if not function.name.startswith("MPI") or type_[-1] not in "*]":
        return name
    if base_type(type_) == "void":
        return f"({name} == MPI_IN_PLACE)"
    return f"mpi_array({name}, sizeof *{name}, false)"


def fortran_argument(function: Function, symbol: str, index: int) -> str:
    """The same from Fortran, which passes the arguments of C in their order, all by address."""
    type_, name = function.parameters[index], f"a{index}"
    base = base_type(type_)
    if base == "void":
        return f"wrap_fortran_is_in_place({f'*(void **){name}' if 'f08ts' in symbol else name})"
    stored = base if base in ("MPI_Count", "MPI_Aint") else "MPI_Fint"
    if type_[-1] in "*]":
        return f"mpi_array({name}, sizeof({stored}), true)"
    return f"{CONVERSIONS.get(base, '')}(*({stored} *){name})"


def definition(symbol: str, name: str, signature: Function, code: Dict[str, str],
               bypass: str = "WRAP_IS_OFF", succeeded: str = "result == 0") -> str:
    types = signature.parameters + (VARIADIC_TAIL if signature.is_variadic else [])
    parameters = ", ".join(f"__typeof__({type_}) a{index}" for index, type_ in enumerate(types))
    real_type = signature.name if signature.is_variadic else f"__wrap_{symbol}"
    call = f"real({', '.join(f'a{index}' for index in range(len(types)))})"
    returns = signature.result != "void"
    message = "message.peer, message.bytes" if "message" in code else \
        "PHASOR_NO_PEER, PHASOR_NO_MESSAGE"
    lines = [
        f"__typeof__({real_type}) *real = WRAP_REAL({symbol});",
        f"if ({bypass}) return {call};",
        f"{code.get('before', '')};",
        f"struct wrap_message message = {code['message']};" if "message" in code else "",
        f"struct wrap_message later = {code['persistent']};" if "persistent" in code else "",
        f'bool begun = WRAP_BEGIN("{name}", {code.get("object", "0")}, {message});',
        f"if (begun) {code['inside']};" if "inside" in code else "",
        f"{signature.result} result = {call};" if returns else f"{call};",
        "if (begun) phasor_call_end();",
        f"if ({succeeded}) wrap_remember({code['request']}, later);" if "persistent" in code else "",
        "return result;" if returns else ""]
    body = "".join(f"    {line}\n" for line in lines if line.strip(";"))
    return f"WRAP_PUBLIC {signature.result} __wrap_{symbol}({parameters or 'void'})\n{{\n{body}}}\n"


def code_for(function: Function, rows: table.Table,
             argument: Callable[[int], str]) -> Dict[str, str]:
    roles = table.roles_of(rows, function)
    if "persistent" in roles:
        roles.update(persistent=roles.pop("message", "wrap_no_message()"),
                     request=roles["persistent"])
    try:
        return {role: table.fill(code, function, argument) for role, code in roles.items()}
    except LookupError:
        print(f"phasor-wrap: {function.name} has unusual arguments, so it is timed without bytes",
              file=sys.stderr)
        return {}


def chosen(functions: Iterable[Function], rows: table.Table) -> List[Function]:
    return [function for function in functions
            if table.roles_of(rows, function).keys() & {"wrap", "skip"} == {"wrap"}]


def c_wrapper(function: Function, rows: table.Table) -> Wrapper:
    code = code_for(function, rows, lambda index: c_argument(function, index))
    return Wrapper([function.name], definition(function.name, function.name, function, code))


def profiling_wrapper(function: Function, rows: table.Table) -> Wrapper:
    """For the calls that another profiler takes first, and passes on as PMPI_."""
    symbol = "P" + function.name
    code = code_for(function, rows, lambda index: c_argument(function, index))
    return Wrapper([symbol], definition(symbol, function.name, function, code,
                                        bypass=f"WRAP_IS_OFF || !WRAP_IS_TAKEN({symbol})"))


def fortran_wrappers(function: Function, rows: table.Table, defined: Set[str]) -> List[Wrapper]:
    stem = function.name.lower()
    candidates = [stem[:-2] + suffix for suffix in FORTRAN_LARGE_SUFFIXES] \
        if stem.endswith("_c") else [stem + suffix for suffix in FORTRAN_SUFFIXES]
    symbols = [symbol for symbol in candidates if symbol in defined]
    # After the arguments of C come the error code and the length of each string. An extension may
    # have one more for the result of C, or be a function; passing on too much does no harm.
    error = len(function.parameters)
    strings = sum(base_type(type_) == "char" for type_ in function.parameters)
    signature = Function(function.name, "void *", ["void *"] * (error + 2 + strings), False)
    wrappers = []
    for symbol in symbols:
        if symbol[:-1] not in symbols:
            code = code_for(function, rows, lambda index: fortran_argument(function, symbol, index))
            wrappers.append(Wrapper(
                [name for name in symbols if name in (symbol, symbol + "_")],
                definition(symbol, function.name, signature, code,
                           succeeded=f"!a{error} || *(MPI_Fint *)a{error} == 0")))
    return wrappers


def wrappers_file(kind: str, wrappers: List[Wrapper]) -> str:
    slots = "".join(f"#define WRAP_HAS_{symbols[0]}\nextern WRAP_SLOT({symbols[0]});\n"
                    for symbols, _ in wrappers)
    aliases = "".join(f"WRAP_ALIAS(__wrap_{alias}, __wrap_{symbols[0]});\n"
                      for symbols, _ in wrappers for alias in symbols[1:])
    return (f'#include "wrap.h"\n{slots}#include "{kind}_messages.h"\n' +
            "".join(wrapper.text for wrapper in wrappers) + aliases)


def slots_file(wrappers: List[Wrapper], is_static: bool) -> str:
    """The linker fills the slots of a static link, and each first call those of a shared one."""
    line = "void __real_{0}(void);\nWRAP_SLOT({0}) = (void *)__real_{0};\n" if is_static else \
        "WRAP_SLOT({0});\n"
    note = f"WRAP_NOTE({wrappers[0].symbols[0]});\n" if is_static and wrappers else ""
    slots = "".join(line.format(symbols[0]) for symbols, _ in wrappers)
    return f'#include "wrap.h"\n{note}{slots}'
