"""`make install`, and the manual."""

import os
import re
import subprocess

from harness import MPI_ENVIRONMENT
from preloading import calls_by_path
from tree import BUILD, ROOT


def check_bindings_and_preloading(scratch, prefix):
    environment = {
        **MPI_ENVIRONMENT,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "PYTHONPATH": f"{prefix}/lib/phasor/python",
    }
    (scratch / "app.py").write_text(
        "import phasor\nwith phasor.phase('load'):\n    from mpi4py import MPI\n"
        "print(open('/proc/self/maps').read())\n"
    )
    script = f"""gfortran {ROOT}/test/programs/phases.f90 $(pkg-config --cflags --libs phasor-fortran)
                 phasor run --agent -o both.db -- sh -c './a.out && /usr/bin/python3 app.py'"""
    maps = subprocess.check_output(["sh", "-ec", script], cwd=scratch, env=environment, text=True)
    assert f"{prefix}/lib/libphasor-openmpi.so" in maps and str(BUILD) not in maps
    calls = calls_by_path(scratch / "both.db")
    assert calls["solve/time step"] == calls["solve/time step/time"] == 3
    assert calls["solve"] == calls["load/MPI_Init_thread"] == 1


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
    check_bindings_and_preloading(scratch, prefix)
    unit = (prefix / "lib/systemd/system/phasord.service").read_text()
    assert f"ExecStart={prefix}/bin/phasord\n" in unit


def test_readme_lists_every_page_and_every_link_leads_somewhere():
    pages = set(ROOT.glob("docs/*.md"))
    for page in pages | {ROOT / "README.md"}:
        links = {page.parent / name for name in re.findall(r"\]\(([^)#]+)", page.read_text())}
        assert all(link.exists() for link in links), page
        assert page.parent != ROOT or pages <= links
