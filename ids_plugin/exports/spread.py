"""A record's totals, dealt out over its lifetime as runs of packets that the flow table can take.

An export says how much was sent between two times, and not when. Left in one piece, an hour's download
would look like a flood.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.exports.record import MAX_COUNT, MAX_DURATION, MAX_SIZE
from ids_plugin.exports.sampling import ENOUGH
from ids_plugin.flow.record import (
    ACK,
    DOWNLINK,
    DST_SHARED,
    DST_TUNNEL,
    FIN,
    HAS_ICMP,
    HAS_QFI,
    PSH,
    RST,
    SRC_SHARED,
    SYN,
    TCP,
    UPLINK,
    Cuts,
)

MAX_SLICES = 1800
"""Of one record. Any further ones would only repeat these."""
RUNS_PER_STEP = 3

_ECHO_REPLIES = (0, 129)
_EPHEMERAL = 32768
_MOST_IN_A_RUN = 1 << 31
_BARE_SEGMENT = 80  # bytes of IPv6, TCP and options


@inline
def answers(record: Record) -> bool:
    """Whether a one-way record looks like the server's half. It matters when both halves bear one time."""
    if record.two_way:
        return False
    if record.marks & HAS_ICMP:
        return record.icmp_type in _ECHO_REPLIES
    flags = record.src_flags
    if record.protocol == TCP and flags & (SYN | ACK) == SYN:
        return False
    if record.protocol == TCP and flags & ~ACK in (RST, SYN):
        return True
    return bool(record.src_port < record.dst_port and (flags & ACK or record.protocol != TCP))


@inline
def scale(record: Record) -> None:
    """From the packets that were sampled to those that were sent."""
    rate = np.int64(max(record.sampling, 1))
    if rate > 1:
        record.src_packets = min(record.src_packets, MAX_COUNT // rate) * rate
        record.dst_packets = min(record.dst_packets, MAX_COUNT // rate) * rate
        record.src_bytes = min(record.src_bytes, MAX_SIZE // rate) * rate
        record.dst_bytes = min(record.dst_bytes, MAX_SIZE // rate) * rate


@inline
def count_steps(record: Record, cuts: Cuts) -> int:
    """At how many evenly spaced moments, from its first to its last, an unscaled record is active."""
    duration = record.last - record.first
    packets = max(record.src_packets, record.dst_packets)
    fewest = min(packets * np.float64(record.sampling), MAX_COUNT) // _MOST_IN_A_RUN + 1
    if cuts.slice > cuts.idle:  # Whole flows are wanted, so it must only never seem to fall idle.
        return int(max(min(duration, MAX_DURATION) // (cuts.idle // 4) + 1, fewest))
    steps = duration // cuts.slice + 1
    if record.src_packets + record.dst_packets >= ENOUGH:  # Those that were not sampled fill the gaps.
        packets = min(packets, steps) * max(record.sampling, 1)
    if packets < steps:
        # With a power of two of gaps, the two directions of a quiet flow meet in the same slices.
        gaps = 1
        while 2 * gaps < packets:
            gaps *= 2
        steps = gaps + 1 if packets > 1 else 1
    return int(max(steps, fewest))


@inline
def step_time(record: Record, step: int, steps: int) -> int:
    if step == steps - 1 and step:
        return int(record.last)
    return int(record.first + (record.last - record.first) // max(steps - 1, 1) * step)


@inline
def sent_before(total: int, step: int, steps: int) -> int:
    """How many of a direction's packets come before a step. The first and last steps each get one."""
    if step <= 0 or step >= steps:
        return total if step > 0 else 0
    return min(int(np.ceil(total * (step / steps))), max(total - 1, min(total, 1)))


@inline
def _deal(run: Record, totals: tuple[int, int, int], step: int, steps: int) -> None:
    packets, size, flags = totals
    before, after = sent_before(packets, step, steps), sent_before(packets, step + 1, steps)
    run.packets = after - before
    if steps == 1 or not packets:
        run.bytes, run.tcp_flags = (0, 0) if step else (size, flags)
        return
    run.bytes = np.int64(size * (after / packets)) - np.int64(size * (before / packets))
    # A connection opens and closes once. Bare segments, as in a flood, all carry the same flags.
    if flags & (PSH | FIN) or size > packets * _BARE_SEGMENT:
        flags &= ~(SYN * (before > 0) | (FIN | RST) * (after < packets and flags & ACK != 0))
    run.tcp_flags = flags if after > before else 0


@inline
def write_runs(record: Record, step: int, steps: int, runs: Array, count: int) -> int:
    """Append one step's runs, and return the new count."""
    run = runs[count]
    run.time = step_time(record, step, steps)
    run.end = record.last if steps == 1 else run.time
    run.src_hi, run.src_lo, run.src_port = record.src_hi, record.src_lo, record.src_port
    run.dst_hi, run.dst_lo, run.dst_port = record.dst_hi, record.dst_lo, record.dst_port
    run.protocol, run.session, run.application = record.protocol, record.session, record.application
    run.icmp_type, run.icmp_code, run.qfi = record.icmp_type, record.icmp_code, record.qfi
    run.marks, run.teid = record.marks & ~DST_TUNNEL, record.src_teid
    run.tunnel_hi, run.tunnel_lo = record.tunnel_hi, record.tunnel_lo
    client = record.two_way or record.src_port >= _EPHEMERAL > record.dst_port
    if not step and client and record.src_flags & (SYN | ACK) == SYN | ACK:
        # Only a SYN on its own tells the table that a closed connection's ports are in use again.
        run.packets, run.bytes, run.tcp_flags = 0, 0, SYN
        count += 1
        runs[count] = run
    _deal(runs[count], (record.src_packets, record.src_bytes, record.src_flags + 0), step, steps)
    if not (record.dst_packets or record.dst_bytes or record.marks & DST_TUNNEL):
        return count + 1
    reply = runs[count + 1]
    runs[count + 1] = run
    reply.src_hi, reply.src_lo, reply.src_port = record.dst_hi, record.dst_lo, record.dst_port
    reply.dst_hi, reply.dst_lo, reply.dst_port = record.src_hi, record.src_lo, record.src_port
    marks = record.marks
    reply.marks = (marks & (UPLINK | SRC_SHARED)) << 1 | (marks & (DOWNLINK | DST_SHARED | DST_TUNNEL)) >> 1
    reply.marks |= marks & HAS_QFI
    reply.teid, reply.tunnel_hi, reply.tunnel_lo = record.dst_teid, 0, 0
    _deal(reply, (record.dst_packets, record.dst_bytes, record.dst_flags + 0), step, steps)
    return count + 2
