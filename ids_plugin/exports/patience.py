"""How long a collector waits for records before it judges their time. It reads no clock."""

from ids_plugin.compiled import Array
from ids_plugin.flow.record import SECOND

SETTLE = 2 * SECOND
"""A flush is over when nothing has come for this long."""
MAX_AHEAD = 60 * SECOND
_MEMORY = 600 * SECOND
_LONGEST_GATHERING = 30 * SECOND


class Patience:
    """It waits as long as records have lately been late, so prompt exporters get prompt alerts."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._period = self._latest = self._latest_before = 0
        self._strays_began = self._strays_ended = 0

    def learn(self, now: int, firsts: Array) -> None:
        lateness = now - firsts
        self._roll(now)
        self._latest = int(lateness.max(where=lateness <= self._most, initial=self._latest))

    def wait(self, now: int) -> int:
        self._roll(now)
        return max(self._latest, self._latest_before) + SETTLE

    def saw_strays(self, now: int, *, first: bool) -> None:
        self._strays_began, self._strays_ended = now if first else self._strays_began, now

    def strays_are_due(self, now: int) -> bool:
        return now - self._strays_ended >= SETTLE or now - self._strays_began >= _LONGEST_GATHERING

    def _roll(self, now: int) -> None:
        if (period := now // _MEMORY) != self._period:
            self._latest_before = self._latest if period == self._period + 1 else 0
            self._period, self._latest = period, 0
