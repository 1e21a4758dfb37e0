"""What holds for every ladder: its versions agree, and its check can fail."""

import dataclasses
import os

import joblib
import numpy as np
import pytest

from fastml.bench.cases import Case, awkward_cases, first_size
from fastml.bench.measure import WrongAnswer, check_answer, verify
from fastml.bench.runner import new_run, run_cases
from fastml.ladders.registry import ladder_names, load_ladder

each_ladder = pytest.mark.parametrize("name", ladder_names())


def quick_inputs(ladder):
    return ladder.make(**first_size(ladder, "quick").arguments)


def shipped(ladder):
    return ladder.module(next(version for version in ladder.versions if version.role == "shipped")).run


def held_to_awkward_inputs(ladder, version):
    """The shipped version always is; so is every step in a ladder that says which of its steps fail."""
    declared = any(hasattr(ladder.module(other), "FAILS_ON") for other in ladder.versions)
    return version.role == "shipped" or declared


def needs_own_process(ladder, version):
    return getattr(ladder.module(version), "OWN_PROCESS", False)


@each_ladder
def test_is_well_formed(name):
    ladder = load_ladder(name)
    roles = [version.role for version in ladder.versions]
    tiers = [size.tier for size in ladder.sizes]
    contenders = [contender.name for contender in (*ladder.versions, *ladder.peers)]
    assert ladder.name == name
    assert {"naive", "numpy"} <= set(roles)
    assert roles.count("shipped") == 1
    assert {"quick", "default"} <= set(tiers)
    assert len({size.name for size in ladder.sizes}) == len(ladder.sizes)
    assert len(set(contenders)) == len(contenders)
    for position, version in enumerate(ladder.versions):
        module = ladder.module(version)
        assert module.PARENT in (None, *contenders[:position]), f"{version.name} must follow its parent"
        assert module.__doc__, f"{version.name} must say what its idea is"
        assert set(getattr(module, "FAILS_ON", ())) <= set(ladder.awkward)
    assert joblib.hash(quick_inputs(ladder)) == joblib.hash(quick_inputs(ladder))


@each_ladder
def test_every_version_is_right(name, subtests):
    ladder = load_ladder(name)
    for version in ladder.versions:
        if not needs_own_process(ladder, version):
            with subtests.test(version.name):
                verify(ladder, ladder.module(version).run, quick_inputs(ladder))


@each_ladder
def test_awkward_inputs(name, subtests):
    ladder = load_ladder(name)
    for version in ladder.versions:
        if needs_own_process(ladder, version) or not held_to_awkward_inputs(ladder, version):
            continue
        module = ladder.module(version)
        for description, make in ladder.awkward.items():
            with subtests.test(f"{version.name}: {description}"):
                if description in getattr(module, "FAILS_ON", ()):
                    with pytest.raises(WrongAnswer):
                        verify(ladder, module.run, make())
                else:
                    verify(ladder, module.run, make())


def test_versions_that_start_numbas_threads():
    # In another process: after them, a fork in this one could be killed.
    cases, expected = [], set()
    for ladder in map(load_ladder, ladder_names()):
        for version in (version for version in ladder.versions if needs_own_process(ladder, version)):
            cases.append(Case(ladder.name, first_size(ladder, "quick"), version.name, version.role))
            cases += awkward_cases(ladder, version.name, version.role)
            fails_on = getattr(ladder.module(version), "FAILS_ON", ())
            expected |= {(ladder.name, version.name, description) for description in fails_on}
    run = new_run("test")
    run_cases(run, cases, seconds=0, environment=os.environ, ceilings=False)
    assert sum(len(group.results) for group in run.groups) == len(cases) > 0
    assert {(group.ladder, result.name, group.size) for group, result in run.faults()} == expected


def spoil(value, change):
    """Return `value` with `change` applied to each number or array in it."""
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **spoil(vars(value), change))
    if isinstance(value, dict):
        return {key: spoil(part, change) for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [spoil(part, change) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if np.asarray(value).dtype.kind in "biuf":
        return change(np.asarray(value)).astype(np.asarray(value).dtype)[()]
    return value


@each_ladder
def test_check_rejects_wrong_answers(name, subtests):
    ladder = load_ladder(name)
    inputs = quick_inputs(ladder)
    answer, expected = shipped(ladder)(*inputs), ladder.expect(*inputs)
    check_answer(ladder, spoil(answer, np.copy), expected)
    changes = {
        "zeros": np.zeros_like,
        "shifted": lambda values: ~values if values.dtype == bool else values + 1 + np.abs(values).max(),
        "NaN": lambda values: values * (np.nan if values.dtype.kind == "f" else 0),
    }
    for description, change in changes.items():
        with subtests.test(description), pytest.raises(WrongAnswer):
            check_answer(ladder, spoil(answer, change), expected)
