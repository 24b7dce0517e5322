"""Many subscribers on one link, each replaying a real benign capture or behaving as a made-up crowd does."""

from collections.abc import Sequence

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.address import within
from ids_plugin.flow.record import ACK, FIN, ICMP, PSH, RST, SECOND, SYN
from ids_plugin.synthetic.crowd import RESOLVER, Crowd
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, joined, picked
from training.probe.dice import Dice
from training.probe.rewrite import conversations

_MOST_PACKETS = 1500  # of each subscriber
_NOT_ROUTED = ("224.0.0.0/3", "0.0.0.0/8")


def subscriber_pool(count: int) -> Array:
    return ipv4("10.45.0.2", np.arange(count))


def as_subscriber(packets: Array) -> Array:
    """The unicast IPv4 traffic of the busiest client. Its address becomes 0, and its resolver the crowd's."""
    routed = (
        (packets["src_hi"] == 0) & ~within(packets, "src", _NOT_ROUTED) & ~within(packets, "dst", _NOT_ROUTED)
    )
    packets = picked(packets, routed & (packets["src_lo"] != packets["dst_lo"]))
    if not len(packets):
        return packets
    openers = picked(packets, np.unique(conversations(packets)[0], return_index=True)[1])
    clients, flows = np.unique(
        np.where(
            openers["src_port"] < 1024 * (openers["dst_port"] >= 1024), openers["dst_lo"], openers["src_lo"]
        ),
        return_counts=True,
    )
    client = clients[flows.argmax()]
    packets = picked(packets, (packets["src_lo"] == client) | (packets["dst_lo"] == client))
    for side in ("src", "dst"):
        own = packets[f"{side}_lo"] == client
        packets[f"{side}_lo"] = np.where(
            own, 0, np.where(packets[f"{side}_port"] == 53, RESOLVER, packets[f"{side}_lo"])
        )
    return packets


def replayed(habits: Sequence[Array], subscribers: Array, seconds: float, dice: Dice) -> Array:
    """Each subscriber plays a stretch of a result of `as_subscriber`, so their servers are shared too."""
    parts = []
    for subscriber in subscribers:
        habit = dice.one_of(*habits)
        first = int(dice.integers(max(len(habit) - _MOST_PACKETS, 1))) * dice.chance(0.5)
        part = picked(habit, np.arange(first, min(first + _MOST_PACKETS, len(habit))))
        part["time"] = part["end"] = (
            part["time"] - part["time"][0] + int(dice.uniform(-0.1, 0.9) * seconds * SECOND)
        )
        for side in ("src_lo", "dst_lo"):
            part[side][part[side] == 0] = subscriber
        parts.append(picked(part, (part["time"] >= 0) & (part["time"] < seconds * SECOND)))
    return joined(parts)


def made_up(subscribers: Array, seconds: float, dice: Dice) -> Array:
    """A crowd, in which many subscribers at times do the same thing with one server."""
    crowd = Crowd(dice, subscribers, busy=dice.spread(0.3, 3 if len(subscribers) < 20_000 else 1))
    parts = [crowd.traffic(seconds)]
    for habit in (_rush, _pings, _mail, _pushes, _errors):
        if dice.chance(0.5):
            clients = subscribers[dice.some(dice.uniform(0.1, 1), len(subscribers))]
            parts.append(habit(clients, dice.choice(crowd.servers[:20]), seconds, dice))
    return joined(parts)


def _rush(clients: Array, server: Array, seconds: float, dice: Dice) -> Array:
    """The server may be down."""
    clients, down = np.tile(clients, dice.one_of(1, 1, 3)), dice.chance(0.5)
    length = dice.spread(len(clients) / 150 + 1 if down else 0.5, 60 + len(clients) / 100)
    starts = seconds * 0.5 + dice.uniform(0, length, len(clients))
    rush = Script(starts, Ends(clients, server, client_ports(dice, len(clients)), 443))
    if not down:
        rush.handshake().exchange(517, 4000).exchange(300, 900).close()
    elif dice.chance(0.5):
        rush.send(flags=SYN).reply(flags=RST | ACK)
    else:
        rush.send(flags=SYN).wait(1).send(flags=SYN).wait(2).send(flags=SYN).wait(4).send(flags=SYN)
    return rush.packets()


def _pings(clients: Array, server: Array, seconds: float, dice: Dice) -> Array:
    pings = Script(dice.uniform(0, seconds, len(clients)), Ends(clients, server, protocol=ICMP))
    counts, gap = dice.integers(3, dice.count(5, 40), len(clients)), dice.one_of(1, 1, dice.spread(0.04, 5))
    return pings.send(56, 0, counts, gap).reply(56, 0, counts, gap).packets()


def _mail(clients: Array, server: Array, seconds: float, dice: Dice) -> Array:
    clients = np.tile(clients[:2000], dice.count(1, 4))
    ends = Ends(clients, server, client_ports(dice, len(clients)), dice.one_of(993, 995, 143, 22, 21, 23))
    logins = Script(dice.uniform(0, seconds, len(clients)), ends).handshake()
    for _ in range(dice.count(2, 5)):
        logins.exchange(dice.count(10, 600), dice.count(30, 3000)).wait(dice.spread(0.01, 1))
    return logins.close().packets()


def _pushes(clients: Array, server: Array, seconds: float, dice: Dice) -> Array:
    """The server speaks first, on connections that are older than the probe or that it has forgotten."""
    # Devices of one make may all use the same port.
    ports = np.resize(client_ports(dice, dice.one_of(1, 5, len(clients) + 1)), len(clients))
    ends = Ends(server, clients, dice.one_of(443, 443, 80, 5228, 5223), ports)
    pushes = Script(dice.uniform(0, dice.spread(1, seconds + 1), len(clients)), ends)
    flags = dice.one_of(PSH | ACK, PSH | ACK, ACK, ACK, FIN | ACK, RST, RST | ACK)
    payload = dice.count(20, 900) * bool(flags & PSH)
    return pushes.send(payload, flags).only(dice.chance(0.5)).reply(flags=ACK).packets()


def _errors(clients: Array, server: Array, seconds: float, dice: Dice) -> Array:
    """A router that tells many subscribers that a host is unreachable, or a packet too large."""
    errors = Script(dice.uniform(0, seconds, len(clients)), Ends(server, clients, protocol=ICMP))
    packets = errors.send(dice.count(20, 548), count=dice.count(1, 4), gap=1).packets()
    packets["icmp_type"] = dice.one_of(3, 11)
    return packets
