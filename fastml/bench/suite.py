"""The one benchmark, which `benchmarks/` and `worker` each run over their own list of cases."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pytest
from numba.core import event
from scipy.sparse import issparse

from fastml.bench.cases import TIERS, Case
from fastml.bench.measure import WrongAnswer, check_answer, time_rounds, verify
from fastml.bench.results import Group, Result
from fastml.bench.tables import group_title
from fastml.ladders.registry import Ladder, Work


@dataclass
class Problem:
    """One size's inputs and right answer, made once for all its cases."""

    inputs: tuple[Any, ...]
    expected: Any


def input_bytes(value: Any) -> int:
    """Return the size of the arrays in `value`."""
    if isinstance(value, tuple):
        return sum(map(input_bytes, value))
    if issparse(value):
        return int(value.data.nbytes + value.indices.nbytes)
    return int(np.asarray(value).nbytes) if hasattr(value, "shape") else 0


class Suite:
    """Runs cases in turn, keeping only the latest one's inputs in memory."""

    def __init__(self, load_mine: Callable[[], Callable[..., Any]] | None = None) -> None:
        self.load_mine = load_mine
        self._problems: dict[tuple[str, str], Problem] = {}
        self._last_seconds: dict[object, float] = {}

    def run(self, benchmark: Any, case: Case, group: Group) -> None:
        """Check and time `case`, filling in `group` and its one result. Fails or skips as a test does."""
        ladder = case.load_ladder()
        (result,) = group.results
        # A sweep's cases are all in one tier; a table's are judged by the tier before.
        level = TIERS.index(case.size.tier)
        series, earlier = (case.ladder, case.kind, case.name), level - (case.kind == "size")
        if self._last_seconds.get((series, earlier), 0.0) > case.skip_above:
            self._last_seconds[series, level] = math.inf
            result.status, result.note = "skipped", "too slow for this size"
            pytest.skip(result.note)
        function = self._function(ladder, case, result)
        if case.kind == "awkward":
            verify(ladder, function, ladder.awkward[case.size.name]())
            return

        problem = self._problem(ladder, case)
        inputs = problem.inputs
        group.input_bytes = input_bytes(inputs)
        if ladder.work is not None and (work := ladder.work(**case.size.arguments)) is not None:
            group.work = Work(float(work.flops), float(work.bytes_moved), work.dtype)
        if case.role == "mine":
            inputs = deepcopy(inputs)
            if case.size.tier == "quick":
                with event.install_timer(
                    "numba:compiler_lock", lambda took: setattr(result, "compile_seconds", round(took, 3))
                ):
                    verify(ladder, function, inputs)

        def check(answer: Any) -> None:
            try:
                check_answer(ladder, answer, problem.expected)
            except WrongAnswer as error:
                if case.role != "peer" or case.kind == "ceiling":
                    raise
                # Timed all the same: dropping a rival that is nearly right would flatter fastml.
                result.status, result.note = "wrong", str(error)

        benchmark.group = group_title(group)
        benchmark.name = case.name
        time_rounds(benchmark, lambda: function(*inputs), check, case.seconds, result)
        if result.timing:
            self._last_seconds[series, level] = result.timing.median
        if result.status == "wrong":
            pytest.xfail(f"the peer's answer is off: {result.note}")

    def _function(self, ladder: Ladder, case: Case, result: Result) -> Callable[..., Any]:
        if case.role == "mine" and self.load_mine is not None:
            return self.load_mine()
        if case.role == "peer" or case.home is not None:
            peer = next(peer for peer in ladder.peers if peer.name == case.name)
            if find_spec(peer.requires.partition(".")[0]) is None:
                result.status, result.note = "missing", f"{peer.requires} is not installed"
                pytest.skip(result.note)
            return peer.run
        module = ladder.module(next(version for version in ladder.versions if version.name == case.name))
        result.parent = module.PARENT
        if case.size.tier == "quick":
            result.idea = (module.__doc__ or "").strip().partition("\n")[0]
        return module.run

    def _problem(self, ladder: Ladder, case: Case) -> Problem:
        key = (case.ladder, case.size.name)
        if key not in self._problems:
            self._problems.clear()
            inputs = ladder.make(**case.size.arguments)
            self._problems[key] = Problem(inputs, ladder.expect(*inputs))
        return self._problems[key]
