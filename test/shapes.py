"""Builds test/programs/shapes.c, and judges the stacks that a profile of it shows."""

import re
import subprocess

from tree import ROOT

SOURCES = ROOT / "test" / "programs"

# The program's own frames, down to where each shape spends its time.
WHOLE = {
    "recursion": ["main", *["shape_recursion"] * 200, "work"],
    "signal": ["main", "shape_signal", "handler", "work"],
    "vdso": ["main", "shape_vdso"],
    "kernel": ["main", "shape_kernel"],
    "stub": ["main", "shape_stub"],
    "thread": ["shape_thread", "work"],
    "realigned": ["main", "shape_realigned", "work"],
    "no_return": ["main", "shape_no_return", "last_words", "work"],
}
PLUGINS = {
    name: ["main", "shape_plugin", "plugin_enter", name, "work"]
    for name in ("first_plugin", "second_plugin")
}
# These do not fit the copy of the stack: what must be found at least, and the truth.
CUT = {
    "other_stack": (2, ["main", "shape_other_stack", "handler_elsewhere", "work"]),
    "automatic_arrays": (3, ["main", "shape_automatic_arrays", "inner_array"]),
    "fixed_array": (2, ["main", "shape_fixed_array", "fixed_array", "work"]),
}
CHAINS = [*WHOLE.values(), *PLUGINS.values(), *(chain for _, chain in CUT.values())]
OWN = {name for chain in CHAINS for name in chain}


def build(folder, compiler=("cc",), name="shapes", flags=()):
    """Returns the program and its plug-ins."""
    common = [*compiler, "-O2", "-fno-ipa-cp", "-fno-ipa-icf", "-D_GNU_SOURCE"]
    subprocess.run(
        [*common, "-pthread", *flags, SOURCES / "shapes.c", "-ldl", "-o", folder / name], check=True
    )
    for size, plugin in enumerate(PLUGINS, 1):
        subprocess.run(
            [*common, "-shared", "-fPIC", f"-DPLUGIN_NAME={plugin}"]
            + [f"-DPLUGIN_FRAME_BYTES={size * 500}", SOURCES / "shapes_plugin.c"]
            + ["-o", folder / f"{plugin}.so"],
            check=True,
        )
    return [folder / name, *(folder / f"{plugin}.so" for plugin in PLUGINS)]


def own_frames(row):
    return [name for name in row["stack"] if name in OWN]


def assert_right(rows, least_samples, has_plugins=True):
    """Each shape has that many samples with its true stack, and no stack is made up."""
    for row in rows:
        own = " ".join(own_frames(row))
        assert any(re.search(rf"\b{own}\b", " ".join(chain)) for chain in CHAINS), row
        if row["complete"] and own:
            assert own.startswith(("main", "shape_thread")), row
    for shape, chain in {**WHOLE, **(PLUGINS if has_plugins else {})}.items():
        right = [row for row in rows if row["complete"] and own_frames(row) == chain]
        assert sum(row["samples"] for row in right) >= least_samples, shape
    for shape, (depth, chain) in CUT.items():
        right = [row for row in rows if own_frames(row)[-depth:] == chain[-depth:]]
        assert sum(row["samples"] for row in right) >= least_samples, shape


def assert_few_are_cut(rows):
    """Of the samples outside the shapes that cannot be whole."""
    beyond = {name for _, chain in CUT.values() for name in chain} - {"main", "work"}
    rest = [row for row in rows if not beyond & set(row["stack"])]
    cut = [row for row in rest if not row["complete"]]
    assert sum(row["samples"] for row in cut) <= 0.03 * sum(row["samples"] for row in rest), cut
