"""A lesson as Markdown, with its markers replaced by code, diffs and measured figures.

A marker is alone on its line: `<!-- code NAME -->`, `<!-- diff NAME -->`, or `<!-- figures SIZE NAME... -->`
for the rows of those versions, or of all, at one size.
"""

import difflib
import re
from pathlib import Path

from fastml import ladders
from fastml.bench import units
from fastml.bench.cases import first_size, ordered_names
from fastml.bench.errors import UsageError, require_choice
from fastml.bench.results import Run
from fastml.bench.tables import escape_markdown, group_table
from fastml.ladders.registry import load_ladder

FOLDER = Path(ladders.__file__).parent
#: The lesson that has no ladder.
OPENING = "measure"
MARKER = re.compile(r"^<!-- (code|diff|figures) ([^>]+?) -->$", re.M)
SECTION = re.compile(r"^(?=## )", re.M)
NAMED_SECTIONS = {"hostile": "## A hostile input", "exercise": "## Exercise"}


def lesson_path(name: str) -> Path:
    """Return where a lesson is, or would be."""
    return FOLDER / f"{OPENING}.md" if name == OPENING else FOLDER / name / "lesson.md"


def written_lessons() -> list[str]:
    """Return the names of the lessons that have a text, in the order of the course."""
    return [name for name in (OPENING, *ordered_names()) if lesson_path(name).exists()]


def source_path(ladder: str, version: str) -> Path:
    """Return a version's source file. A wheel has a .pyx beside its extension, a checkout in src_cython."""
    places = [FOLDER / ladder / f"{version}{suffix}" for suffix in (".py", ".pyx")]
    places.append(FOLDER.parents[1] / "src_cython" / "ladders" / ladder / f"{version}.pyx")
    found = next((path for path in places if path.exists()), None)
    if found is None:
        raise UsageError(f"the ladder {ladder} has no {version}.")
    return found


def source(ladder: str, version: str) -> str:
    """Return a version's source."""
    return source_path(ladder, version).read_text("utf-8")


def parent_of(ladder: str, version: str) -> str | None:
    """Return the version that `version` changes, without importing either."""
    declared = re.search(r'^PARENT\b.*= "(\w+)"', source(ladder, version), re.M)
    return declared[1] if declared else None


def code_block(ladder: str, version: str) -> str:
    """Return a version's source as a block of Markdown."""
    # Not "python", which in the docs marks a block that is meant to be run.
    language = "cython" if source_path(ladder, version).suffix == ".pyx" else "py"
    return f"```{language}\n{source(ladder, version)}```"


def diff_block(ladder: str, version: str) -> str:
    """Return the change from a version's parent as a block of Markdown; its source if it has no parent."""
    parent = parent_of(ladder, version)
    if parent is None:
        return code_block(ladder, version)
    before, after = (source(ladder, name).splitlines(keepends=True) for name in (parent, version))
    old_name, new_name = (source_path(ladder, name).name for name in (parent, version))
    return f"```diff\n{''.join(difflib.unified_diff(before, after, old_name, new_name))}```"


def figures_block(run: Run | None, ladder: str, size: str, names: list[str]) -> str:
    """Return measured rows as Markdown, or the command that measures them."""
    for group in run.select("size", ladder) if run else ():
        if run and group.size == size and (table := group_table(run, group, names)).rows:
            where = f"{group.shape}; {run.machine.cpu}, {units.count(run.threads, 'thread')}"
            return f"Measured at {escape_markdown(f'{size} ({where})')}:\n\n{table.markdown()}"
    known = load_ladder(ladder)
    options = " --full" * any(each.name == size and each.tier == "full" for each in known.sizes)
    options += " --peers" * any(not names or peer.name in names for peer in known.peers)
    return f"To measure this at the size {size}, run `fastml bench {ladder}{options}`."


def lesson_text(name: str) -> str:
    """Return a lesson with its markers. A ladder without a text gets a tour of its versions."""
    require_choice(name, [OPENING, *ordered_names()], "lesson")
    if lesson_path(name).exists():
        return lesson_path(name).read_text("utf-8")
    ladder = load_ladder(name)
    steps = [f"## `{version.name}`\n\n<!-- code {version.name} -->" for version in ladder.versions]
    figures = f"<!-- figures {first_size(ladder, 'quick').name} -->"
    return "\n\n".join([f"# {ladder.title}", figures, *steps]) + "\n"


def steps_of(name: str) -> dict[str, str]:
    """Return the text of each step that a reader can ask for, by name."""
    sections = SECTION.split(lesson_text(name))
    if name == OPENING:
        named = {start: step for step, start in NAMED_SECTIONS.items()}
        return {named.get(text.partition("\n")[0], str(n)): text for n, text in enumerate(sections[1:], 1)}
    steps = {}
    for version in load_ladder(name).versions:
        own = [section for section in sections if f"`{version.name}`" in section.partition("\n")[0]]
        steps[version.name] = own[0] if own else f"## `{version.name}`\n\n<!-- diff {version.name} -->\n"
    steps |= {
        step: text for step, start in NAMED_SECTIONS.items() for text in sections if text.startswith(start)
    }
    if (FOLDER / name / "solution.py").exists():
        steps["solution"] = "## A solution\n\n<!-- code solution -->\n"
    return steps


def expand(text: str, ladder: str, run: Run | None) -> str:
    """Return `text` with its markers replaced."""

    def replacement(marker: re.Match[str]) -> str:
        first, *rest = marker[2].split()
        if marker[1] == "figures":
            return figures_block(run, ladder, first, rest)
        return (code_block if marker[1] == "code" else diff_block)(ladder, first)

    return MARKER.sub(replacement, text)


def starter(ladder: str) -> str:
    """Return the source that a learner starts from: the exercise, or else the plain Python version."""
    if (FOLDER / ladder / "exercise.py").exists():
        return source(ladder, "exercise")
    return source(ladder, next(each.name for each in load_ladder(ladder).versions if each.role == "naive"))
