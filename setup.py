"""Build `src_cython/<family>/<name>.pyx` into the module `fastml.<family>.<name>`."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("src_cython")
CHECK_BOUNDS = os.environ.get("FASTML_BOUNDSCHECK") == "1"
# No fused multiply-adds behind our back: a fit gives the same bits on x86 and Arm.
FLAGS = ["/O2"] if os.name == "nt" else ["-O3", "-g0", "-ffp-contract=off"]


def extension(source: Path) -> Extension:
    name = ".".join(("fastml", *source.relative_to(SOURCES).with_suffix("").parts))
    return Extension(name, [source.as_posix()], extra_compile_args=FLAGS)


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(SOURCES.rglob("*.pyx"))],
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
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
