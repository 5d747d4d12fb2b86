"""The manual and the sample file list exactly the options that the programs have."""

import re
import subprocess

import pytest
from tree import BUILD, ROOT


def options_of(program, *command):
    text = subprocess.check_output([BUILD / "bin" / program, *command, "--help"], encoding="utf-8")
    return set(re.findall(r"^ +(?:-\w, )?--([\w-]+)=", text, re.MULTILINE))


@pytest.mark.parametrize("command", ["phasord", "phasor run", "phasor exec", "phasor doctor"])
def test_manual_lists_every_option(command):
    manual = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `--([\w-]+) [A-Z][^|]*\|([^|]*)\|", manual, re.MULTILINE)
    documented = {name for name, users in rows if f"`{command.split()[-1]}`" in users}
    assert documented and documented == options_of(*command.split())


def test_sample_file_has_every_key():
    keys = re.findall(r"^#([\w-]+) = ", (ROOT / "etc/phasor.conf").read_text(), re.MULTILINE)
    assert set(keys) == options_of("phasord") - {"config"}
