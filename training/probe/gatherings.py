"""Scenes in which the traffic at a target comes from several parties, and only some of it is an attack."""

from collections.abc import Iterator

import numpy as np

from ids_plugin.flow.record import ACK, ICMP, RST, SECOND, SYN, TCP, UDP
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, joined, scattered
from training.probe import mixes, rewrite
from training.probe.attacks.parts import VICTIM
from training.probe.attacks.scans import port_scan
from training.probe.attacks.services import brute_force
from training.probe.dice import Dice
from training.probe.scenes import ATTACKING, UNKNOWN, Scene, mirrored

_IGMP = 2
_ANNOUNCEMENTS = [
    ("224.0.0.251", 5353, UDP),
    ("224.0.0.252", 5355, UDP),
    ("239.255.255.250", 1900, UDP),
    ("239.255.255.250", 3702, UDP),
    ("255.255.255.255", 17500, UDP),
    ("255.255.255.255", 67, UDP),
    ("10.45.255.255", 137, UDP),
    ("224.0.0.22", 0, _IGMP),
    ("224.0.0.2", 0, ICMP),
]


def gatherings(rounds: int, dice: Dice) -> Iterator[Scene]:
    for _ in range(rounds):
        yield from (mirrored(_under_cover(dice), dice) for _ in range(4))
        yield from (_chatter(dice), _chatter(dice), _fixed_ports(dice))


def _under_cover(dice: Dice) -> Scene:
    """A scan or guessing, whose victim someone else floods or scans fast. Those rows are not taught."""
    attack = dice.one_of(port_scan, port_scan, port_scan, brute_force)
    packets, attacker = attack(dice)
    packets["application"] = (packets["src_lo"] == attacker) * ATTACKING
    rate, end = dice.spread(100, 100_000), packets["time"][-1] / SECOND + 1
    count, scanning = int(min(rate * (end + 3), 60_000)), dice.chance(0.4)
    sources = np.resize(scattered(dice, 1 if scanning else dice.one_of(1, 20, count, count)), count)
    ports = np.arange(count) + 1 if scanning else dice.one_of(80, 443, 53)
    ends = Ends(sources, VICTIM, client_ports(dice, count), ports, packets["protocol"][0])
    # It covers the attack's beginning or its end.
    starts = np.arange(count) / rate + dice.one_of(4, max(end + 5 - count / rate, 0))
    loud = Script(starts, ends).send(flags=SYN).only(dice.chance(0.5) and ends.protocol == TCP)
    cover = loud.reply(flags=ACK | (RST if scanning else SYN)).packets()
    cover["application"] = UNKNOWN
    return Scene("under_cover", attack.__name__, joined([rewrite.paced(packets, 5), cover]))


def _chatter(dice: Dice) -> Scene:
    """Many hosts announce themselves to a group."""
    group, port, protocol = dice.one_of(*_ANNOUNCEMENTS)
    hosts = mixes.subscriber_pool(dice.count(10, 3000))
    own_ports = port if dice.chance(0.7) or not port else client_ports(dice, len(hosts))
    starts = dice.uniform(0, dice.spread(len(hosts) / 400 + 0.2, 100), len(hosts))
    hellos = Script(starts, Ends(hosts, ipv4(group), own_ports, port, protocol))
    sizes = dice.sizes(30, 100 if port in (0, 137) else 1000, len(hosts))
    return Scene("chatter", BENIGN, hellos.send(sizes, 0, dice.count(1, 8), dice.spread(0.1, 20)).packets())


def _fixed_ports(dice: Dice) -> Scene:
    """Clients of NTP, IKE and SIP send from the server's own port, as reflectors do, but are answered."""
    port, clients = dice.one_of(123, 123, 500, 4500, 5060), mixes.subscriber_pool(dice.count(30, 10_000))
    starts = dice.uniform(0, dice.spread(len(clients) / 2000 + 0.5, 100), len(clients))
    sizes = 48 if port == 123 else dice.sizes(80, 1100, len(clients))
    turns, gap = dice.count(1, 5), dice.spread(0.05, 20)
    talks = Script(starts, Ends(clients, VICTIM, port, port, UDP)).send(sizes, 0, turns, gap)
    return Scene("fixed_ports", BENIGN, talks.reply(sizes, 0, turns, gap).packets())
