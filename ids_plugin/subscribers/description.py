"""From a flow record, and its session if there is one, to a Subscriber."""

from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, IPv6Network

from ids_plugin.compiled import Record
from ids_plugin.flow.address import address_text, to_address
from ids_plugin.flow.record import DOWNLINK, DST_TUNNEL, HAS_QFI, SRC_TUNNEL, UPLINK, Flow
from ids_plugin.flow.tunnel import NO_TEID, uplink_teid
from ids_plugin.subscribers.subscriber import Slice, Subscriber

_NO_DIFFERENTIATOR = 0xFFFFFF


def from_flow(flow: Flow) -> Subscriber | None:
    """What the packets alone say."""
    marks, seen = flow["marks"], uplink_teid(flow)
    teid = None if seen == NO_TEID else seen
    qfi = flow["qfi"] if marks & HAS_QFI else None
    if not marks & (UPLINK | DOWNLINK):
        return None if teid is None else Subscriber(teid=teid, qfi=qfi)
    return Subscriber("source" if marks & UPLINK else "target", address_text(*_address(flow)), teid, qfi)


def with_session(subscriber: Subscriber, flow: Flow, session: Record, ledger: Record) -> Subscriber:
    """Add what PFCP said, but for the personal identifiers."""
    marks = flow["marks"]
    uplink_seen = marks & (SRC_TUNNEL if marks & UPLINK else DST_TUNNEL)
    # A flow between two subscribers passes through the tunnels of both.
    teid = (
        subscriber.teid if uplink_seen and not session["peered"] else int(session["teid"]) or subscriber.teid
    )
    name = ledger["names"][session["dnn"]]
    return replace(
        subscriber,
        ue_ip=_real_address(flow, session["addresses"]),
        teid=teid,
        dnn=dotted(name[1 : 1 + name[0]].tobytes()) or None if session["dnn"] else None,
        slice=_slice(int(session["slice"])),
    )


def _address(flow: Flow) -> tuple[int, int]:
    return (flow["src_hi"], flow["src_lo"]) if flow["marks"] & UPLINK else (flow["dst_hi"], flow["dst_lo"])


def _real_address(flow: Flow, addresses: Record) -> str:
    seen = to_address(*_address(flow))
    own: list[IPv4Address | IPv6Address] = [IPv4Address(int(addresses["ipv4"]))] if addresses["ipv4"] else []
    if addresses["prefix"]:
        announced = to_address(addresses["hi"], addresses["lo"])
        if seen in IPv6Network((announced, int(addresses["prefix"])), strict=False):
            return str(seen)
        own.insert(0 if seen.version == 6 else 1, announced)
    # Outside a tunnel, it is by this address that the session was found.
    return str(own[0] if own and flow["marks"] & (SRC_TUNNEL | DST_TUNNEL) else seen)


def dotted(name: bytes) -> str:
    """A DNN or network instance, which cores send either as DNS labels or as plain text."""
    labels, at = [], 0
    while at < len(name) and name[at]:
        labels.append(name[at + 1 : at + 1 + name[at]])
        at += 1 + name[at]
    is_labels = name[at:] in (b"", b"\0") and at <= len(name)
    return (b".".join(labels) if is_labels else name).decode(errors="backslashreplace")


def _slice(packed: int) -> Slice | None:
    differentiator = packed & _NO_DIFFERENTIATOR
    sd = None if differentiator == _NO_DIFFERENTIATOR else f"{differentiator:06x}"
    return Slice(packed >> 24 & 0xFF, sd) if packed else None
