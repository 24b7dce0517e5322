"""Packets go through the ledger to NFStream, and its reports go through the ledger to the flow table."""

import math
import time
from collections.abc import Iterator

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.flow.detail import DETAIL
from ids_plugin.flow.record import NETFLOW_V5_COLUMNS, PACKET, SECOND, FlowBatch
from ids_plugin.flow.table import FlowTable
from ids_plugin.flow.transactions import number_transactions
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.nfstream.ledger import CAPACITY, LONGEST_SLICE, OPEN_LIMIT, abandon, enter, new_ledger
from ids_plugin.meters.nfstream.names import Applications, new_best_names
from ids_plugin.meters.nfstream.pieces import Pieces
from ids_plugin.meters.nfstream.process import WorkerProcess
from ids_plugin.meters.nfstream.runs import file_reports, first_awaited, release_runs

LIVE_PATIENCE, REPLAY_PATIENCE = 10.0, 120.0
"""A worker that owes a report and sends none for this many seconds is stuck."""
FINISH_SECONDS = 5.0
"""The longest that a live meter waits for its last reports."""

_RESTART_SECONDS = 1.0
_POLL_SECONDS = 0.01
_UNSENT_LIMIT = 16 << 20
_PIECE_OF_WHOLE_FLOW = 5 * SECOND
_NO_DATA, _NO_PACKETS = np.empty(0, np.uint8), np.empty(0, PACKET)


class NfstreamMeter:
    columns = NETFLOW_V5_COLUMNS | {"tunnel", "headers", "application"}

    def __init__(self, options: MeterOptions) -> None:
        cuts, self._live, self._detailed = options.cuts, options.live, options.cuts.detailed
        piece = cuts.slice if cuts.slice <= LONGEST_SLICE else _PIECE_OF_WHOLE_FLOW
        self._ledger = new_ledger(min(piece, cuts.idle), repeatable=not options.live, detailed=cuts.detailed)
        self._state = self._ledger.state[0]
        self._table = FlowTable(cuts, capacity=options.capacity, repeatable=not options.live)
        self._applications = Applications()
        self._best_names = new_best_names(options.capacity, cuts.idle)
        self._runs = np.empty(1 << 13, PACKET)
        self._pieces = np.empty(len(self._runs) if cuts.detailed else 0, DETAIL)
        if cuts.detailed:
            Pieces(1)  # The worker then finds the plugin's machine code on disk.
        self._reported = self._shed = self._restarts = 0
        self._last_failure = ""
        self._waiting_since = math.inf
        self._worker = WorkerProcess(self._ledger.timeout, self._detailed)

    def add(self, data: Array, packets: Array) -> Iterator[FlowBatch]:
        if self._detailed:
            number_transactions(data, packets)
        while len(packets):
            # A replay waits only for what was owed before, so that NFStream works while the caller does.
            owed = int(self._state["owed"])
            used = self._enter(data, packets)
            packets = packets[used:]
            if self._live and not used:
                self._shed += int(packets["packets"].sum())
                packets = _NO_PACKETS
            yield from self._collect(owed)

    def advance(self, now: int) -> Iterator[FlowBatch]:
        self._enter(_NO_DATA, _NO_PACKETS, now)
        yield from self._collect(int(self._state["owed"]))

    def finish(self) -> Iterator[FlowBatch]:
        enter(self._ledger, _NO_DATA, _NO_PACKETS, 0, True)
        self._hand_over()
        self._wait_for(int(self._state["opened"]), FINISH_SECONDS if self._live else math.inf)
        abandon(self._ledger)
        self.close()
        yield from self._release(int(self._state["opened"]))
        yield from map(self._batch, self._table.finish())

    def close(self) -> None:
        self._worker.kill()

    def _enter(self, data: Array, packets: Array, now: int = 0) -> int:
        if self._backed_up():
            return 0
        used = enter(self._ledger, data, packets, now, False)
        self._hand_over()
        return used

    def _backed_up(self) -> bool:
        return self._worker.unsent > _UNSENT_LIMIT

    def _hand_over(self) -> None:
        if self._state["written"]:
            self._worker.send(self._ledger.stream[: self._state["written"]].tobytes())
            self._state["written"] = 0

    def _collect(self, owed: int) -> Iterator[FlowBatch]:
        """A replay releases just what is owed, so that not even its batches depend on scheduling."""
        if not self._live:
            self._wait_for(owed, math.inf)
            return self._release(owed)
        failure = self._listen(0)
        if failure and time.monotonic() - self._worker.started >= _RESTART_SECONDS:
            self._restart(failure)
        return self._release(self._reported)

    def _wait_for(self, position: int, seconds: float) -> None:
        deadline, self._waiting_since = time.monotonic() + seconds, math.inf
        self._find_reported()
        while self._reported < position or self._backed_up():
            failure = self._listen(_POLL_SECONDS)
            if failure and not self._live:
                raise IdsError(f"NFStream's worker {failure}; run again, or use --meter native")
            if failure or time.monotonic() > deadline:
                self._last_failure = failure or "was too slow to finish"
                return

    def _listen(self, wait: float) -> str:
        """File the reports that have come. Returns what is wrong with the worker, if anything."""
        reports = self._worker.receive(wait)
        if len(reports):
            file_reports(self._ledger, reports, self._applications)
        self._find_reported()
        now, patience = time.monotonic(), LIVE_PATIENCE if self._live else REPLAY_PATIENCE
        waiting = self._reported < self._state["owed"] or self._backed_up()
        self._waiting_since = min(self._waiting_since, now) if waiting and not len(reports) else math.inf
        if self._worker.ended:
            return f"died ({self._worker.last_words()})"
        return f"gave no answer for {patience:g} s" if now - self._waiting_since > patience else ""

    def _find_reported(self) -> None:
        self._reported = first_awaited(self._ledger, self._reported, int(self._state["opened"]))

    def _restart(self, failure: str) -> None:
        self._worker.kill()
        abandon(self._ledger)
        self._find_reported()
        self._restarts += 1
        self._last_failure, self._waiting_since = failure, math.inf
        self._worker = WorkerProcess(self._ledger.timeout, self._detailed)

    def _release(self, stop: int) -> Iterator[FlowBatch]:
        state = self._state
        while state["released"] < stop:
            count = release_runs(self._ledger, self._best_names, stop, self._runs, self._pieces)
            yield from map(self._batch, self._table.add(self._runs[:count], pieces=self._pieces))
        held = state["released"] < state["opened"]
        now = self._ledger.entries["began"][state["released"] % CAPACITY] if held else state["clock"]
        yield from map(self._batch, self._table.advance(int(now)))

    def _batch(self, records: Array) -> FlowBatch:
        return FlowBatch(records, self._applications.names)

    @property
    def complete_to(self) -> int:
        return self._table.complete_to

    def counters(self) -> dict[str, int]:
        state = self._state
        return self._table.counters() | {
            "nfstream_metered": int(state["metered"]),
            "nfstream_bypassed": int(state["bypassed"]),
            "nfstream_pending": int(state["sent"] - state["metered"] - state["lost"]),
            "nfstream_flushes": int(state["flushes"]),
            "nfstream_restarts": self._restarts,
            "dropped_overload": self._shed,
            "dropped_worker": int(state["lost"]),
        }

    def warnings(self) -> list[str]:
        found = []
        if self._shed:
            found.append(f"NFStream fell behind, so {self._shed:,} packets were shed; use --meter native")
        if self._last_failure or self._state["lost"]:
            found.append(
                f"NFStream's worker {self._last_failure or 'ignored packets'}, and {self._state['lost']:,} "
                f"packets are in no flow (restarts: {self._restarts}); if this recurs, use --meter native"
            )
        if self._state["flushes"]:
            found.append(
                f"more than {OPEN_LIMIT:,} flows were open in NFStream at once, so some lack an application "
                "name; counts are whole, and a filtered capture gives every name"
            )
        return found
