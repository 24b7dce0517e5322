"""The record that every output format writes the probe's own troubles from."""

from typing import Literal, NamedTuple


class HealthEvent(NamedTuple):
    time: int
    code: str
    state: Literal["raised", "recovered"]
    message: str
    interface: str = ""

    @property
    def severity(self) -> int:
        """As in EVE. It is never 1, which is kept for attacks."""
        return 2 if self.state == "raised" else 3
