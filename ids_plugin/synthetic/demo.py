"""The demo capture: an N3 link on which a few of 200 subscribers attack, and one is attacked."""

from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import ACK, ICMP, PSH, RST, SECOND, SYN, UDP
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, joined, scattered
from ids_plugin.synthetic.writer import tunnelled, write_pcap

START = 1_767_268_800 * SECOND  # noon on 1 January 2026


def attacks(random: np.random.Generator, subscribers: Array) -> dict[str, Array]:
    def times(start: float, count: int, rate: float) -> Array:
        return start + np.arange(count) / rate

    scan = Script(
        times(10, 1000, 800), Ends(subscribers[6], ipv4("203.0.113.10"), 40001, random.permutation(1000) + 1)
    )
    sweep = Script(
        times(20, 254, 100), Ends(subscribers[22], ipv4("198.18.7.1", np.arange(254)), protocol=ICMP)
    )
    flood = Script(
        times(30, 15_000, 3000),
        Ends(subscribers[41], ipv4("203.0.113.80"), client_ports(random, 15_000), 443),
    )
    guess = Script(
        times(15, 60, 1), Ends(subscribers[77], ipv4("203.0.113.22"), client_ports(random, 60), 22)
    )
    guess.handshake().exchange(30, 40).exchange(1300, 1100).exchange(48, 600).exchange(60, 52)
    held = Script(
        times(25, 200, 50), Ends(subscribers[103], ipv4("203.0.113.81"), client_ports(random, 200), 80)
    )
    held.handshake().send(230, PSH | ACK).reply(flags=ACK).wait(10)
    reflect = Script(times(60, 8000, 2000), Ends(scattered(random, 8000), subscribers[150], 123, 44_321, UDP))
    scripts = {
        "port_scan": scan.send(flags=SYN).reply(flags=RST | ACK),
        "brute_force": guess.send(148, PSH | ACK).wait(2).reply(52, PSH | ACK).close(),
        "host_sweep": sweep.send(8).only(random.random(254) < 0.1).reply(8),
        "slow_dos": held.send(12, PSH | ACK, count=5, gap=10).reply(flags=ACK, count=5, gap=10),
        "syn_flood": flood.send(flags=SYN).only(random.random(15_000) < 0.3).reply(flags=SYN | ACK),
        "amplification": reflect.send(440, count=2, gap=0.001),
    }
    return {kind: script.packets() for kind, script in scripts.items()}


def write_demo(path: Path) -> list[str]:
    """Returns the kinds of attack that it holds."""
    random = np.random.default_rng(5)
    subscribers = ipv4("10.45.0.1", np.arange(200))
    staged = attacks(random, subscribers)
    packets = joined([Crowd(random, subscribers).traffic(90), *staged.values()])
    packets["time"] += START
    with path.open("wb") as file:
        write_pcap(file, [tunnelled(packets, subscribers)])
    return list(staged)
