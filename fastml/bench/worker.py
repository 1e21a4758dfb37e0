"""The timing process: `python -m fastml.bench.worker FOLDER` runs pytest over the cases saved there.

Its standard output is an empty line once it has started, then one line of JSON for each case.
"""

import os
import pickle
import sys
from pathlib import Path
from typing import IO, Any

import msgspec
import pytest

from fastml._core.threads import thread_count
from fastml.bench.cases import Case
from fastml.bench.errors import UsageError, one_line
from fastml.bench.machine import loaded_blas
from fastml.bench.measure import WrongAnswer
from fastml.bench.mine import Mine
from fastml.bench.results import blank_group
from fastml.bench.suite import Suite

TEST = "def test_loop(benchmark, case, report):\n    report(benchmark, case)\n"


class Reporter:
    """A pytest plugin that supplies the cases, and passes on what became of each."""

    def __init__(self, cases: list[Case], mine: Mine | None, output: IO[bytes]) -> None:
        self.cases, self.mine, self.output = cases, mine, output
        self.suite = Suite(None if mine is None else lambda: mine.function)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        metafunc.parametrize(("case", "report"), [(case, self.report) for case in self.cases])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if session.items:
            self._send(b"")

    def _send(self, line: bytes) -> None:
        self.output.write(line + b"\n")
        self.output.flush()

    def report(self, benchmark: Any, case: Case) -> None:
        group = blank_group(case, thread_count(None))
        (result,) = group.results
        try:
            self.suite.run(benchmark, case, group)
        except (pytest.skip.Exception, pytest.xfail.Exception):
            pass  # The result already says why.
        except WrongAnswer as error:
            result.status, result.note = "wrong", str(error)
        except UsageError as error:
            result.status, result.note = "broken", str(error)
        except (Exception, SystemExit) as error:
            plain = f"{type(error).__name__}: {one_line(error)}"
            result.status, result.note = "failed", self.mine.explain(error) if self.mine else plain
        # Listing the libraries takes milliseconds, and the steps of a ladder bring no new ones.
        blas = loaded_blas() if case.role in ("peer", "shipped") or case is self.cases[0] else []
        self._send(msgspec.json.encode((group, blas)))


def main(folder: Path) -> int:
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    cases, mine = pickle.loads((folder / "cases.pickle").read_bytes())
    (folder / "pytest.ini").touch()
    (folder / "test_loops.py").write_text(TEST)
    options = [
        "-p",
        "pytest_benchmark.plugin",
        "-p",
        "no:cacheprovider",
        "--assert=plain",
        "--benchmark-quiet",
    ]
    storage = f"--benchmark-storage={folder}"
    # A test fails only if its line cannot be sent, and then nobody is left to time the rest for.
    return pytest.main(
        [str(folder), "--exitfirst", storage, *options], plugins=[Reporter(cases, mine, output)]
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
