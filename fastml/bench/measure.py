"""Check one case's answer, and time it with pytest-benchmark's fixture."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import joblib
from numba.core import event

from fastml.bench.errors import one_line
from fastml.bench.memory import peak_meter
from fastml.bench.results import Result, Timing
from fastml.ladders.registry import Ladder

MOST_ROUNDS = 1000
# Wanted for a median, unless they would overrun the case's time by more than this factor.
ENOUGH_ROUNDS, OVERRUN = 5, 4
MOST_WARM_UPS = 3


class WrongAnswer(AssertionError):
    """A version ran, and what it did was wrong."""


class _Enough(BaseException):
    """Ends the rounds. Not an `Exception`, which pytest-benchmark would count as a failure."""


def check_answer(ladder: Ladder, answer: Any, expected: Any) -> None:
    """Raise WrongAnswer unless the ladder accepts `answer`."""
    try:
        ladder.check(answer, expected)
    except AssertionError as error:
        raise WrongAnswer(one_line(error) or "the answer is wrong") from error
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        what = "None" if answer is None else f"a {type(answer).__name__}"
        raise WrongAnswer(f"it returned {what}, not in the form expected ({one_line(error)})") from error


def verify(ladder: Ladder, run: Callable[..., Any], inputs: tuple[Any, ...]) -> None:
    """Raise WrongAnswer unless `run` gives the right answer and leaves `inputs` alone."""
    expected, before = ladder.expect(*inputs), joblib.hash(inputs)
    answer = run(*inputs)
    if joblib.hash(inputs) != before:
        raise WrongAnswer("it changed its inputs; work on a copy")
    check_answer(ladder, answer, expected)


def wait_until_idle(nap: float = 0.01, most_naps: int = 50) -> None:
    """Wait for the last library's threads, which spin for a while in the hope of more work."""
    for _ in range(most_naps):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


class _Rounds:
    """What happens around each timed call.

    The first rounds warm up: they check the answer and find the peak memory, and go on while anything is
    compiled or imported. They are not counted, unless one is both undisturbed and too slow to waste.
    """

    def __init__(self, benchmark: Any, seconds: float, check: Callable[[Any], None]) -> None:
        self.benchmark, self.seconds, self.check = benchmark, seconds, check
        self.compiler, self.meter = event.TimingListener(), peak_meter()
        self.answer: Any = None
        self.warm, self.warm_ups, self.peak_bytes, self.spent = False, 0, 0, 0.0

    @property
    def compile_seconds(self) -> float:
        return self.compiler.duration if self.compiler.done else 0.0

    def before(self) -> None:
        self.answer = None
        if not self.warm:
            self.loaded = (self.compile_seconds, len(sys.modules))
            wait_until_idle()
            self.meter.start()

    def after(self) -> None:
        times = self.benchmark.stats.stats.data
        if not self.warm:
            self.peak_bytes = self.meter.stop()
            disturbed = self.loaded != (self.compile_seconds, len(sys.modules))
            took = times.pop()
            if not self.warm_ups:
                self.check(self.answer)
            self.warm_ups += 1
            # A first call also touches code and buffers for the first time, which would count as memory.
            cheap_to_repeat = self.warm_ups == 1 and took < self.seconds / 5
            self.warm = not (disturbed or cheap_to_repeat) or self.warm_ups == MOST_WARM_UPS
            if disturbed or self.meter.slows_the_call or took < 2 * self.seconds:
                wait_until_idle()
                return
            times.append(took)
        self.spent += times[-1]
        if self.spent >= self.seconds * (1 if len(times) >= ENOUGH_ROUNDS else OVERRUN):
            raise _Enough


def time_rounds(
    benchmark: Any, call: Callable[[], Any], check: Callable[[Any], None], seconds: float, result: Result
) -> None:
    """Pass `call`'s first answer to `check`, time it for about `seconds`, and fill in `result`."""
    if benchmark.disabled:
        check(benchmark(call))
        return
    rounds = _Rounds(benchmark, seconds, check)

    def timed() -> None:
        rounds.answer = call()

    with event.install_listener("numba:compiler_lock", rounds.compiler), suppress(_Enough):
        benchmark.pedantic(timed, setup=rounds.before, teardown=rounds.after, rounds=MOST_ROUNDS)
    stats = benchmark.stats.stats
    median, best, q1, q3 = (float(f"{value:.4g}") for value in (stats.median, stats.min, stats.q1, stats.q3))
    result.timing = Timing(median, best, q1, q3, stats.rounds)
    result.compile_seconds += round(rounds.compile_seconds, 3)
    result.peak_bytes = rounds.peak_bytes
    benchmark.extra_info.update(compile_seconds=result.compile_seconds, peak_bytes=result.peak_bytes)
