"""The thread that carries one spool's messages over one link, and retries."""

import math
import threading
import time
from typing import NamedTuple

from ids_plugin.sinks.link import Link
from ids_plugin.sinks.spool import Spool
from ids_plugin.sinks.troubles import Troubles

POLL_SECONDS = 0.2
STEADY_SECONDS = 1.0
FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 5.0


class Outage(NamedTuple):
    since: float
    error: Exception

    @property
    def reason(self) -> str:
        return getattr(self.error, "strerror", None) or str(self.error) or repr(self.error)


class Courier(threading.Thread):
    """A daemon thread, so that one stuck in DNS or on a pipe cannot keep the process alive."""

    def __init__(self, link: Link, spool: Spool, troubles: Troubles) -> None:
        super().__init__(name="sink", daemon=True)
        self.link, self.spool, self.troubles = link, spool, troubles
        self.outage: Outage | None = None
        self._ending = False
        self._last_try = threading.Event()
        self._steady = False
        self._retry_seconds = FIRST_RETRY_SECONDS

    def end(self, keep_trying: bool) -> None:
        """Ends the thread once the spool is empty, or, unless it is to keep trying, a fresh attempt fails."""
        self._ending = True
        if not keep_trying:
            self._last_try.set()
        self.spool.wake()

    def run(self) -> None:
        while True:
            last_try, self._steady = self._last_try.is_set(), False
            try:
                self._deliver()
                return
            except Exception as error:  # whatever it was, a dead thread would lose alerts in silence
                self.spool.rewind()
                self._note_failure(error)
            finally:
                self.link.close()
            if last_try:
                return
            self._last_try.wait(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)

    def _deliver(self) -> None:
        link, spool = self.link, self.spool
        link.open()
        opened = time.monotonic()
        while True:
            ending = self._ending  # read first, so that nothing sent before the end is left behind
            entries = spool.take(link.batch_size, 0 if ending else POLL_SECONDS)
            if entries:
                rejected = link.write(entries)
                spool.mark_sent(entries, rejected, time.monotonic())
                if rejected:
                    self.troubles.note("message_rejected", f"events were refused for good: {link.refusal}")
            link.check()
            now = time.monotonic()
            spool.settle(now - link.resend_seconds)
            if not self._steady and now - opened >= STEADY_SECONDS:
                self._note_steady(now)
            if ending and not entries:
                break
        if link.finish():
            spool.settle(math.inf)
        self.outage = None

    def _note_steady(self, now: float) -> None:
        if self.outage:
            self.troubles.note("sink_back", f"delivering again after {now - self.outage.since:.0f} s")
        self._steady, self.outage, self._retry_seconds = True, None, FIRST_RETRY_SECONDS

    def _note_failure(self, error: Exception) -> None:
        if self.outage:
            self.outage = Outage(self.outage.since, error)
        # Receivers close idle connections. That is an outage only if the next attempt fails too.
        elif not self._steady or self.spool.counters().depth:
            self.outage = Outage(time.monotonic(), error)
            self.troubles.note(
                "sink_away", f"cannot deliver ({self.outage.reason}); events wait in the spool"
            )
