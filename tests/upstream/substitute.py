"""A pytest plugin that runs scikit-learn's installed tests on fastml's classes and functions.

`make test-upstream` runs it on every module that `known/` lists. Only tests that reach a replaced name
are kept. A file in `known/` has one table per test module, which maps the name of a test (or a pattern of
test ids, with `*`) that is expected to fail to its reason: "private: NAME" when it reaches into
scikit-learn's internals, or "difference: NAME, DETAIL" for a row of docs/differences.md. The classes of
errors and warnings are checked, but not their wording. The run fails if an entry explains no failure.
"""

import inspect
import os
import pkgutil
import re
import sys
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
import sklearn
from sklearn.utils import all_estimators

import fastml

FAMILIES = {found.name for found in pkgutil.iter_modules(fastml.__path__)} & set(sklearn.__all__)
KNOWN = {
    module: reasons
    for file in sorted(Path(__file__).with_name("known").glob("*.toml"))
    for module, reasons in tomllib.loads(file.read_text()).items()
}
while_collecting = pytest.MonkeyPatch()
replaced = set()
failures = Counter()


def any_wording(expect):
    return lambda *arguments, match=None, **options: expect(*arguments, **options)


def pytest_sessionstart():
    pytest.raises, pytest.warns = any_wording(pytest.raises), any_wording(pytest.warns)
    all_estimators()  # Imports all of scikit-learn first, so that its own code keeps its own classes.
    for family in FAMILIES:
        ours, theirs = import_module(f"fastml.{family}"), import_module(f"sklearn.{family}")
        for name in set(ours.__all__) & set(theirs.__all__):
            home = sys.modules[getattr(theirs, name).__module__]
            while_collecting.setattr(home, name, getattr(ours, name))
            setattr(theirs, name, getattr(ours, name))
            replaced.add(name)


def words(thing):
    if inspect.isfunction(thing) and ".tests." in thing.__module__:
        return set(re.findall(r"\w+", inspect.getsource(thing)))
    return set() if inspect.ismodule(thing) else set(re.findall(r"\w+", repr(thing)))


def names_that_reach_ours(module):
    mentions = {name: words(thing) for name, thing in vars(module).items() if not name.startswith("__")}
    reaching = set(replaced)
    while more := {name for name, used in mentions.items() if used & reaching} - reaching:
        reaching |= more
    return reaching


def is_for_another_estimator(item, others):
    """Whether a case's parameters name one of scikit-learn's estimators that we lack, and none of ours."""
    named = set(re.findall(r"\w+", item.name))
    return named & others and not named & replaced


def pytest_collection_modifyitems(items):
    while_collecting.undo()
    others = {name for name, _ in all_estimators()} - replaced
    reaching = {module: names_that_reach_ours(module) for module in {item.module for item in items}}
    items[:] = [
        item
        for item in items
        if item.originalname in reaching[item.module] and not is_for_another_estimator(item, others)
    ]
    for item in items:
        for pattern, reason in KNOWN.get(item.module.__name__, {}).items():
            expression = re.escape(pattern).replace(r"\*", ".*")
            if pattern == item.originalname or re.fullmatch(expression, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason))
                item.entry = item.module.__name__, pattern
                failures[item.entry] = 0
                break


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if hasattr(item, "entry") and hasattr(report, "wasxfail"):
        if call.excinfo:
            failures[item.entry] += 1
        else:
            del report.wasxfail  # An entry may cover cases that pass.
    return report


def pytest_sessionfinish(session):
    kinds = Counter()
    for (module, pattern), count in failures.items():
        kinds[KNOWN[module][pattern].partition(":")[0]] += count
        if not count:
            print(f"\nNo failure of {module} is explained by {pattern}: remove it.")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
    print(
        f"\nExpected failures: {kinds['difference']} from differences, {kinds['private']} from private names."
    )


if __name__ == "__main__":
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    options = [
        "-p",
        "substitute",
        "-p",
        "no:cacheprovider",
        "-c",
        os.devnull,
        "-q",
        "--tb=no",
        "--disable-warnings",
    ]
    options += ["--rootdir", sklearn.__path__[0], "--confcutdir", sklearn.__path__[0]]
    modules = [] if any(argument.startswith("sklearn.") for argument in sys.argv) else list(KNOWN)
    sys.exit(pytest.main([*options, "--pyargs", *modules, *sys.argv[1:]]))
