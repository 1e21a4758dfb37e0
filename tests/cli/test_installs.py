"""Each way to install gives a working package outside the checkout. These need a package index."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]
FIT = """
import sys, fastml
from sklearn.datasets import load_iris
from fastml.linear_model import GradientDescentRegressor, Perceptron
from fastml.neighbors import KNeighborsClassifier
from fastml.tree import DecisionTreeClassifier
assert fastml.__file__.startswith(sys.prefix), fastml.__file__
X, y = load_iris(return_X_y=True)
for model in (GradientDescentRegressor(), Perceptron(), KNeighborsClassifier(), DecisionTreeClassifier()):
    assert model.fit(X, y == 0).score(X, y == 0) > 0.9, model
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="uses a POSIX environment's layout"),
]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def find_python(version):
    """Return an interpreter of that version from pyenv or the path, or skip."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return found[0] or pytest.skip(f"needs Python {version}")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the checkout, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("source") / "fastml"
    built = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=built)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message=Copy"]):
        call("git", *author, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(source):
    call(sys.executable, "-m", "build", "--sdist", source)
    return next(source.glob("dist/*.tar.gz"))


@pytest.fixture(scope="module")
def wheel(sdist):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", sdist.parent, sdist)
    return next(sdist.parent.glob("*.whl"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install into a clean environment, fit and benchmark in an empty folder, and return the command."""
    for name in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    programs = tmp_path / "environment" / "bin"

    def fastml(*arguments):
        done = subprocess.run([programs / "fastml", *arguments], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    def install(python, url, *pins):
        call(python, "-m", "venv", programs.parent)
        call(programs / "pip", "install", "--no-compile", f"fastml-core[bench] @ {url}", *pins)
        call(programs / "python", "-c", FIT)
        call(programs / "fastml", "bench", "knn", "--quick", "--seconds=0")
        return fastml

    yield install
    shutil.rmtree(programs.parent, ignore_errors=True)


def test_the_wheel_has_types_and_lesson_sources_and_nothing_stray(source, wheel):
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"fastml", "fastml_core"}
    assert "fastml/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)
    for path in source.glob("src_cython/**/*.pyx"):
        module = Path("fastml", path.relative_to(source / "src_cython"))
        assert (module if "ladders" in module.parts else module.with_suffix(".pyi")).as_posix() in names


def test_a_newcomer_with_the_wheel(install, wheel, journey):
    journey(install(sys.executable, wheel.as_uri()))


def test_the_wheel_with_the_lowest_versions_that_it_declares(install, wheel, journey):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the lowest versions have wheels for the lowest Python only")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = [
        each.replace(">=", "==")
        for each in project["dependencies"] + project["optional-dependencies"]["bench"]
    ]
    fastml = install(sys.executable, wheel.as_uri(), *floors)
    journey(fastml)
    status, out, err = fastml("bench", "--quick", "--seconds=0")
    assert status == 0, out[-3000:] + err


def test_the_sdist_on_python_3_12(install, sdist):
    install(find_python("3.12"), sdist.as_uri())


def test_a_git_url_on_python_3_13(install, source):
    fastml = install(find_python("3.13"), f"git+{source.as_uri()}")
    status, out, err = fastml("bench", "--quick", "--seconds=0")
    assert status == 0, out[-3000:] + err
