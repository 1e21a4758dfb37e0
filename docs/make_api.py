"""Write the API reference from the docstrings: `python docs/make_api.py`."""

import inspect
import pkgutil
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import fastml

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by docs/make_api.py from the docstrings. -->"


def signature(name: str, function: Callable[..., Any]) -> str:
    """Return a call's parameters and defaults, without annotations."""
    if inspect.isclass(function) and issubclass(function, Exception):
        return f"`{name}`, a `{function.__mro__[1].__name__}`"
    given = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def describe(name: str, thing: Any) -> str:
    """Return the section for one class or function."""
    if not thing.__module__.startswith("fastml"):
        return f"## {name}\n\nscikit-learn's own."
    summary, _, rest = (inspect.getdoc(thing) or "").partition("\n\n")
    parts = [f"## {name}", signature(name, thing), summary, *([f"```text\n{rest}\n```"] if rest else [])]
    methods = []
    for method_name, method in inspect.getmembers(thing) if inspect.isclass(thing) else []:
        own = str(getattr(getattr(method, "fget", method), "__module__", "")).startswith("fastml")
        if own and not method_name.startswith("_") and (text := inspect.getdoc(method)):
            call = signature(method_name, method) if callable(method) else f"`{method_name}`"
            first_paragraph = re.sub(r"\s+", " ", text.partition("\n\n")[0])
            methods.append(f"- {call}: {first_paragraph}")
    return "\n\n".join([*parts, "\n".join(methods)]).strip()


def pages() -> dict[Path, str]:
    """Return the index and one page for each public package."""
    written, rows = {}, []
    for found in pkgutil.iter_modules(fastml.__path__):
        module = None if found.name.startswith("_") else import_module(f"fastml.{found.name}")
        if names := getattr(module, "__all__", None):
            sections = [describe(name, getattr(module, name)) for name in names]
            page = "\n\n".join([f"# fastml.{found.name}", NOTICE, *sections])
            written[DOCS / "api" / f"{found.name}.md"] = page + "\n"
            links = ", ".join(f"[{name}](api/{found.name}.md#{name.lower()})" for name in names)
            rows.append(f"| `{found.name}` | {links} |\n")
    top = ", ".join(f"`{name}`" for name in fastml.__all__)
    head = f"# API reference\n\n{NOTICE}\n\n{top} are also in `fastml` itself.\n\n"
    head += "| Module | Names |\n|---|---|\n"
    return written | {DOCS / "api.md": head + "".join(rows)}


if __name__ == "__main__":
    (DOCS / "api").mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
