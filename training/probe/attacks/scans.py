"""Scans of ports, protocols and hosts."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP, URG
from ids_plugin.synthetic.script import Ends, ipv4, joined, scattered
from training.probe.attacks.parts import (
    ATTACKER,
    VICTIM,
    Staged,
    script,
    source_ports,
    with_icmp_errors,
)
from training.probe.dice import Dice


def _probe(dice: Dice, starts: Array, ends: Ends, answering: Array) -> Array:
    """One probe for each end, with the answers and retries that scanners and their targets show."""
    count = len(starts)
    probes, retries = script(dice, starts, ends), dice.one_of(0, 0, 0, 1, 1, 2, 3)
    gap = dice.one_of(1, 1, dice.spread(0.1, 3))
    if ends.protocol != TCP:
        payload = dice.one_of(0, 0, dice.count(1, 64), dice.integers(0, 100, count) * dice.some(0.2, count))
        probes.send(payload, count=1 + retries * ~answering, gap=gap)
        if ends.protocol == ICMP:
            return probes.only(answering).reply(payload).packets()
        return with_icmp_errors(dice, probes.packets(), answering.mean())
    flags = dice.one_of(*[SYN] * 8, ACK, ACK, FIN, 0, FIN | PSH | URG, FIN | ACK)
    accepted = answering & dice.some(dice.one_of(0, 0.01, 0.05, 0.3), count) & (flags == SYN)
    probes.send(flags=flags, count=1 + retries * (~answering | dice.chance(0.1)), gap=gap)
    probes.only(answering & ~accepted).reply(flags=RST | ACK).only(accepted).reply(flags=SYN | ACK)
    match dice.one_of("reset", "reset", "connect", "ignore"):
        case "reset":
            probes.send(flags=RST)
        case "connect":
            probes.send(flags=ACK).close()
        case _:
            probes.wait(3).reply(flags=SYN | ACK, count=3, gap=6)
    return probes.packets()


def port_scan(dice: Dice) -> Staged:
    every_port = dice.chance(0.12)
    wanted = 65535 if every_port else dice.one_of(1000, dice.count(15, 200), dice.count(15, 20_000))
    ports = dice.permutation(65535 if every_port else dice.one_of(1024, 65535))[:wanted] + 1
    hosts, rounds = dice.one_of(1, 1, 1, dice.count(2, 8)), dice.one_of(1, 1, 1, 2, 2, 3)
    ports = np.repeat(np.sort(ports) if dice.chance(0.4) else ports, hosts * rounds)
    rate = dice.spread(300 if every_port else 0.3, 100_000)
    ports = ports[: int(min(100_000 if every_port else 30_000, rate * 200))]
    count, protocol = len(ports), dice.one_of(*[TCP] * 7, UDP, UDP, UDP)
    ends = Ends(
        ATTACKER,
        VICTIM + np.arange(count, dtype=np.uint64) % np.uint64(hosts),
        source_ports(dice, count, 0.5 / rounds**2),
        ports,
        protocol,
    )
    answering = dice.some(dice.one_of(0, 0.01, dice.random(), 1, 1), count)
    return _probe(dice, dice.times(count, rate), ends, answering), ATTACKER


def protocol_scan(dice: Dice) -> Staged:
    protocols = dice.permutation(np.setdiff1d(np.arange(256), [ICMP, TCP, UDP, 58]))[: dice.count(30, 252)]
    probes = script(
        dice, dice.times(len(protocols), dice.spread(1, 5000)), Ends(ATTACKER, VICTIM, protocol=protocols)
    )
    return with_icmp_errors(
        dice, probes.send(count=dice.one_of(1, 2), gap=1).packets(), dice.one_of(0, 0.1, 1)
    ), ATTACKER


def host_sweep(dice: Dice) -> Staged:
    count, rate = dice.one_of(254, dice.count(15, 100), dice.count(15, 5000)), dice.spread(0.4, 30_000)
    targets = ipv4("198.18.0.1", dice.permutation(count) if dice.chance(0.5) else np.arange(count))
    service = dice.one_of(22, 23, 80, 443, 445, 3389, 8080, dice.integers(1, 65535))
    styles = [
        (ICMP, 0),
        (ICMP, 0),
        (TCP, service),
        (TCP, service),
        (UDP, dice.one_of(53, 161, dice.integers(1024, 65535))),
    ]
    chosen = dice.one_of(
        *[[style] for style in styles], [(ICMP, 0), (TCP, 80), (TCP, 443)], [(TCP, 22), (TCP, 80), (TCP, 445)]
    )
    if dice.chance(0.15):  # a worm, which picks addresses at random
        count, rate, chosen = (
            dice.count(400, 8000),
            dice.spread(8, 5000),
            [dice.one_of((TCP, service), (TCP, service), (ICMP, 0))],
        )
        targets = scattered(dice, count)
    alive = dice.some(dice.one_of(0, 0.02, 0.1, dice.uniform(0, 0.7 if count < 60 else 1)), count)
    starts, parts = dice.times(count, rate), []
    for protocol, port in chosen:
        for again in range(dice.one_of(1, 1, 2)):
            ends = Ends(
                ATTACKER, targets, source_ports(dice, count, 0.5) * (protocol != ICMP), port, protocol
            )
            parts.append(_probe(dice, starts + again * dice.spread(0.2, 3), ends, alive))
    return joined(parts), ATTACKER
