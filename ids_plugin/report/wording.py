"""Numbers and times as a page spells them."""

from collections.abc import Sequence
from datetime import datetime

SEVERITY_NAMES = {1: "high", 2: "medium", 3: "low"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def period(start: datetime, end: datetime) -> str:
    return f"{moment(start)} to {moment(end)[11 if start.date() == end.date() else 0 :]} UTC"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "< 1 s"


def short(number: float) -> str:
    """Three significant digits at most, for an axis."""
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(number) >= size:
            return f"{number / size:.3g}{prefix}"
    return f"{number:.3g}"


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)
