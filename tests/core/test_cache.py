"""The compile cache, tried on a copy of the core with a kernel whose helper lives in another file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml._core

CALLEE = "from fastml._core.compile import helper\n@helper\ndef inner(a): return a[{}]\n"
CALLER = """from fastml._core.compile import kernel
from fastml.callee import inner
@kernel
def outer(a): return inner(a)
"""
PROGRAM = """import numpy
from fastml.caller import outer
try: print(outer(numpy.arange(9)[:3]), len(outer.stats.cache_hits))
except IndexError: print("out of bounds")
"""


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "fastml"
    core = Path(fastml._core.__file__).parent
    shutil.copytree(core, package / "_core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(1))
    return package


def start(package, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.Popen(command, cwd=package.parent, env=environment | settings, stdout=-1, text=True)


def run(package, **settings):
    return start(package, **settings).communicate()[0].strip()


def test_cache_is_used_until_a_callee_or_the_bounds_setting_changes(package):
    assert [run(package), run(package)] == ["1 0", "1 1"]
    (package / "callee.py").write_text(CALLEE.format(4))
    assert run(package) == "4 0"
    assert len(list(package.rglob("*.nbc"))) == 1
    assert run(package, NUMBA_BOUNDSCHECK="1") == "out of bounds"


def test_processes_starting_together_and_a_truncated_entry(package):
    together = [start(package) for _ in range(2)]
    assert [process.communicate()[0][0] for process in together] == ["1", "1"]
    (entry,) = package.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:200])
    assert [run(package), run(package)] == ["1 0", "1 1"]


def test_no_writable_folder_means_no_cache(package):
    blocked = package / "__pycache__"
    blocked.touch()  # A file where a folder is wanted stops even a superuser.
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "1 0"
    assert not list(package.rglob("*.nbc"))
