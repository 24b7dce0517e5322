"""What an alert says about a subscriber."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Slice:
    """An S-NSSAI, as TS 29.571 writes it."""

    sst: int
    sd: str | None = None


@dataclass(frozen=True)
class Subscriber:
    """All that is known of the subscriber on one side of a flow. The rest is None.

    `supi`, `gpsi` and `pei` are pseudonyms unless the settings ask for them in clear.
    """

    role: Literal["source", "target"] | None = None
    ue_ip: str | None = None
    teid: int | None = None
    qfi: int | None = None
    supi: str | None = field(default=None, repr=False)
    gpsi: str | None = field(default=None, repr=False)
    pei: str | None = field(default=None, repr=False)
    dnn: str | None = None
    slice: Slice | None = None

    def as_dict(self) -> dict[str, Any]:
        """The value of `ids.subscriber`, without the keys that are unknown."""
        return _known(self) | ({"slice": _known(self.slice)} if self.slice else {})


def _known(record: Subscriber | Slice) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if value is not None}
