"""Every version and peer of every ladder: checked, then timed. One table for each loop and size."""

from typing import Any

from fastml._core.threads import thread_count
from fastml.bench.cases import Case
from fastml.bench.results import blank_group
from fastml.bench.suite import Suite

SUITE = Suite()


def test_loop(benchmark: Any, case: Case) -> None:
    SUITE.run(benchmark, case, blank_group(case, thread_count(None)))
