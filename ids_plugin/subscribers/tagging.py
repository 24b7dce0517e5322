"""Finds the session that a packet belongs to."""

import numpy as np

from ids_plugin.compiled import Record, inline
from ids_plugin.flow.address import IPV4_MAPPED, is_ipv4
from ids_plugin.flow.record import DOWNLINK, SECOND, SRC_TUNNEL, UPLINK
from ids_plugin.subscribers.claims import MAX_RIVALS, ZERO, is_live, key_of, newest, root_of, scope_of
from ids_plugin.subscribers.networks import DIRECTION
from ids_plugin.subscribers.pfcp import ADDRESS, LOCAL, REMOTE
from ids_plugin.subscribers.table import ALIASES, NUMBER, PAIRS, Table

_PAIR_IDLE = 60 * SECOND


@inline
def owns(addresses: Record, hi: np.uint64, lo: np.uint64) -> bool:
    if is_ipv4(hi, lo):
        return bool(lo == IPV4_MAPPED | np.uint64(addresses.ipv4))
    return bool(addresses.prefix and not (hi ^ addresses.hi) >> np.uint64(max(64 - addresses.prefix, 0)))


@inline
def _by_address(table: Table, hi: np.uint64, lo: np.uint64, now: int) -> int:
    """The slot of the only session that has this address, or 0."""
    core, sessions, claims = table.core[0], table.sessions, table.claims
    found = 0
    for at in range(1 if is_ipv4(hi, lo) else len(core.ledger.prefixes)):
        prefix = 128 if is_ipv4(hi, lo) else core.ledger.prefixes[at]
        if not prefix:
            break
        slot, steps = newest(table.cells, claims, key_of(core.ledger, ADDRESS, prefix, hi, lo)), 0
        while slot:
            session = sessions[claims[slot].session]
            if is_live(core, session, now):
                if found and root_of(sessions, session).serial != root_of(sessions, sessions[found]).serial:
                    return 0
                found = claims[slot].session
            slot, steps = claims[slot].older, steps + 1
            if steps > MAX_RIVALS:
                return 0
    root = root_of(sessions, sessions[found])
    return 0 if root.doubted and root.disputed else found


@inline
def _by_tunnel(table: Table, packet: Record) -> int:
    """The claim to the packet's tunnel, or 0."""
    core, sessions, claims = table.core[0], table.sessions, table.claims
    ledger, downlink = core.ledger, packet.marks & DOWNLINK != 0
    endpoint = scope_of(ledger, packet.tunnel_hi, packet.tunnel_lo)
    likely = 0
    for attempt in range(2):
        local = (attempt == 1) == downlink
        slot = newest(table.cells, claims, tunnel_key(ledger, packet, local))
        for _ in range(MAX_RIVALS):
            if not slot:
                break
            claim = claims[slot]
            session = sessions[claim.session]
            if is_live(core, session, packet.time):
                if claim.scope == endpoint:
                    return slot
                # Behind NAT or a virtual address, an endpoint is not the one that PFCP announced. A packet
                # that agrees in both TEID and source shows which it is, and vouches for later ones.
                if local and claim.direction == UPLINK and not downlink:
                    agrees = owns(root_of(sessions, session).addresses, packet.src_hi, packet.src_lo)
                    known = ledger.aliases[endpoint % ALIASES] == endpoint << 32 | claim.scope
                    likely = slot if agrees or (known and not likely) else likely
            slot = claim.older
    if likely:
        ledger.aliases[endpoint % ALIASES] = endpoint << 32 | claims[likely].scope
    return likely


@inline
def tunnel_key(ledger: Record, packet: Record, local: bool) -> np.uint64:
    hi, lo = (ZERO, ZERO) if local else (packet.tunnel_hi, packet.tunnel_lo)
    return key_of(ledger, LOCAL if local else REMOTE, packet.teid + 0, hi, lo)


@inline
def tag(table: Table, packet: Record) -> None:
    core, sessions = table.core[0], table.sessions
    tunnelled = packet.marks & SRC_TUNNEL != 0 and packet.teid != 0
    claim = _by_tunnel(table, packet) if tunnelled else 0
    direction = packet.marks & DIRECTION
    source = target = 0
    if claim:
        direction = direction or table.claims[claim].direction
        source = target = table.claims[claim].session
    genuine = True
    for side in (UPLINK, DOWNLINK):
        hi, lo = (packet.src_hi, packet.src_lo) if side == UPLINK else (packet.dst_hi, packet.dst_lo)
        if claim and side == direction:
            genuine = owns(root_of(sessions, sessions[table.claims[claim].session]).addresses, hi, lo)
        else:
            found = _by_address(table, hi, lo, packet.time)
            source, target = (found, target) if side == UPLINK else (source, found)
    if not direction:
        direction = DOWNLINK if target and (tunnelled or not source) else UPLINK
    session = sessions[source if direction == UPLINK else target]
    if not session.slot:
        return
    root = root_of(sessions, session)
    if claim:
        packet.marks |= direction
        if root.doubted:
            root.doubted = root.disputed = not genuine
            if not genuine:
                return
    elif tunnelled and (root.disputed or (direction == UPLINK and root.teid)):
        # Whoever sends from this address through an unknown tunnel may have forged or inherited it.
        root.disputed = 1
        return
    session.seen = max(session.seen, packet.time)
    if source and target and genuine:
        other = root_of(sessions, sessions[target if direction == UPLINK else source])
        if _spoke_first(core, packet, root, other):
            root, direction = other, direction ^ DIRECTION
    packet.session = root.number
    packet.marks = packet.marks & ~DIRECTION | direction


@inline
def _spoke_first(core: Record, packet: Record, own: Record, other: Record) -> bool:
    """Whether a flow between two subscribers is already the other's. It stays with whoever was seen first."""
    source = key_of(core.ledger, NUMBER, packet.src_port + 0, packet.src_hi, packet.src_lo)
    target = key_of(core.ledger, NUMBER, packet.dst_port + 0, packet.dst_hi, packet.dst_lo)
    flow = int(np.int64((source + target) >> np.uint64(1))) + packet.protocol
    pair = core.pairs[(flow >> 32) % PAIRS]
    known = pair.flow == flow & 0xFFFFFFFF and abs(packet.time - pair.time) < _PAIR_IDLE
    theirs = known and pair.number == other.number and other.number != own.number
    keeper = other if theirs else own
    pair.flow, pair.number, pair.time, keeper.peered = flow, keeper.number, packet.time, 1
    return bool(theirs)
