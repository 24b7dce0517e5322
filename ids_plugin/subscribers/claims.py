"""Keys, and the claims that sessions hold on them."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.slots import expect, find, keyed_hash, occupy, release
from ids_plugin.subscribers.pfcp import ADDRESS
from ids_plugin.subscribers.table import DROPPED, LIVE, MAX_CLAIMS, NUMBER, Table

MAX_RIVALS = 64
"""How far a chain of claims to one key is searched."""

_ONES = np.uint64(0xFFFF_FFFF_FFFF_FFFF)
ZERO = np.uint64(0)


@inline
def key_of(ledger: Record, kind: int, value: int, hi: np.uint64, lo: np.uint64) -> np.uint64:
    """The key of a number at an address. For an ADDRESS, the number is its prefix length."""
    if kind == ADDRESS and value < 128:
        hi &= _ONES << np.uint64(max(64 - value, 0))
        lo &= _ONES << np.uint64(128 - value) if value > 64 else ZERO
    return keyed_hash(ledger.key, hi ^ np.uint64(kind << 56), lo, np.uint64(value))


@inline
def scope_of(ledger: Record, hi: np.uint64, lo: np.uint64) -> int:
    return int(np.int64(keyed_hash(ledger.key, hi, lo, ZERO) >> np.uint64(33)))


@inline
def is_void(core: Record, session: Record, now: int) -> bool:
    """Whether the session has expired, or its association was reset."""
    reset_at = core.ledger.associations[session.association].reset_at
    return bool((session.serial <= reset_at) | (now - session.seen > core.expiry))


@inline
def is_live(core: Record, session: Record, now: int) -> bool:
    return bool(session.state == LIVE and not is_void(core, session, now))


@inline
def root_of(sessions: Array, session: Record) -> Record:
    while session.root:
        session = sessions[session.root]
    return session


@inline
def newest(cells: Array, claims: Array, key: np.uint64) -> int:
    return max(find(cells, claims, key), 0)


@inline
def _swap_head(cells: Array, claims: Array, old: int, new: int, key: np.uint64) -> None:
    if old:
        release(cells, claims, old)
        claims[old].hash = key
    if new:
        claims[new].hash = 0
        occupy(cells, claims, new, key)


@inline
def _link(cells: Array, claims: Array, slot: int) -> None:
    key = claims[slot].hash
    head = newest(cells, claims, key)
    _swap_head(cells, claims, head, slot, key)
    if head:
        claims[slot].older, claims[head].newer = head, slot


@inline
def revoke(cells: Array, claims: Array, slot: int) -> None:
    """Make a claim void. Its slot stays with its session until `prune`."""
    claim = claims[slot]
    if claim.newer:
        claims[claim.newer].older = claim.older
    elif claim.hash:
        _swap_head(cells, claims, slot, claim.older + 0, claim.hash)
    claims[claim.older].newer = claim.newer
    claim.hash = claim.older = claim.newer = claim.rules = claim.proposed = 0


@inline
def stake(table: Table, session: Record, key: np.uint64, scope: int) -> Record:
    """The session's claim to a key, made if it is new. When there is no room, the unused claim in slot 0."""
    core, claims = table.core[0], table.claims
    slot, count = session.claims + 0, 0
    while slot:
        if claims[slot].hash == key and claims[slot].scope == scope:
            return claims[slot]
        slot, count = claims[slot].next, count + 1
    if count >= MAX_CLAIMS or not (core.free_claim or core.claims_used + 1 < len(claims)):
        core.counts[DROPPED] += 1
        return claims[0]
    if core.free_claim:
        slot, core.free_claim = core.free_claim, claims[core.free_claim].next
    else:
        slot = core.claims_used = core.claims_used + 1
    claim = claims[slot]
    claim.hash, claim.scope, claim.session, claim.next = key, scope, session.slot, session.claims
    session.claims = slot
    _link(table.cells, claims, slot)
    return claim


@inline
def prune(table: Table, session: Record, below: int) -> None:
    """Free the claims that no rule states, and all those whose kind is `below` the given one."""
    core, claims = table.core[0], table.claims
    slot, previous = session.claims + 0, 0
    while slot:
        claim = claims[slot]
        following = claim.next
        if claim.rules and claim.kind >= below:
            previous = slot
        else:
            revoke(table.cells, claims, slot)
            if previous:
                claims[previous].next = following
            else:
                session.claims = following
            claim.next, core.free_claim = core.free_claim, slot
        slot = following
    table.unsaved[session.slot] = True


@kernel
def numbered(table: Table, number: int) -> int:
    """The slot of the session that speaks for a flow's `session`, or 0."""
    claim = newest(table.cells, table.claims, key_of(table.core[0].ledger, NUMBER, number, ZERO, ZERO))
    return int(root_of(table.sessions, table.sessions[table.claims[claim].session]).slot)


@kernel
def reindex(cells: Array, claims: Array) -> None:
    """Fill an empty index. Claims that are not chained yet are chained in the order of their slots."""
    for slot in range(1, len(claims)):
        if slot + 16 < len(claims):
            expect(cells, claims[slot + 16].hash)
        if claims[slot].hash and not claims[slot].newer:
            _link(cells, claims, slot)
