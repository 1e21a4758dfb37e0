"""Build `src_cython/<family>/<name>.pyx` into the module `fastml.<family>.<name>`."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

SOURCES = Path("src_cython")
CHECK_BOUNDS = os.environ.get("FASTML_BOUNDSCHECK") == "1"
# No fused multiply-adds behind our back: a fit gives the same bits on x86 and Arm.
FLAGS = ["/O2"] if os.name == "nt" else ["-O3", "-g0", "-ffp-contract=off"]
# The code behind typed memoryviews, built once and not into every module.
SHARED = "fastml._core._cython_shared"
# More would stand idle, and on Windows a pool of over 61 processes is an error.
JOBS = min(os.cpu_count() or 1, 16)


def extension(source: Path) -> Extension:
    name = ".".join(("fastml", *source.relative_to(SOURCES).with_suffix("").parts))
    return Extension(name, [source.as_posix()], extra_compile_args=FLAGS)


class BuildWithLessonSources(build_py):
    """Put each ladder's .pyx beside its extension, for `fastml lesson` to show."""

    def run(self) -> None:
        super().run()
        for source in () if self.editable_mode else SOURCES.glob("ladders/*/*.pyx"):
            self.copy_file(str(source), str(Path(self.build_lib, "fastml", source.relative_to(SOURCES))))


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [
                *map(extension, sorted(SOURCES.rglob("*.pyx"))),
                Extension(SHARED, [], extra_compile_args=FLAGS),
            ],
            shared_utility_qualified_name=SHARED,
            nthreads=JOBS,
            build_dir="build/checked" if CHECK_BOUNDS else "build/cython",
            include_path=[str(SOURCES)],
            compiler_directives={
                "language_level": 3,
                "boundscheck": CHECK_BOUNDS,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
            },
        ),
        cmdclass={"build_py": BuildWithLessonSources},
        options={"build_ext": {"parallel": JOBS}},
    )
