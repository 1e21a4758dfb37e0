"""Progress of a long fit, drawn on standard error when `verbose` is set."""

from typing import Any, Self


class Progress:
    """A progress bar as a context manager; it costs nothing when not `verbose`."""

    def __init__(self, verbose: object, title: str, total: int | None, unit: str) -> None:
        self._bar: Any = None
        if verbose:
            from tqdm.auto import tqdm  # Slow to import, and most fits are silent.

            self._bar = tqdm(desc=title, total=total, unit=unit)

    def advance(self, steps: int = 1, **figures: float) -> None:
        """Count `steps` more as done, and show `figures`, such as the loss, beside the bar."""
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update(steps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
