"""Reading the Bayesian Interchange Format."""

import math
import re
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastml._core.types import Array
from fastml.bayes._model import improper_rows, parents_first

MARKS = frozenset("{}()[],;|")
_TOKEN = re.compile(
    r"""(?: \s+ | //.* | /\*[\s\S]*?\*/ )*+
    (?: (?P<token> "[^"\n]*" | [{}()\[\],;|] | (?: [^\s{}()\[\],;|"/]++ | /(?![/*]) )+ | \Z )
      | (?P<unclosed> " | /\* ) )""",
    re.VERBOSE,
)
# Most of a file is lists of words with only commas and spaces between them, which `str.split` can read.
_PLAIN_LIST = re.compile(r'([^{}()\[\];|"/]*+)(.)')
# Free text, so comment marks and lone quotes mean nothing in it.
_PROPERTY = re.compile(r'(?:"[^"\n]*"|[^;])*+;')


class Block(NamedTuple):
    """A probability block: its family, child first, and its entries as (position, key, numbers)."""

    position: int
    family: list[str]
    entries: list[tuple[int, str | list[str], list[float]]]


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        self.start = self.end = 0

    def fail(self, cause: str, position: int | None = None) -> NoReturn:
        line = self.text.count("\n", 0, self.start if position is None else position) + 1
        raise ValueError(f"{self.source}, line {line}: {cause}")

    def take(self, *wanted: str) -> str:
        """Return the next token, "" at the end. With `wanted`, it must be one of those, in any case."""
        match: Any = _TOKEN.match(self.text, self.end)
        if (token := match["token"]) is None:
            self.fail(f"{match['unclosed']} is never closed.", match.start("unclosed"))
        if token:
            self.start, self.end = match.span("token")
        if wanted and token.lower() not in wanted:
            found = repr(token[:40]) if token else "the end of the file"
            self.fail(f"expected {' or '.join(repr(word) for word in wanted if word)}, found {found}.")
        return token.lower() if wanted else token

    def until(self, closer: str, separators: str = "") -> list[str]:
        """Return the words and separators before `closer`."""
        if separators and (plain := _PLAIN_LIST.match(self.text, self.end)) and plain[2] == closer:
            self.start, self.end = plain.span(2)
            return plain[1].replace(",", " , ").split()
        tokens = []
        while (token := self.take()) != closer:
            if not token or (token in MARKS and token not in separators):
                self.fail(f"expected {closer!r}, found {repr(token) if token else 'the end of the file'}.")
            tokens.append(token)
        return tokens

    def statement(self, *wanted: str) -> str:
        """Return the word that starts the next statement, passing over properties and spare semicolons."""
        while (word := self.take(*wanted, "property", ";")) in ("property", ";"):
            if word == "property":
                match = _PROPERTY.match(self.text, self.end) or self.fail("this property has no ';'.")
                self.end = match.end()
        return word

    def numbers(self) -> list[float]:
        began, numbers = self.end, []
        for token in self.until(";", ","):
            try:
                if token != ",":
                    numbers.append(float(token))
            except ValueError:
                self.fail(f"expected a probability, found {token[:40]!r}.", self.text.find(token, began))
        return numbers

    def states(self, node: str) -> list[str]:
        """Read the body of a variable block."""
        self.statement("type")
        self.take("discrete")
        self.take("[")
        count = "".join(self.until("]"))
        self.take("{")
        states = _names(self.until("}", ","), int(count) if count.isdecimal() else 0)
        if not (count.isdecimal() and 0 < int(count) == len(states) == len(set(states))):
            self.fail(f"{node!r} should have [{count}] different states, but lists {states}.")
        self.statement("}")
        return states

    def block(self) -> Block:
        """Read a probability block, after its first word."""
        position = self.start
        self.take("(")
        block = Block(position, _names(self.until(")", ",|"), 0), [])
        self.take("{")
        while (word := self.statement("(", "table", "default", "}")) != "}":
            position = self.start
            key = _names(self.until(")", ","), len(block.family) - 1) if word == "(" else word
            block.entries.append((position, key, self.numbers()))
        return block

    def table(self, block: Block, states: dict[str, list[str]], memory_limit: float) -> Array:
        """Return a block's table, with the parents' axes first."""
        node, *parents = block.family
        shape = tuple(len(states[member]) for member in (*parents, node))
        if 8 * math.prod(shape) > memory_limit:
            self.fail(
                f"the table of {node!r}, of shape {shape}, is larger than memory_limit.", block.position
            )
        rows, default = np.full((math.prod(shape[:-1]), shape[-1]), np.nan), None
        given_at = [0] * len(rows)
        for position, key, numbers in block.entries:
            needed = rows.size if key == "table" else shape[-1]
            if len(numbers) != needed:
                self.fail(f"{node!r} needs {needed} probabilities here, but has {len(numbers)}.", position)
            if isinstance(key, list):
                row = self.row_number(key, parents, states, position)
                repeated, given_at[row], rows[row] = bool(given_at[row]), position, numbers
            elif key == "table":  # The child's state changes slowest, and the last parent's fastest.
                repeated, given_at = any(given_at), [position] * len(rows)
                rows[:] = np.reshape(numbers, rows.T.shape).T
            else:
                repeated, default = default is not None, (position, numbers)
            if repeated:
                self.fail(f"these probabilities of {node!r} were already given.", position)
        if not all(given_at):
            if default is None:
                codes = np.unravel_index(given_at.index(0), shape[:-1])
                absent = [states[parent][code] for parent, code in zip(parents, codes, strict=True)]
                self.fail(
                    f"{node!r} has no probabilities{f' for {absent}' if absent else ''}.", block.position
                )
            rows[np.equal(given_at, 0)] = default[1]
            given_at = [position or default[0] for position in given_at]
        if (improper := improper_rows(rows)).any():
            row = int(improper.argmax())
            cause = f"the probabilities of {node!r} must be 0 or more and sum to 1; got {rows[row].tolist()}."
            self.fail(cause, given_at[row])
        return rows.reshape(shape)

    def row_number(self, key: list[str], parents: list[str], states: dict[str, list[str]], at: int) -> int:
        """Return the place of one combination of the parents' states among them all."""
        if len(key) != len(parents):
            self.fail(f"{key} should name one state for each of {parents}.", at)
        row = 0
        for parent, state in zip(parents, key, strict=True):
            if state not in states[parent]:
                self.fail(f"{state!r} is not among the states of {parent!r}, {states[parent]}.", at)
            row = row * len(states[parent]) + states[parent].index(state)
        return row


def _names(tokens: list[str], expected: int) -> list[str]:
    """Return the names in a list. Spaces part them too, unless commas alone give the `expected` number."""
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token in MARKS:
            groups.append([])
        else:
            groups[-1].append(token.strip('"'))
    if len(groups) == expected and all(groups):
        return [" ".join(group) for group in groups]
    return [word for group in groups for word in group]


def parse_bif(
    text: str, source: str, memory_limit: float
) -> tuple[list[tuple[str, str]], dict[str, Array], dict[str, list[str]]]:
    """Return the edges, tables and states in `text`. Errors name `source`, the line and the cause."""
    reader = _Reader(text, source)
    states: dict[str, list[str]] = {}
    declared_at: dict[str, int] = {}
    blocks: dict[str, Block] = {}
    while word := reader.statement("network", "variable", "probability", ""):
        if word == "probability":
            block = reader.block()
            if not 0 < len(block.family) == len(set(block.family)):
                reader.fail(
                    f"a probability block needs different variables; got {block.family}.", block.position
                )
            if blocks.setdefault(block.family[0], block) is not block:
                reader.fail(f"{block.family[0]!r} has a second probability block.", block.position)
            continue
        name = " ".join(_names(reader.until("{"), 1))
        if word == "network":
            reader.statement("}")
        elif not name or name in states:
            reader.fail(f"{name!r} is declared twice." if name else "this variable has no name.")
        else:
            declared_at[name] = reader.start
            states[name] = reader.states(name)
    if not states:
        reader.fail("the file declares no variable.")
    for block in blocks.values():
        if unknown := [member for member in block.family if member not in states]:
            reader.fail(f"the variable {unknown[0]!r} is not declared.", block.position)
    for node in states:
        if node not in blocks:
            reader.fail(f"{node!r} has no probability block.", declared_at[node])
    parents = {node: blocks[node].family[1:] for node in states}
    try:
        parents_first(parents)
    except ValueError as error:
        reader.fail(str(error), blocks[error.__cause__.args[1][0]].position)  # type: ignore[union-attr]
    tables = {node: reader.table(blocks[node], states, memory_limit) for node in states}
    return [(parent, node) for node in states for parent in parents[node]], tables, states
