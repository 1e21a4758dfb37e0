"""Run `pytest benchmarks/` with every library on its widest BLAS kernel. Options are passed on."""

import os
import subprocess
import sys
from pathlib import Path

from fastml.bench.machine import fair_environment

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", str(Path(__file__).parent), *sys.argv[1:]]
    sys.exit(subprocess.call(command, env=fair_environment(os.environ)))
