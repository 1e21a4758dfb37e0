"""The one runner: it has fresh processes time the cases, and gathers their results into a `Run`.

A process of its own can be given its threads and BLAS kernels before any library loads, and a version
that crashes takes only that process down.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from tqdm import tqdm

from fastml._core.threads import thread_count
from fastml.bench.cases import MINE, Case, awkward_cases, with_budget
from fastml.bench.ceilings import CASES as PROBES
from fastml.bench.errors import UsageError
from fastml.bench.machine import THREAD_VARIABLES, Blas, fair_environment, library_versions, this_machine
from fastml.bench.mine import Mine, Submission, prepare
from fastml.bench.results import FORMAT, Group, Run, blank_group
from fastml.ladders.registry import load_ladder


def new_run(command: str, threads: int | None = None) -> Run:
    """Return a run on this machine with nothing timed yet."""
    today = date.today().isoformat()
    return Run(FORMAT, [command], today, this_machine(), thread_count(threads), library_versions())


def run_cases(
    run: Run,
    cases: Sequence[Case],
    *,
    mine: Submission | None = None,
    seconds: float | None = None,
    environment: Mapping[str, str] | None = None,
    ceilings: bool = True,
) -> None:
    """Check and time `cases`, adding each group to `run` as it finishes.

    `mine` is the version behind the cases with that name. The first of them goes first, and nothing else
    is timed if it is wrong. With `ceilings`, the machine's limits are measured if a ladder needs them.
    The `environment` of the timing processes is this one on the fair settings, unless another is given.
    """
    cases = _with_preliminaries(with_budget(cases, seconds), ceilings and not run.ceilings)
    environment = fair_environment(os.environ) if environment is None else environment
    groups: dict[object, Group] = {}
    with (
        TemporaryDirectory(prefix="fastml-") as scratch,
        tqdm(total=len(cases), unit="case", leave=False, disable=None) as bar,
    ):
        prepared = None if mine is None else prepare(mine, Path(scratch))
        for threads in dict.fromkeys(case.threads or run.threads for case in cases):
            batch = [case for case in cases if (case.threads or run.threads) == threads]
            bar.set_description(str(batch[0]))
            with closing(_time(batch, prepared, threads, environment, Path(scratch))) as finished:
                for following, (group, blas) in zip([*batch[1:], None], finished, strict=True):
                    run.blas = sorted({*run.blas, *blas}, key=str)
                    (result,) = group.results
                    if result.status == "broken":
                        raise UsageError(result.note)
                    _add(run, groups, group)
                    if result.role == "mine" and result.status != "ok" and len(run.groups) == 1:
                        return
                    bar.set_description(str(following or ""), refresh=False)
                    bar.update()


def _with_preliminaries(cases: list[Case], ceilings: bool) -> list[Case]:
    first = []
    if mine := next((case for case in cases if case.role == "mine" and case.kind == "size"), None):
        first = [mine, *awkward_cases(load_ladder(mine.ladder), MINE, "mine")]
    if ceilings and any(case.kind == "size" and load_ladder(case.ladder).work for case in cases):
        first += PROBES
    return first + [case for case in cases if case is not mine]


def _add(run: Run, groups: dict[object, Group], group: Group) -> None:
    (result,) = group.results
    if group.kind == "ceiling":
        if group.work and result.timing:
            rate = (group.work.flops + group.work.bytes_moved) / result.timing.best
            run.ceilings[group.size] = float(f"{rate:.4g}")
    elif group.key in groups:
        known = groups[group.key]
        known.results.append(result)
        known.input_bytes, known.work = known.input_bytes or group.input_bytes, known.work or group.work
    else:
        if group.kind == "size":
            run.titles[group.ladder] = load_ladder(group.ladder).title
        groups[group.key] = group
        run.groups.append(group)


def _time(
    cases: list[Case], mine: Mine | None, threads: int, environment: Mapping[str, str], folder: Path
) -> Generator[tuple[Group, list[Blas]], None, None]:
    """Yield each case's outcome, going on in a new process after one that crashes."""
    settings = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    settings |= dict.fromkeys(THREAD_VARIABLES, str(threads))
    settings |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", "fastml.bench.worker", str(folder)]
    waiting = list(cases)
    while waiting:
        (folder / "cases.pickle").write_bytes(pickle.dumps((waiting, mine)))
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=settings
            ) as worker,
        ):
            try:
                if threads < thread_count(None) and hasattr(os, "sched_setaffinity"):
                    # scikit-learn-intelex takes no notice of the variables, but counts the cores it may use.
                    os.sched_setaffinity(worker.pid, sorted(os.sched_getaffinity(0))[:threads])
                lines = iter(worker.stdout or ())
                if next(lines, None) is None:
                    said = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
                    raise UsageError(f"the timing process did not start: {said}")
                for line in lines:
                    del waiting[0]
                    yield msgspec.json.decode(line, type=tuple[Group, list[Blas]])
                    if not waiting:
                        return
                worker.wait()
            finally:
                worker.kill()
        crashed = blank_group(waiting.pop(0), threads)
        crashed.results[0].status = "failed"
        crashed.results[
            0
        ].note = (
            f"it crashed the interpreter (exit code {worker.returncode}); look for an index out of bounds"
        )
        yield crashed, []
