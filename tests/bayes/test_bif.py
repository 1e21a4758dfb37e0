import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastml.bayes import BayesianNetwork
from fastml.bayes._bif import parse_bif

SAMPLE = """\
network clinic {
}
variable age {
  type discrete [ 2 ] { <7.5, >=7.5 };
}
variable film {
  type discrete [ 3 ] { Asy/Patch, 12+, None };
}
variable ill {
  type discrete [ 2 ] { yes, no };
}
probability ( age ) {
  table 0.25, 0.75;
}
probability ( film ) {
  table 0.333333, 0.333333, 0.333333;
}
probability ( ill | age, film ) {
  (<7.5, Asy/Patch) 0.1, 0.9;
  (>=7.5, Asy/Patch) 0.4, 0.6;
  (<7.5, 12+) 0.2, 0.8;
  (>=7.5, 12+) 0.5, 0.5;
  (<7.5, None) 0.3, 0.7;
  (>=7.5, None) 0.6, 0.4;
}
"""
ROWS = SAMPLE[SAMPLE.index("  (<7.5, Asy") : -2]
PROPERTY = 'property url = http://example.org/a "b;c" (1, 2) { ;'
FORMS = {
    "plain": SAMPLE,
    "CRLF and a byte-order mark": "\ufeff" + SAMPLE.replace("\n", "\r\n"),
    "one line": SAMPLE.replace("\n", ""),
    "comments": SAMPLE.replace("\n", " // it's {\n").replace(",", '/* ", \n */,'),
    "properties": SAMPLE.replace("{\n", "{\n" + PROPERTY).replace("\n}", PROPERTY + "}"),
    "no commas": SAMPLE.replace(",", " ").replace("|", ""),
    "quotes": re.sub(r"\b(age|film|ill|yes|no)\b", r'"\1"', SAMPLE),
    "capitals": SAMPLE.replace("table", "TABLE").replace("variable", "Variable"),
    "a whole table": SAMPLE.replace(ROWS, "table .1 .2 .3 .4 .5 6e-1 .9 .8 .7 .6 .5 .4;"),
    "a default": SAMPLE.replace("(>=7.5, Asy/Patch)", "default"),
    "tables first": SAMPLE[SAMPLE.index("probability") :] + SAMPLE[: SAMPLE.index("probability")],
}


def read(folder, text):
    (folder / "clinic.bif").write_bytes(text.encode() if isinstance(text, str) else text)
    return BayesianNetwork.from_bif(folder / "clinic.bif")


@pytest.mark.parametrize("form", FORMS)
def test_forms_found_in_the_wild(tmp_path, form):
    network = read(tmp_path, FORMS[form])
    assert network.states_ == {
        "age": ["<7.5", ">=7.5"],
        "film": ["Asy/Patch", "12+", "None"],
        "ill": ["yes", "no"],
    }
    assert network.tables_["ill"][..., 0].tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]
    assert network.query("ill")["yes"] == pytest.approx(0.425, abs=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[ 3 ]", "[ 4 ]", r"line 7: 'film' should have \[4\]"),
        ("0.25, 0.75", "0.25, 0.76", "line 13: .*sum to 1"),
        ("0.25, 0.75", "-1, 2", "line 13: .*0 or more"),
        ("0.25, 0.75", "0,25, 0,75", "line 13: 'age' needs 2 probabilities here, but has 4"),
        ("0.25, 0.75;", "0.25, 0.75", "line 14: expected ';', found '}'"),
        ("0.25, 0.75", "0.25,\n75%\n", "line 14: expected a probability, found '75%'"),
        ("(<7.5, 12+) 0.2", "default 0.3", "line 21: .*sum to 1"),
        ("table 0.25, 0.75;", "", "line 12: 'age' has no probabilities"),
        ("(<7.5, 12+)", "(<7.5, 13+)", "line 21: '13\\+' is not among"),
        ("(<7.5, 12+)", "(>=7.5, 12+)", "line 22: .*already given"),
        ("(<7.5, 12+) 0.2, 0.8;", "", r"line 18: .*no probabilities for \['<7.5', '12\+'\]"),
        ("| age,", "| sex,", "line 18: the variable 'sex' is not declared"),
        ("( age )", "( age | ill )", "line 12: The edges form a cycle"),
        ("( film )", "( age )", "line 15: 'age' has a second"),
        ("variable ill", "variable age", "line 9: 'age' is declared twice"),
        ("discrete [ 3 ]", "continuous", "line 7: expected 'discrete'"),
        ("variable film", "/* variable film", r"line 6: /\* is never closed"),
        ("0.6, 0.4;\n}", "0.6, 0.4;", "line 24: .*the end of the file"),
        (SAMPLE, "", "line 1: the file declares no variable"),
    ],
)
def test_a_broken_file_gives_the_line_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"clinic.bif, {message}"):
        read(tmp_path, SAMPLE.replace(old, new))


def test_another_encoding(tmp_path):
    with pytest.raises(ValueError, match="line 10: this is not UTF-8"):
        read(tmp_path, SAMPLE.replace("yes", "sí").encode("latin-1"))


names = st.from_regex(r"[a-zé0-9<>=+.\-]{1,4}( [a-z]{1,2})?", fullmatch=True)


@given(
    st.dictionaries(names, st.lists(names, min_size=1, max_size=3, unique=True), min_size=1, max_size=4),
    st.sampled_from([" ", "\t\n", " /* ; */ ", " // }\n"]),
    st.integers(0, 1000),
)
def test_what_is_written_is_read(states, space, seed):
    random, nodes, tables, words = np.random.default_rng(seed), list(states), {}, []
    for number, (node, listed) in enumerate(states.items()):
        parents = [nodes[other] for other in random.permutation(number)[:2]]
        shape = tuple(len(states[parent]) for parent in parents)
        table = tables[node] = random.dirichlet(np.ones(len(listed)), shape)
        words += [
            "variable",
            f'"{node}"',
            "{",
            "type",
            "discrete",
            f"[{len(listed)}]",
            "{",
            ",".join(listed),
            "};}",
        ]
        words += ["probability", "(", *(f'"{member}"' for member in (node, *parents)), ")", "{"]
        if not parents or random.random() < 0.5:
            words += ["table", *map(str, np.moveaxis(table, -1, 0).ravel()), ";"]
        else:
            for index in np.ndindex(shape):
                key = ",".join(states[parent][code] for parent, code in zip(parents, index, strict=True))
                words += ["(", key, ")", ",".join(map(str, table[index])), ";"]
        words.append("}")
    _, found, listed = parse_bif(space.join(words), "text", 2**20)
    assert listed == states
    assert {node: found[node].tolist() for node in nodes} == {node: tables[node].tolist() for node in nodes}


@settings(max_examples=400)
@given(st.integers(0, len(SAMPLE)), st.integers(0, 12), st.text('{}()[],;|"/* \n01ae', max_size=3))
def test_damage_gives_a_valid_network_or_a_line(start, length, insert):
    try:
        parts, complaint = parse_bif(SAMPLE[:start] + insert + SAMPLE[start + length :], "text", 2**20), None
    except ValueError as error:
        complaint = str(error)
    if complaint:
        assert re.match(r"text, line \d+: ", complaint)
    else:
        assert len(BayesianNetwork(*parts).most_probable()) == len(parts[2])
