"""Finds the functions that preprocessed C declares."""
import re
from typing import Iterator, List, NamedTuple, Optional

TOKEN = re.compile(r'''"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\.\.\.|\S''')
CLOSERS = {"(": ")", "[": "]", "{": "}"}
WITH_ARGUMENTS = {"__attribute__", "__attribute", "__declspec", "__asm__", "__asm", "asm"}
NOISE = {"extern", "register", "__extension__", "_Noreturn", "restrict", "__restrict",
         "__restrict__"}
QUALIFIERS = {"const", "volatile", "struct", "union", "enum", "_Atomic"}
BASIC_TYPES = {"void", "char", "short", "int", "long", "float", "double", "signed", "unsigned",
               "_Bool", "_Complex", "__int128"}


class Function(NamedTuple):
    name: str
    result: str
    parameters: List[str]  # their types, with a space between tokens
    is_variadic: bool


def grouped(tokens: Iterator[str], closer: str = "") -> Iterator[str]:
    """The tokens, with all that is in a pair of brackets joined into one."""
    for token in tokens:
        if token == closer:
            return
        if token in CLOSERS:
            token = " ".join([token, *grouped(tokens, CLOSERS[token]), CLOSERS[token]])
        yield token


def pieces(text: str, separator: str) -> Iterator[List[str]]:
    """Splits at the separator, and leaves out attributes and functions with a body."""
    piece: List[str] = []
    items = grouped(iter(TOKEN.findall(text)))
    for item in items:
        if item in WITH_ARGUMENTS:
            next(items, "")
        elif item == separator:
            yield piece
            piece = []
        elif item[0] == "{" and piece and piece[-1][0] == "(":
            piece = []
        elif item not in NOISE:
            piece.append(item)
    yield piece


def without_name(parameter: List[str]) -> str:
    words = [index for index, item in enumerate(parameter)
             if item.isidentifier() and item not in QUALIFIERS]
    if len(words) > 1 and parameter[words[-1]] not in BASIC_TYPES:
        return " ".join(parameter[:words[-1]] + parameter[words[-1] + 1:])
    return re.sub(r"^([^(]*\( \*[ *]*(?:const )?)\w+ ", r"\1", " ".join(parameter))


def as_function(declaration: List[str]) -> Optional[Function]:
    if len(declaration) < 3 or declaration[-1][0] != "(" or \
            {"typedef", "static", "=", ","} & set(declaration):
        return None
    parameters = [without_name(piece) for piece in pieces(declaration[-1][1:-1], ",")]
    return Function(name=declaration[-2].strip("( )"), result=" ".join(declaration[:-2]),
                    parameters=[type_ for type_ in parameters if type_ not in ("", "void", "...")],
                    is_variadic="..." in parameters)


def functions(preprocessed: str) -> List[Function]:
    code = re.sub(r"^\s*#.*", "", preprocessed, flags=re.MULTILINE)
    found = filter(None, map(as_function, pieces(code, ";")))
    return list({function.name: function for function in found}.values())
