"""A session's life: opened by a request, changed when the UPF agrees, ended, and at last overwritten."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import DOWNLINK, SECOND, UPLINK
from ids_plugin.subscribers.claims import (
    MAX_RIVALS,
    ZERO,
    is_live,
    is_void,
    key_of,
    newest,
    prune,
    revoke,
    root_of,
    scope_of,
    stake,
)
from ids_plugin.subscribers.pfcp import ADDRESS, LOCAL, REMOTE, UP_SEID
from ids_plugin.subscribers.table import (
    DROPPED,
    ENDED,
    EXPIRED,
    FREE,
    LIVE,
    MAX_USER_ID,
    NUMBER,
    REQUESTED,
    Table,
)

ANSWER_WITHIN = 30 * SECOND
KEEP_ENDED = 600 * SECOND
_IMSI_END = 10


@inline
def open_session(table: Table, association: int, named: bool) -> int:
    """The slot of a new session, or 0 if the table is full."""
    core, sessions = table.core[0], table.sessions
    oldest = sessions[core.oldest_ended]
    has_room = core.sessions_used + 1 < len(sessions)
    if core.held >= core.max_sessions or not (has_room or core.oldest_ended):
        return 0
    crowded = not has_room or core.claims_used + 1024 > len(table.claims)
    if core.oldest_ended and (crowded or oldest.state == FREE or core.now - oldest.seen > KEEP_ENDED):
        slot, core.oldest_ended = core.oldest_ended, oldest.next
        prune(table, oldest, NUMBER + 1)
    else:
        slot = core.sessions_used = core.sessions_used + 1
    sessions[slot] = core.blank_session
    session, ledger = sessions[slot], core.ledger
    while True:  # After 2^32 sessions the numbers come round; those still in use are passed over.
        ledger.serial += 1
        number = ledger.serial & 0xFFFFFFFF
        if number and not newest(table.cells, table.claims, key_of(ledger, NUMBER, number, ZERO, ZERO)):
            break
    session.slot, session.serial, session.number = slot, ledger.serial, number * named
    session.state, session.association = REQUESTED, association
    core.held += 1
    ledger.associations[association].held += 1
    return int(slot)


@inline
def end_session(table: Table, session: Record) -> None:
    core, sessions = table.core[0], table.sessions
    association = core.ledger.associations[session.association]
    if session.serial > association.reset_at:
        core.held -= 1
        association.held -= 1
    prune(table, session, NUMBER)
    session.state = FREE if session.state == REQUESTED else ENDED
    # A root waits for its members, since their flows carry its number.
    while session.state in (FREE, ENDED) and not session.members:
        session.seen, session.next = core.now, 0
        if core.oldest_ended:
            sessions[core.newest_ended].next = session.slot
        else:
            core.oldest_ended = session.slot
        core.newest_ended = session.slot
        if not session.root:
            break
        root = sessions[session.root]
        session.root, root.members = 0, root.members - 1
        session = root


@inline
def sweep(table: Table, steps: int) -> None:
    """End the next few sessions that are void, or that wait in vain to be established or deleted."""
    core = table.core[0]
    now = core.ledger.clock
    for _ in range(min(steps, core.sessions_used)):
        core.hand = core.hand % core.sessions_used + 1
        session = table.sessions[core.hand]
        if FREE < session.state < ENDED:
            core.counts[EXPIRED] += now - session.seen > core.expiry
            if is_void(core, session, now) or (session.state != LIVE and now - session.seen > ANSWER_WITHIN):
                end_session(table, session)


@inline
def propose(table: Table, session: Record, replacing: bool) -> None:
    """Stake the claims of the current message. They hold at once, since packets may overtake the response."""
    core, claims = table.core[0], table.claims
    message, ledger = core.message, core.ledger
    slot = session.claims + 0
    while slot and replacing:
        if claims[slot].kind != NUMBER:
            claims[slot].proposed &= ~message.replaced[claims[slot].kind]
        slot = claims[slot].next
    for side in range(2):
        kept = session.uplink[side] & ~message.directed[LOCAL + side]
        session.uplink[side] = kept | message.uplink[LOCAL + side]
    for at in range(message.facts):
        fact = core.facts[at]
        hi, lo, scope = fact.hi, fact.lo, 0
        if fact.kind == ADDRESS:
            scope = session.realm
            _note_address(core, session.addresses, fact)
        elif fact.kind in (LOCAL, REMOTE):
            scope = scope_of(ledger, hi, lo)
        if fact.kind == LOCAL:  # found by TEID alone, as its address may be another on the wire
            hi = lo = ZERO
        claim = stake(table, session, key_of(ledger, fact.kind, fact.value, hi, lo), scope)
        claim.kind, claim.proposed = fact.kind, claim.proposed | fact.rule
        uplink = session.uplink[int(fact.kind == REMOTE)]
        claim.direction = UPLINK if uplink & fact.rule else DOWNLINK
        # Of several uplink tunnels, the one to show is the first PDR's.
        if fact.kind == LOCAL and uplink & fact.rule and (not session.teid or fact.rule == uplink & -uplink):
            session.teid = fact.value
        if fact.kind == REMOTE:
            _join(
                table,
                session,
                newest(table.cells, claims, key_of(ledger, LOCAL, fact.value, ZERO, ZERO)),
                scope,
            )
    table.unsaved[session.slot] = True


@inline
def _note_address(core: Record, addresses: Record, fact: Record) -> None:
    if not fact.hi:
        addresses.ipv4 = fact.lo
        return
    addresses.hi, addresses.lo, addresses.prefix = fact.hi, fact.lo, fact.value
    prefixes = core.ledger.prefixes
    for at in range(len(prefixes)):
        if prefixes[at] == 0 or prefixes[at] == fact.value:
            prefixes[at] = fact.value
            return
    core.counts[DROPPED] += 1


@inline
def _join(table: Table, session: Record, slot: int, scope: int) -> None:
    """A session that sends into another's tunnel is the same subscriber one UPF along, on N9 or S5."""
    core, sessions, claims = table.core[0], table.sessions, table.claims
    for _ in range(MAX_RIVALS):
        if not slot or claims[slot].scope == scope:
            break
        slot = claims[slot].older
    if not slot or claims[slot].scope != scope or not is_live(core, sessions[claims[slot].session], core.now):
        return
    root, member = root_of(sessions, sessions[claims[slot].session]), root_of(sessions, session)
    if root.doubted or root.serial == member.serial or not (root.number and member.number):
        return
    if root.serial > member.serial:
        root, member = member, root
    ours, theirs = root.addresses, member.addresses
    differ = (ours.ipv4 != 0) & (theirs.ipv4 != 0) & (ours.ipv4 != theirs.ipv4)
    differ |= (ours.hi != 0) & (theirs.hi != 0) & (ours.hi != theirs.hi)
    for at in range(1, min(root.user_id_length, member.user_id_length, _IMSI_END)):
        differ |= root.user_id[at] != member.user_id[at]
    if differ:
        return
    member.root, root.members = root.slot, root.members + 1
    if not (ours.ipv4 or ours.hi):
        root.addresses = root.agreed = theirs
    if not root.user_id_length:
        root.user_id_length = member.user_id_length
        for at in range(MAX_USER_ID):
            root.user_id[at] = member.user_id[at]
    root.dnn, root.slice = root.dnn or member.dnn, root.slice or member.slice
    table.unsaved[root.slot] = table.unsaved[member.slot] = True


@inline
def settle(table: Table, session: Record, accepted: bool) -> None:
    """Make the open request final, or undo it."""
    claims = table.claims
    slot = session.claims + 0
    while slot:
        claim = claims[slot]
        if accepted and claim.proposed and not claim.rules:
            _displace(table, claim)
        claim.rules = claim.proposed = claim.proposed if accepted else claim.rules
        slot = claim.next
    if accepted:
        session.agreed = session.addresses
    else:
        session.addresses = session.agreed
    session.asked = 0
    prune(table, session, 0)


@inline
def _displace(table: Table, claim: Record) -> None:
    """A key that is given out again leaves its earlier holder, whose deletion must have been missed."""
    sessions, claims = table.sessions, table.claims
    slot = claim.older + 0
    for _ in range(MAX_RIVALS):
        if not slot:
            break
        rival, older = sessions[claims[slot].session], claims[slot].older
        root = root_of(sessions, rival)
        if claims[slot].scope == claim.scope:
            if claim.kind <= UP_SEID:
                end_session(table, rival)
                return
            if root.serial != root_of(sessions, sessions[claim.session]).serial:
                revoke(table.cells, claims, slot)
                table.unsaved[rival.slot] = True
                if claim.kind == LOCAL:
                    root.doubted = root.disputed = 1
        slot = older


@inline
def place_of(keys: Array, key: np.uint64) -> int:
    """The place of a key in a small table that only grows, or 0 if there is no room."""
    at = int(np.int64(key >> np.uint64(33)))
    for step in range(len(keys) - 1):
        place = (at + step) % (len(keys) - 1) + 1
        if keys[place] == 0 or keys[place] == key:
            keys[place] = key
            return place
    return 0
