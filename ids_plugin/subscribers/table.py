"""The layout of the session table. Slot 0 of `sessions` and `claims` stands for none.

A session claims the keys by which packets and messages find it: SEIDs, addresses and tunnels. Claims to
one key are chained, newest first, and only the newest is in the index.
"""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import SECOND
from ids_plugin.flow.slots import HEADER, hash_key, new_index
from ids_plugin.subscribers.pfcp import FACTS, MESSAGE, REMOTE
from ids_plugin.subscribers.reassembly import DATAGRAM, DATAGRAMS, MAX_DATAGRAM
from ids_plugin.subscribers.settings import SubscriberSettings

NUMBER = REMOTE + 1
"""The kind of claim by which a flow's `session` is found. It alone outlives the session."""

FREE, REQUESTED, LIVE, DELETING, ENDED = range(5)
MAX_CLAIMS = 64  # of one session
MAX_USER_ID = 95
MAX_NAME = 100
ASSOCIATIONS, NAMES, ALIASES, RECENT, PAIRS = 4096, 1024, 1024, 1 << 17, 1 << 15

OUTCOMES = ("followed", "repeated", "rejected", "unmatched", "irrelevant", "malformed", "table_full")
FOLLOWED, REPEATED, REJECTED, UNMATCHED, IRRELEVANT, MALFORMED, TABLE_FULL = range(len(OUTCOMES))
EVENTS = ("pfcp_fragments", "sessions_started", "sessions_expired", "associations_reset", "details_dropped")
FRAGMENTS, STARTED, EXPIRED, RESET, DROPPED = range(len(OUTCOMES), len(OUTCOMES) + len(EVENTS))

CLAIM = np.dtype(
    [
        *HEADER,
        ("kind", "u1"),
        ("direction", "u1"),
        ("scope", "u4"),  # where the key is unique: a tunnel's endpoint, or an address's UPF and network
        ("session", "i4"),
        ("next", "i4"),  # the session's next claim, or the next free slot
        ("older", "i4"),
        ("newer", "i4"),
        ("rules", "i8"),  # the rules that state it, as the UPF has accepted them
        ("proposed", "i8"),  # and as they will be if it accepts the open request
    ],
    align=True,
)

_ADDRESSES = np.dtype([("hi", "u8"), ("lo", "u8"), ("ipv4", "u4"), ("prefix", "u4")])
SESSION = np.dtype(
    [
        ("serial", "i8"),
        ("seen", "i8"),
        ("addresses", _ADDRESSES),
        ("number", "u4"),  # 0 if its establishment was missed: it then only keeps others from being blamed
        ("root", "i4"),  # an older session of the same subscriber on another UPF, which speaks for both
        ("association", "u2"),
        ("state", "u1"),
        ("doubted", "u1"),  # it may be stale, until a packet agrees with both its tunnel and its address
        ("disputed", "u1"),  # its address was seen in a tunnel that is not its own, or the reverse
        ("peered", "u1"),  # it speaks for a flow with another subscriber
        ("asked", "u1"),  # the type of the open request
        ("teid", "u4"),
        ("sequence", "u4"),
        ("agreed", _ADDRESSES),
        ("uplink", "i8", 2),  # the PDRs and the FARs that are uplink
        ("slice", "i8"),
        ("slot", "i4"),
        ("claims", "i4"),
        ("next", "i4"),  # in the queue of ended sessions
        ("members", "i4"),  # how many sessions have it as their root
        ("realm", "u4"),  # the scope of its addresses
        ("dnn", "u2"),
        ("user_id_length", "u1"),
        ("user_id", "u1", MAX_USER_ID),
    ],
    align=True,
)

_PEER = np.dtype([("recovery", "u4"), ("last_heartbeat", "u4"), ("drifting", "u4")])
_ASSOCIATION = np.dtype([("reset_at", "i8"), ("held", "i8"), ("peers", _PEER, 2)])
"""Two PFCP peers. Their sessions up to the serial `reset_at` are void."""

LEDGER = np.dtype(
    [
        ("key", "u8", 4),
        ("serial", "i8"),
        ("clock", "i8"),
        ("prefixes", "i8", 8),  # the IPv6 prefix lengths in use
        ("association_keys", "u8", ASSOCIATIONS),
        ("associations", _ASSOCIATION, ASSOCIATIONS),
        ("name_keys", "u8", NAMES),
        ("names", "u1", (NAMES, MAX_NAME + 4)),  # a length, then a DNN as it was sent
        ("aliases", "i8", ALIASES),  # an endpoint as seen on the wire, and as PFCP announced it
    ]
)
"""What is saved beside the sessions and claims."""

_LIMITS = ["max_sessions", "expiry"]
_CURSORS = ["held", "sessions_used", "claims_used", "free_claim", "oldest_ended", "newest_ended", "hand"]
_CORE = np.dtype(
    [
        *((name, "i8") for name in [*_LIMITS, *_CURSORS, "now"]),
        ("counts", "i8", len(OUTCOMES) + len(EVENTS)),
        ("message", MESSAGE),
        ("blank_message", MESSAGE),
        ("blank_session", SESSION),
        ("facts", FACTS),
        ("ahead", "u8", 32),
        ("ledger", LEDGER),
        ("recent", [("digest", "u4"), ("session", "i4"), ("time", "i8")], RECENT),
        ("pairs", [("flow", "u4"), ("number", "u4"), ("time", "i8")], PAIRS),
        ("datagrams", DATAGRAM, DATAGRAMS),
    ]
)


class Table(NamedTuple):
    sessions: Array
    claims: Array
    cells: Array
    unsaved: Array
    """By slot, whether the session has changed since it was last saved."""
    core: Array
    """One record with everything of fixed size."""


def new_table(settings: SubscriberSettings, live: bool) -> Table:
    """An empty table. The system hands over its zeroed pages only when they are first written."""
    core = np.zeros(1, _CORE)
    core["max_sessions"], core["expiry"] = settings.max_sessions, settings.session_expiry * SECOND
    core["ledger"]["key"] = hash_key(repeatable=not live)
    core["ledger"]["prefixes"][0, 0] = 64
    slots = 2 * settings.max_sessions + 512  # the second half is room for ended sessions
    return Table(
        np.zeros(slots, SESSION), np.zeros(6 * slots, CLAIM), new_index(2048), np.zeros(slots, bool), core
    )


def new_reassembly_buffer() -> Array:
    return np.zeros(DATAGRAMS * MAX_DATAGRAM, np.uint8)
