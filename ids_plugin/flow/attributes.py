"""What a flow keeps of its packets' marks: which end is the subscriber, the QFI and the tunnels."""

from ids_plugin.compiled import Record, inline
from ids_plugin.flow.record import DOWNLINK, DST_SHARED, DST_TUNNEL, HAS_QFI, SRC_SHARED, SRC_TUNNEL, UPLINK


@inline
def keep_attributes(flow: Record, packet: Record, forward: bool) -> None:
    marks = packet.marks
    sides = marks & (UPLINK | DOWNLINK | SRC_SHARED | DST_SHARED)
    if not forward:  # Each mark of the destination is the bit above the source's.
        sides = (sides & (UPLINK | SRC_SHARED)) << 1 | (sides & (DOWNLINK | DST_SHARED)) >> 1
    known = flow.marks & (UPLINK | DOWNLINK)
    flow.marks |= sides & ~(UPLINK | DOWNLINK) if known else sides
    # Between two subscribers each packet passes twice. Keep the tunnels of the one seen first.
    if known and sides & (UPLINK | DOWNLINK) and not sides & known:
        return
    if marks & HAS_QFI:
        flow.marks |= HAS_QFI
        flow.qfi = packet.qfi
    if marks & SRC_TUNNEL and forward:
        flow.marks |= SRC_TUNNEL
        flow.src_teid, flow.src_tunnel_hi, flow.src_tunnel_lo = (
            packet.teid,
            packet.tunnel_hi,
            packet.tunnel_lo,
        )
    elif marks & SRC_TUNNEL:
        flow.marks |= DST_TUNNEL
        flow.dst_teid, flow.dst_tunnel_hi, flow.dst_tunnel_lo = (
            packet.teid,
            packet.tunnel_hi,
            packet.tunnel_lo,
        )
