"""Many subscribers on one link, each replaying a real benign capture or behaving as a made-up crowd does."""

from collections.abc import Sequence

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.address import within
from ids_plugin.flow.record import ACK, RST, SECOND, SYN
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
        habit = habits[dice.integers(len(habits))]
        first = dice.integers(max(len(habit) - _MOST_PACKETS, 1)) * dice.chance(0.5)
        part = picked(habit, np.arange(first, min(first + _MOST_PACKETS, len(habit))))
        part["time"] = part["end"] = (
            part["time"] - part["time"][0] + int(dice.uniform(-0.1, 0.9) * seconds * SECOND)
        )
        for side in ("src_lo", "dst_lo"):
            part[side][part[side] == 0] = subscriber
        parts.append(picked(part, (part["time"] >= 0) & (part["time"] < seconds * SECOND)))
    return joined(parts)


def made_up(subscribers: Array, seconds: float, dice: Dice) -> Array:
    """A crowd, at times with a rush on one server, which may be down."""
    crowd = Crowd(dice, subscribers, busy=dice.spread(0.3, 3))
    packets = crowd.traffic(seconds)
    if dice.chance(0.5):
        return packets
    clients = subscribers[dice.some(dice.uniform(0.1, 1), len(subscribers))]
    attempts = dice.one_of(1, 1, 3)
    clients, down = np.tile(clients, attempts), dice.chance(0.5)
    starts = seconds * 0.5 + dice.uniform(
        0, dice.spread(len(clients) / 150 + 1 if down else 0.5, 60 + len(clients) / 100), len(clients)
    )
    rush = Script(
        starts, Ends(clients, dice.choice(crowd.servers[:20]), client_ports(dice, len(clients)), 443)
    )
    if not down:
        rush.handshake().exchange(517, 4000).exchange(300, 900).close()
    elif dice.chance(0.5):
        rush.send(flags=SYN).reply(flags=RST | ACK)
    else:
        rush.send(flags=SYN).wait(1).send(flags=SYN).wait(2).send(flags=SYN).wait(4).send(flags=SYN)
    return joined([packets, rush.packets()])
