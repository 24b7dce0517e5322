"""How a dataset's columns are declared. Loaders, the mapper and the documentation all read these tables."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"


class Status(StrEnum):
    EXACT = "exact"
    """Packets give the value that the dataset's own tool would."""
    APPROXIMATE = "approximate"
    """Packets give a value of the same meaning and unit, which may differ from that tool's."""
    NOT_OBSERVABLE = "not observable"
    LEAKING = "leaking"
    """It tells where in the dataset a row lies, and so its label. It says nothing about other traffic."""
    LABEL = "label"


NUMBER, CATEGORY = Kind
EXACT, APPROXIMATE, NOT_OBSERVABLE, LEAKING, LABEL = Status


class Column(NamedTuple):
    name: str
    """As the official file spells it."""
    kind: Kind
    status: Status
    phrase: str
    """What it means, for alerts, with a `{}` for the value. A phrase without one is true or false."""

    @property
    def producible(self) -> bool:
        return self.status in (EXACT, APPROXIMATE)


Declaration = tuple[Column, ...]
"""Every column of a dataset, in the order of its files."""
