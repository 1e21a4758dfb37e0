"""Mistakes that one line explains."""

from collections.abc import Collection
from difflib import get_close_matches
from importlib.util import find_spec

EXTRA_MODULES = ("pytest_benchmark", "Cython", "jinja2", "matplotlib", "msgspec", "rich")


class UsageError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


def require_extra() -> None:
    """Refuse to go on without the `bench` extra."""
    missing = [module for module in EXTRA_MODULES if find_spec(module) is None]
    if missing:
        raise UsageError(
            f"this needs the bench extra (missing: {', '.join(missing)}). "
            'In a clone of fastml, run: pip install ".[bench]"'
        )


def require_choice(name: str, choices: Collection[str], what: str) -> None:
    """Refuse a name that is not among `choices`, suggesting the nearest."""
    if name not in choices:
        hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, choices, 1))
        raise UsageError(f"there is no {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def one_line(error: BaseException, limit: int = 400) -> str:
    """Return an exception's message on one line."""
    text = " ".join(str(error).split())
    return text if len(text) <= limit else text[:limit] + " ..."
