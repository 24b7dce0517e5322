"""The one object that the pipeline talks to."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.flow.record import SRC_TUNNEL, Flow
from ids_plugin.flow.slots import new_index
from ids_plugin.subscribers.batch import HEADROOM, follow_batch
from ids_plugin.subscribers.claims import numbered, reindex
from ids_plugin.subscribers.description import from_flow, with_session
from ids_plugin.subscribers.identity import identifiers, load_key, pseudonym
from ids_plugin.subscribers.imsis import Imsis
from ids_plugin.subscribers.journal import Journal
from ids_plugin.subscribers.networks import address_plan, orient, screen
from ids_plugin.subscribers.settings import SubscriberSettings
from ids_plugin.subscribers.snapshot import put_back
from ids_plugin.subscribers.subscriber import Subscriber
from ids_plugin.subscribers.table import DROPPED, EVENTS, OUTCOMES, new_reassembly_buffer, new_table

_SCREENED = ("pfcp_packets_trusted", "pfcp_packets_untrusted", "pfcp_packets_tunnelled")


class Subscribers:
    """Gives packets their session and direction, and flows their subscriber. Use it from one thread.

    When `live`, it follows PFCP only between the configured peers and starts from the saved table.
    """

    def __init__(self, settings: SubscriberSettings, *, live: bool, state_dir: Path) -> None:
        self._settings, self._state_dir = settings, state_dir
        self._plan = address_plan(settings, live)
        self._table = new_table(settings, live)
        self._joined = new_reassembly_buffer()
        self._counts = Counter(dict.fromkeys([*_SCREENED, "sessions_restored", "state_damaged"], 0))
        self._changed = False
        self._live = live
        self._imsis: Imsis | None = None
        self._journal = Journal(state_dir / "subscribers.state") if live and settings.n4_peers else None
        # A daemon learns of a bad key now, and compiles at its first batch, which may be an empty one.
        self._following = self._journal is not None
        needs_key = settings.identity == "pseudonym" and (self._following or settings.key_file)
        self._key = load_key(settings, state_dir) if needs_key else None
        if self._journal:
            self._restore(self._journal)

    def follow(self, data: Array, packets: Array) -> None:
        """Apply the batch's PFCP, and fill in each packet's session, direction and shared marks."""
        trusted = np.empty(len(packets), bool)
        screened = screen(self._plan.spans, packets, trusted)
        if any(screened):
            self._counts.update(dict(zip(_SCREENED, screened, strict=True)))
        if screened[0]:
            self._following = self._changed = True
        done = 0
        while self._following:
            if 2 * (self._table.core["claims_used"][0] + HEADROOM) > len(self._table.cells):
                self._grow_index()
            done += follow_batch(self._table, data, packets[done:], trusted[done:], self._joined)
            if done == len(packets):
                break
        orient(self._plan, packets)

    def describe(self, flow: Flow) -> Subscriber | None:
        """The subscriber on one side of a flow, or None if the flow has nothing to do with one."""
        subscriber = from_flow(flow)
        slot = numbered(self._table, flow["session"]) if flow["session"] else 0
        if not subscriber or not slot:
            return subscriber
        session = self._table.sessions[slot]
        names = identifiers(session["user_id"][: session["user_id_length"]].tobytes())
        names = {part: self._shown(name) for part, name in names.items()}
        subscriber = with_session(subscriber, flow, session, self._table.core["ledger"][0])
        return replace(subscriber, supi=names.get("supi"), gpsi=names.get("gpsi"), pei=names.get("pei"))

    def place(self, records: Array) -> None:
        """Give exported records their direction, shared marks and, by their IMSI, a session.

        PFCP is not asked: by the time that a record comes, its address may be someone else's.
        """
        named, plan = records["imsi"] != 0, self._plan
        if plan.has_upfs and not records["tunnel_lo"].any():  # Only sampled headers show a tunnel's end.
            plan = plan._replace(has_upfs=False)
        if not named.any():
            orient(plan, records)
            return
        # An IMSI, like a tunnel, shows that one side is a subscriber.
        borrowed = np.where(named & (records["marks"] & SRC_TUNNEL == 0), SRC_TUNNEL, 0).astype(np.uint16)
        records["marks"] |= borrowed
        orient(plan, records)
        records["marks"] ^= borrowed
        self._imsis = self._imsis or Imsis(repeatable=not self._live)
        self._imsis.number(records)

    def describe_exported(self, flow: Flow) -> Subscriber | None:
        subscriber = from_flow(flow)
        supi = self._imsis.supi(flow["session"]) if self._imsis else None
        try:
            return replace(subscriber, supi=self._shown(supi)) if subscriber and supi else subscriber
        except IdsError as error:  # Nothing foretold that a key would be needed, and the alert matters more.
            logging.getLogger(__name__).warning("Warning: an alert goes without its SUPI: %s", error)
            return subscriber

    def save(self, *, wait: bool = False) -> None:
        """Call once a second between batches, and with `wait` on stopping. A thread does the writing.

        A failed write raises IdsError from the next call. The calls after that write the table afresh.
        """
        if self._journal and self._journal.save(self._table, self._changed, wait):
            self._changed = False

    def counters(self) -> dict[str, int]:
        """Running totals, and the one gauge `sessions`."""
        core = self._table.core[0]
        names = [f"pfcp_messages_{outcome}" for outcome in OUTCOMES] + list(EVENTS)
        totals = dict(zip(names, core["counts"].tolist(), strict=True))
        return {"sessions": int(core["held"]), **self._counts, **totals}

    def _shown(self, identifier: str) -> str:
        if self._settings.identity == "clear":
            return identifier
        self._key = self._key or load_key(self._settings, self._state_dir)
        return pseudonym(self._key, identifier)

    def _restore(self, journal: Journal) -> None:
        if saved := journal.read():
            self._table.core["counts"][0, DROPPED] = put_back(self._table, saved)
            self._grow_index()
        self._counts["sessions_restored"] = int(self._table.core["held"][0])
        self._counts["state_damaged"] = int(journal.damaged)

    def _grow_index(self) -> None:
        """Fourfold, so that the last and longest rebuild comes when the table is still small."""
        used, capacity = int(self._table.core["claims_used"][0]), len(self._table.cells) // 2
        while capacity < used + HEADROOM:
            capacity *= 4
        self._table = self._table._replace(cells=new_index(capacity))
        reindex(self._table.cells, self._table.claims[: used + 1])
