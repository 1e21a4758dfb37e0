"""Numbers as a reader wants them: three digits and a unit."""


def digits(value: float) -> str:
    """Return a positive number to three significant digits, or as a whole number if it has more."""
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2 if value >= 0.0995 else None
    return f"{value:.2g}" if decimals is None else f"{value:,.{decimals}f}"


def duration(seconds: float) -> str:
    """Return a time in the largest unit that leaves at least one of it."""
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * scale:
            return f"{digits(seconds / scale)} {unit}"
    return f"{digits(seconds / 1e-9)} ns"


def amount(n_bytes: float) -> str:
    """Return a size in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= 0.9995 * scale:
            return f"{digits(n_bytes / scale)} {unit}"
    return f"{n_bytes:.0f} B"


def capacity(n_bytes: int) -> str:
    """Return the size of a cache or of memory in the binary units that it is built in."""
    unit, scale = (
        ("GiB", 2**30) if n_bytes >= 2**30 else ("MiB", 2**20) if n_bytes >= 2**20 else ("KiB", 2**10)
    )
    return f"{n_bytes / scale:.3g} {unit}"


def times(ratio: float) -> str:
    """Return a ratio, as in "2.50x"."""
    return f"{digits(ratio)}x"


def count(number: int, noun: str) -> str:
    """Return a number with its noun."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
