"""Where a learner's version is wrong, and where it stands on the ladder."""

from dataclasses import dataclass

from fastml.bench import units
from fastml.bench.cases import MINE, find_ladder, table_cases
from fastml.bench.mine import Submission
from fastml.bench.results import Group, Run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import escape_markdown, group_table


@dataclass(repr=False)
class Ranking:
    """The outcome for the version named "mine" in `run`."""

    run: Run

    @property
    def mistakes(self) -> dict[str, str]:
        """What went wrong, by the input that it went wrong on."""
        return {
            group.size if group.kind == "awkward" else f"an ordinary input ({group.shape})": result.note
            for group, result in self.run.faults()
            if result.name == MINE
        }

    @property
    def correct(self) -> bool:
        """Whether every answer was right."""
        return not self.mistakes

    def _timed(self) -> list[Group]:
        return [group for group in self.run.select("size") if MINE in group.medians()]

    def verdict(self) -> list[str]:
        """Return what to tell the learner, one line for each point."""
        lines = [f"Your version is wrong on {where}: {what}" for where, what in self.mistakes.items()]
        if self.correct:
            awkward = units.count(len(self.run.select("awkward")), "awkward input")
            lines = [f"Your version is right on the ordinary inputs and on {awkward}."]
        return lines + [_place(group) for group in self._timed()]

    def __repr__(self) -> str:
        return "\n".join(self.verdict())

    def _repr_markdown_(self) -> str:
        tables = [group_table(self.run, group) for group in self._timed()]
        parts = [f"**{escape_markdown(table.title)}**\n\n{table.markdown()}" for table in tables]
        return "\n\n".join([*map(escape_markdown, self.verdict()), *parts])


def _place(group: Group) -> str:
    medians = group.medians()
    order = sorted(medians, key=medians.__getitem__)
    place, own = order.index(MINE), medians[MINE]
    gaps = [f"{units.times(medians[name] / own)} faster than {name}" for name in order[place + 1 : place + 2]]
    above = dict.fromkeys(order[:place][-1:] + order[:place][:1])
    gaps += [f"{units.times(own / medians[name])} slower than {name}" for name in above]
    return f"At {group.size} it ranks {place + 1} of {len(order)}: {', '.join(gaps)}."


def rank_version(ladder: str, version: Submission, *, quick: bool) -> Ranking:
    """Check `version`, and time it beside the ladder's own."""
    cases = table_cases(find_ladder(ladder), "quick" if quick else "default", peers=False, mine=True)
    run = new_run(f"fastml.bench.rank({ladder!r}, ...)")
    run_cases(run, list(cases), mine=version)
    return Ranking(run)
