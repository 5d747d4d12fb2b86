"""`make install`, and the manual."""

import os
import re
import subprocess

from tree import BUILD, ROOT


def test_installed_tree_profiles_a_program_built_with_pkg_config(scratch):
    prefix = scratch / "prefix"
    subprocess.run(["make", "-s", "install", f"BUILD={BUILD}", f"PREFIX={prefix}"], cwd=ROOT, check=True)
    (scratch / "app.c").write_text('#include <phasor.h>\nint main(void) { PHASOR_SCOPE("all"); }\n')
    environment = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
    }
    script = """cc app.c $(pkg-config --cflags --libs phasor) -o app
                phasor run -o app.db -- ./app
                phasor query --db app.db phases --format csv"""
    output = subprocess.check_output(["sh", "-ec", script], cwd=scratch, env=environment, text=True)
    assert output.splitlines()[1].startswith("all,1,")
    unit = (prefix / "lib/systemd/system/phasord.service").read_text()
    assert f"ExecStart={prefix}/bin/phasord\n" in unit


def test_readme_lists_every_page_and_every_link_leads_somewhere():
    pages = set(ROOT.glob("docs/*.md"))
    for page in pages | {ROOT / "README.md"}:
        links = {page.parent / name for name in re.findall(r"\]\(([^)#]+)", page.read_text())}
        assert all(link.exists() for link in links), page
        assert page.parent != ROOT or pages <= links
