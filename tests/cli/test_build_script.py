import runpy
from pathlib import Path


def test_a_machine_with_many_cores_gets_a_pool_that_windows_allows(monkeypatch):
    asked = {}
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr("Cython.Build.cythonize", lambda _modules, **options: asked.update(options))
    monkeypatch.setattr("setuptools.setup", lambda **_options: None)
    runpy.run_path(str(Path(__file__).parents[2] / "setup.py"), run_name="__main__")
    assert 1 < asked["nthreads"] <= 61
