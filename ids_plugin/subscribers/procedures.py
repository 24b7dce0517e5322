"""What each PFCP procedure does to the table."""

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.subscribers.claims import ZERO, is_void, key_of, newest, scope_of
from ids_plugin.subscribers.pfcp import (
    CP_SEID,
    DELETE,
    ESTABLISH,
    FIRST_REJECTION,
    HEARTBEAT,
    HEARTBEAT_RESPONSE,
    MODIFY,
    NO_SUCH_SESSION,
    RELEASE_RESPONSE,
    REPORT,
    SETUP,
    SETUP_RESPONSE,
    UP_SEID,
)
from ids_plugin.subscribers.sessions import (
    ANSWER_WITHIN,
    end_session,
    open_session,
    place_of,
    propose,
    settle,
)
from ids_plugin.subscribers.table import (
    DELETING,
    DROPPED,
    ENDED,
    FOLLOWED,
    FREE,
    IRRELEVANT,
    LIVE,
    MALFORMED,
    MAX_NAME,
    MAX_USER_ID,
    NUMBER,
    RECENT,
    REJECTED,
    REPEATED,
    REQUESTED,
    RESET,
    STARTED,
    TABLE_FULL,
    UNMATCHED,
    Table,
)
from ids_plugin.wire import be16, byte


@inline
def digest_of(data: Array, at: int, end: int) -> int:
    digest = 1
    for place in range(at, end):
        digest = (digest ^ byte(data, place)) * 0x100000001B3
    return (digest ^ digest >> 32) & 0xFFFFFFFF


@inline
def receive(table: Table, data: Array, packet: Record, digest: int) -> int:
    """Take in the message that has just been read.

    Returns its outcome or, if a session is to `advance` by it, minus that session's slot.
    """
    core = table.core[0]
    message, ledger = core.message, core.ledger
    if message.type > REPORT or (message.type < ESTABLISH and not message.recovery and not message.cause):
        return IRRELEVANT
    sender = scope_of(ledger, packet.src_hi, packet.src_lo)
    receiver = scope_of(ledger, packet.dst_hi, packet.dst_lo)
    place = place_of(ledger.association_keys, key_of(ledger, NUMBER, sender ^ receiver, ZERO, ZERO))
    core.counts[DROPPED] += place == 0
    # Each direction's messages fill `recent` in the order of their sequence numbers.
    sent = core.recent[(3 * sender + receiver + message.sequence) % RECENT]
    if message.type >= ESTABLISH:
        digest = (digest + ledger.associations[place].reset_at) & 0xFFFFFFFF
    repeated = sent.digest == digest and abs(core.now - sent.time) < ANSWER_WITHIN
    sent.digest, sent.time = digest, core.now
    if repeated and not (message.type > ESTABLISH and message.type & 1):
        return REPEATED
    if place:
        _follow_association(core, ledger.associations[place], int(sender < receiver))
    if message.type < ESTABLISH:
        known = message.type <= HEARTBEAT_RESPONSE or message.type in (
            SETUP,
            SETUP_RESPONSE,
            RELEASE_RESPONSE,
        )
        return FOLLOWED if known else IRRELEVANT
    if message.type == REPORT and not message.deleted:
        return IRRELEVANT
    if message.type & 1 and not message.cause:
        return MALFORMED
    asker = core.recent[(3 * receiver + sender + message.sequence) % RECENT].session + 0
    slot = _addressee(table, packet, place, asker)
    if message.type & 1 and not (slot and _answers(message, table.sessions[slot])):
        # The request was missed. What the response reveals must still be taken from its earlier holders.
        accepted = message.cause < FIRST_REJECTION and not repeated
        if not (accepted and message.type == (DELETE + 1 if slot else ESTABLISH + 1)):
            return REPEATED if repeated else UNMATCHED
    if not slot:
        if message.type >= DELETE:
            return UNMATCHED
        slot = open_session(table, place, message.type == ESTABLISH)
        if not slot:
            return TABLE_FULL
    sent.session = slot
    session = table.sessions[slot]
    _add_identifiers(core, session, packet)
    _note_details(core, session, data, receiver)
    if message.type == MODIFY:
        session.disputed &= session.doubted
    return -slot


@inline
def _follow_association(core: Record, association: Record, side: int) -> None:
    """A restart, a release, and a new set-up all void the association's sessions."""
    message = core.message
    restarted = message.recovery != 0 and _has_restarted(association.peers[side], message)
    replaced = message.type in (SETUP_RESPONSE, RELEASE_RESPONSE) and 0 < message.cause < FIRST_REJECTION
    if (replaced or restarted) and not message.retains:
        core.counts[RESET] += association.held > 0
        core.held -= association.held
        association.held, association.reset_at = 0, core.ledger.serial


@inline
def _has_restarted(peer: Record, message: Record) -> bool:
    stamp, known = message.recovery, peer.recovery
    # OAI's SMF puts the present time in its heartbeat requests, so these count only from a steady peer.
    if message.type == HEARTBEAT:
        changed = peer.last_heartbeat != 0 and stamp != peer.last_heartbeat
        ignored = peer.drifting and changed
        peer.drifting, peer.last_heartbeat = changed, stamp
        if ignored:
            return False
    newer = 0 < (stamp - known) & 0xFFFFFFFF < 1 << 31  # stamps wrap in 2036
    if newer or not known or message.type in (SETUP, SETUP_RESPONSE):
        peer.recovery = stamp
    elif stamp != known:
        peer.drifting = 1
    return bool(newer and known)


@inline
def _answers(message: Record, session: Record) -> bool:
    return bool(session.asked + 1 == message.type and session.sequence == message.sequence)


@inline
def _addressee(table: Table, packet: Record, association: int, asker: int) -> int:
    """The slot of the session that a message is about, or 0."""
    core = table.core[0]
    message = core.message
    if message.type == ESTABLISH:
        return 0
    kind = CP_SEID if message.type & 1 or message.type == REPORT else UP_SEID
    key = key_of(core.ledger, kind, message.seid, packet.dst_hi, packet.dst_lo)
    claim = newest(table.cells, table.claims, key)
    slot = table.claims[claim].session + 0 if claim else 0
    # A rejection may carry SEID 0, and a session that is older than the probe has no known CP SEID.
    session = table.sessions[asker]
    if not slot and session.association == association and _answers(message, session):
        slot = asker
    session = table.sessions[slot]
    return slot if FREE < session.state < ENDED and not is_void(core, session, core.now) else 0


@inline
def _add_identifiers(core: Record, session: Record, packet: Record) -> None:
    """Peers are also known by the addresses that they use on the wire, which an F-SEID need not give."""
    message = core.message
    fact = core.facts[message.facts]
    fact.rule, fact.hi, fact.lo = 1, packet.src_hi, packet.src_lo
    for at in range(message.facts):
        if core.facts[at].kind <= UP_SEID:
            fact.kind, fact.value = core.facts[at].kind, core.facts[at].value
            message.facts += 1
            break
    if session.state == REQUESTED and not session.claims and message.type <= MODIFY:
        fact = core.facts[message.facts]
        if message.type == ESTABLISH:
            fact.kind, fact.value, fact.hi, fact.lo = NUMBER, session.number, 0, 0
        else:
            fact.kind = UP_SEID if message.type == MODIFY else CP_SEID
            fact.value, fact.hi, fact.lo = message.seid, packet.dst_hi, packet.dst_lo
        fact.rule = 1
        message.facts += 1


@inline
def _note_details(core: Record, session: Record, data: Array, upf: int) -> None:
    message, ledger = core.message, core.ledger
    if message.user_id and not session.user_id_length:
        size = be16(data, message.user_id - 2)
        core.counts[DROPPED] += size > MAX_USER_ID
        session.user_id_length = min(size, MAX_USER_ID)
        for at in range(min(size, MAX_USER_ID)):
            session.user_id[at] = data[message.user_id + at]
    if message.type != ESTABLISH:
        return
    session.slice = message.slice
    realm = upf + message.slice
    for name in (message.instance, message.dnn):  # the network instance stands in for a missing DNN
        if name:
            size = min(be16(data, name - 2), MAX_NAME)
            digest = digest_of(data, name, name + size)
            realm = realm * 31 + digest
            session.dnn = place_of(ledger.name_keys, key_of(ledger, NUMBER, digest, ZERO, ZERO))
            core.counts[DROPPED] += session.dnn == 0
            ledger.names[session.dnn, 0] = size
            for at in range(size):
                ledger.names[session.dnn, 1 + at] = data[name + at]
    session.realm = realm


@inline
def advance(table: Table, session: Record) -> int:
    """Move a session on by a request or a response. Returns the outcome."""
    core = table.core[0]
    message = core.message
    is_response = message.type & 1 == 1
    rejected = is_response and message.cause >= FIRST_REJECTION
    # A response adds its facts and then settles. A request first settles an unanswered one, as accepted.
    for proposing in (is_response, not is_response):
        if proposing and not rejected:
            propose(table, session, not is_response)
        elif not proposing and (is_response or session.asked == MODIFY):
            settle(table, session, not rejected)
    session.seen = max(session.seen, core.now)
    gone = message.type == REPORT or (rejected and message.cause == NO_SUCH_SESSION)
    if gone or (session.state == REQUESTED if rejected else message.type == DELETE + 1):
        end_session(table, session)
    elif is_response:
        core.counts[STARTED] += session.state == REQUESTED and session.number != 0
        if session.state == REQUESTED or message.type == DELETE + 1:
            session.state = LIVE
    else:
        session.asked, session.sequence = message.type, message.sequence
        if message.type == DELETE and session.state == LIVE:
            session.state = DELETING
    return REJECTED if rejected else FOLLOWED
