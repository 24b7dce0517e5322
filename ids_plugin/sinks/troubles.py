"""A sink's troubles, thinned so that reporting them cannot become a trouble itself."""

import threading
from typing import Literal, NamedTuple

Code = Literal[
    "sink_away",
    "sink_back",
    "spool_full",
    "disk_full",
    "spool_damaged",
    "message_invalid",
    "message_rejected",
]

QUIET_SECONDS = 60


class Trouble(NamedTuple):
    code: Code
    sentence: str


class Troubles:
    """Releases each code at most once in QUIET_SECONDS. One that comes sooner is held, not lost."""

    def __init__(self, sink_name: str) -> None:
        self._sink_name = sink_name
        self._lock = threading.Lock()
        self._held: dict[Code, str] = {}
        self._quiet_until: dict[Code, float] = {}

    def note(self, code: Code, sentence: str) -> None:
        with self._lock:
            if code == "sink_away":
                self._held.pop("sink_back", None)
            self._held[code] = f"{self._sink_name}: {sentence}"

    def take(self, now: float) -> list[Trouble]:
        released = []
        with self._lock:
            for code in list(self._held):
                # A return follows its outage at once, so the last word on a sink is never stale.
                if code == "sink_back":
                    due = "sink_away" not in self._held
                else:
                    due = now >= self._quiet_until.get(code, now)
                if due:
                    self._quiet_until[code] = now + QUIET_SECONDS
                    released.append(Trouble(code, self._held.pop(code)))
        return released
