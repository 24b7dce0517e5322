"""One pass over a batch, so that each packet meets the table as it stood at that packet."""

from ids_plugin.compiled import Array, inline, kernel, prefetch
from ids_plugin.flow.address import is_ipv4
from ids_plugin.flow.record import DOWNLINK, FRAGMENT, SRC_TUNNEL
from ids_plugin.flow.slots import expect, likely_slot
from ids_plugin.subscribers.claims import key_of, scope_of
from ids_plugin.subscribers.pfcp import ADDRESS, ESTABLISH, read_message
from ids_plugin.subscribers.procedures import advance, digest_of, receive
from ids_plugin.subscribers.reassembly import reassemble
from ids_plugin.subscribers.sessions import sweep
from ids_plugin.subscribers.table import DROPPED, FRAGMENTS, MALFORMED, MAX_CLAIMS, Table
from ids_plugin.subscribers.tagging import tag, tunnel_key
from ids_plugin.wire import byte

_UDP_HEADER = 8
_FOLLOW_ON = 4
_MAX_BUNDLE = 16
HEADROOM = _MAX_BUNDLE * MAX_CLAIMS
"""The most claims that one datagram can add."""
_STRIDE = 4


@kernel
def follow_batch(table: Table, data: Array, packets: Array, trusted: Array, joined: Array) -> int:
    """Returns how many packets are done. It stops early when the index must grow."""
    core = table.core[0]
    for done in range(len(packets)):
        packet = packets[done]
        if not trusted[done]:
            if core.held:
                _look_ahead(table, packets, done)
                tag(table, packet)
            continue
        if 2 * (core.claims_used + HEADROOM) > len(table.cells):
            return done
        # One packet dated years ahead must not expire anything, so the clock takes two to advance.
        core.ledger.clock, core.now = min(core.now, packet.time), packet.time
        datagram, at, end = data, packet.transport_at + 0, packet.captured_to + 0
        if packet.marks & FRAGMENT:
            core.counts[FRAGMENTS] += 1
            source = scope_of(core.ledger, packet.src_hi, packet.src_lo)
            path = source * 3 + scope_of(core.ledger, packet.dst_hi, packet.dst_lo)
            at, end = reassemble(data, packet, path, core.datagrams, joined)
            datagram = joined
            if not end:
                continue
        at += _UDP_HEADER
        for _ in range(_MAX_BUNDLE):
            core.message = core.blank_message
            stop = read_message(datagram, at, end, core.message, core.facts)
            if not stop:
                core.counts[MALFORMED] += 1
                break
            needs_room = core.message.type == ESTABLISH and core.held >= core.max_sessions
            sweep(table, 1024 if needs_room else 4 if core.message.type >= ESTABLISH else 256)
            outcome = receive(table, datagram, packet, digest_of(datagram, at, stop))
            core.counts[advance(table, table.sessions[-outcome]) if outcome < 0 else outcome] += 1
            if not byte(datagram, at) & _FOLLOW_ON:
                break
            at = stop
        else:
            core.counts[DROPPED] += 1
    return len(packets)


@inline
def _look_ahead(table: Table, packets: Array, at: int) -> None:
    """Fetch index cells, then claims, then sessions for the packets to come, two keys for each."""
    core = table.core[0]
    packet = packets[min(at + 3 * _STRIDE, len(packets) - 1)]
    downlink = packet.marks & DOWNLINK != 0
    for side in range(2):
        hi, lo = (packet.dst_hi, packet.dst_lo) if side else (packet.src_hi, packet.src_lo)
        if packet.marks & SRC_TUNNEL and side == downlink:
            key = tunnel_key(core.ledger, packet, not downlink)
        else:
            key = key_of(core.ledger, ADDRESS, 128 if is_ipv4(hi, lo) else 64, hi, lo)
        here = 2 * at + side
        core.ahead[here & 31] = key
        expect(table.cells, key)
        prefetch(table.claims, likely_slot(table.cells, core.ahead[(here - 2 * _STRIDE) & 31]), 16)
        claim = max(likely_slot(table.cells, core.ahead[(here - 4 * _STRIDE) & 31]), 0)
        prefetch(table.sessions, table.claims[claim].session + 0, 0)
        prefetch(table.sessions, table.claims[claim].session + 0, 56)
