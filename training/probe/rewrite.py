"""The same traffic as another network, or another mirror, would show it. No argument is changed."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import DST_SHARED, SECOND, SRC_SHARED, TCP, UDP
from ids_plugin.synthetic.script import ipv4, joined, picked, scattered
from training.probe.dice import Dice

NAT_ADDRESS = ipv4("198.51.100.200")
SHARED_MARKS = (("src", SRC_SHARED), ("dst", DST_SHARED))


def conversations(packets: Array) -> tuple[Array, Array]:
    """Each packet's flow as a number, and whether it goes the way of that flow's first packet."""
    ends = [packets[f"{side}_lo"] * np.uint64(65_599) + packets[f"{side}_port"] for side in ("src", "dst")]
    key = (
        np.minimum(*ends) * np.uint64(0x9E3779B97F4A7C15)
        + np.maximum(*ends) * np.uint64(257)
        + packets["protocol"]
    )
    _, first, flow = np.unique(key, return_index=True, return_inverse=True)
    return flow, ends[0] == ends[0][first][flow]


def retimed(packets: Array, times: Array) -> Array:
    packets = picked(packets, np.arange(len(packets)))
    packets["time"] = packets["end"] = times
    return joined([packets])


def paced(packets: Array, start: float, speed: float = 1) -> Array:
    return retimed(packets, (packets["time"] - packets["time"][:1]) / speed + start * SECOND)


def farther(packets: Array, rtt: float) -> Array:
    """Each of a flow's first turns in the conversation takes half a round trip longer."""
    flow, forward = conversations(packets)
    order = flow.argsort(kind="stable")
    turns = np.cumsum(np.diff(forward[order], prepend=True))
    turns -= turns[np.searchsorted(flow[order], flow[order])]
    times = packets["time"].copy()
    times[order] += (np.minimum(turns, 12) * rtt / 2 * SECOND).astype(np.int64)
    return retimed(packets, times)


def one_way(packets: Array, *, forward: bool) -> Array:
    return picked(packets, conversations(packets)[1] == forward)


def resized(packets: Array, factor: float) -> Array:
    """Other page sizes, names and keys."""
    packets = picked(packets, np.arange(len(packets)))
    headers = np.where(packets["protocol"] == TCP, 60, 28)
    payload = packets["bytes"] - headers
    packets["bytes"] = np.where(
        payload > 0, np.minimum(headers + 1 + payload * factor, 1500), packets["bytes"]
    )
    return packets


def readdressed(packets: Array, old: Array, new: Array) -> Array:
    """`new` is one address, or one for each packet."""
    packets = picked(packets, np.arange(len(packets)))
    for side in ("src", "dst"):
        matches = np.isin(packets[f"{side}_lo"], old)
        packets[f"{side}_lo"] = np.where(matches, new, packets[f"{side}_lo"])
        packets[f"{side}_hi"][matches] = 0
    return packets


def distributed(packets: Array, attacker: Array, dice: Dice, bots: int) -> Array:
    """One host's flows shared among several, which together send as much faster."""
    spread = readdressed(packets, attacker, scattered(dice, bots)[conversations(packets)[0] % bots])
    return paced(spread, packets["time"][0] / SECOND, bots)


def behind_nat(packets: Array, users: Array, *, marked: bool) -> Array:
    """All users share one address. `marked` is for a probe that has been told so."""
    translated = readdressed(packets, users, NAT_ADDRESS)
    for side, mark in SHARED_MARKS:
        own = translated[f"{side}_lo"] == NAT_ADDRESS
        ports = (packets[f"{side}_lo"] * np.uint64(7919) + packets[f"{side}_port"]) % np.uint64(
            50_000
        ) + 11_300
        translated[f"{side}_port"] = np.where(
            own & np.isin(packets["protocol"], (TCP, UDP)), ports, packets[f"{side}_port"]
        )
        translated["marks"][own] |= mark * marked
    return translated


def mirrored(packets: Array, dice: Dice) -> Array:
    """With a mirror's faults, by chance: loss, one direction, every packet twice, a late start."""
    if dice.chance(0.3):
        packets = one_way(packets, forward=dice.chance(0.7))
    if dice.chance(0.2):
        packets = picked(packets, ~dice.some(dice.spread(0.005, 0.2), len(packets)))
    if dice.chance(0.15):
        packets = picked(packets, np.arange(int(len(packets) * dice.uniform(0, 0.6)), len(packets)))
    return joined([packets, packets]) if dice.chance(0.1) else packets
