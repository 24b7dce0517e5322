"""The time that live traffic is judged on. It starts as the date, and does not follow the date's steps."""

import logging
import time

_STEP = 20_000  # A smaller change is taken for the error of reading two clocks.


class SteadyClock:
    """Times are microseconds. NTP's slewing moves both clocks alike, so they part only at a step."""

    def __init__(self) -> None:
        self._origin = time.time_ns() // 1000 - time.monotonic_ns() // 1000
        self.offset = 0
        """What to add to a steady time to get the date."""

    def now(self) -> int:
        before, date, after = time.monotonic_ns() // 1000, time.time_ns() // 1000, time.monotonic_ns() // 1000
        step = date - (after + self._origin) - self.offset
        if abs(step) > _STEP and after - before < _STEP // 20:
            self.offset += step
            logging.getLogger(__name__).info("The system's clock moved by %+.2f s.", step / 1e6)
        return after + self._origin
