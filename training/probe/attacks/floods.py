"""Floods of packets, sent directly or reflected."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.features.probe.ports import REFLECTOR, SERVICE_BITS
from ids_plugin.flow.record import ACK, FIN, ICMP, PSH, RST, SYN, UDP, URG
from ids_plugin.synthetic.script import Ends, Numbers, client_ports, scattered
from training.probe.attacks.parts import (
    ATTACKER,
    UNREACHABLE,
    VICTIM,
    Staged,
    script,
    source_ports,
    with_icmp_errors,
)
from training.probe.dice import Dice


def _flood(dice: Dice, slowest: float) -> tuple[Array, Array]:
    """Each packet's time and source: one host, a few, a botnet, or a forged address each."""
    rate = dice.spread(slowest, 300_000) if dice.chance(0.6) else dice.spread(slowest, 2000)
    count = int(np.clip(rate * dice.spread(0.05, 90), 200, dice.one_of(*[8000] * 9, 150_000)))
    sources = dice.one_of(1, 1, 1, dice.count(2, 30), dice.count(30, 3000), count, count)
    if sources == 1:
        return dice.times(count, rate), np.full(count, ATTACKER)
    if sources < count:  # Bots send faster, each, than a client that retries.
        return dice.times(count, max(rate, 25 * sources)), dice.choice(scattered(dice, sources), count)
    return dice.times(count, max(rate, 80)), scattered(dice, count)


def _target_ports(dice: Dice, count: int, *usual: int) -> Numbers:
    several = dice.choice(dice.integers(1, 65535, dice.count(2, 200)), count)
    main = dice.one_of(*usual, dice.integers(1, 65535), dice.integers(1, 65535))
    return dice.one_of(*[main] * 6, np.where(dice.some(dice.random(), count), main, several))


def syn_flood(dice: Dice, flags: int = SYN) -> Staged:
    starts, sources = _flood(dice, 35 if flags == SYN else 1000)
    count = len(starts)
    ports = _target_ports(dice, count, 80, 80, 443, 22, 8080)
    if len(np.unique(sources)) > count / 2 and dice.chance(0.2):
        ports = dice.integers(1, 65535, count)
    ends = Ends(sources, VICTIM, source_ports(dice, count, 0.2 * (flags == SYN)), ports)
    flood = script(dice, starts, ends).send(dice.one_of(0, 0, 0, 0, 120, dice.count(1, 1400)), flags)
    answered = dice.some(dice.one_of(0, 0, 1, 1, dice.random()), count)
    if flags != SYN or dice.chance(0.3):
        return flood.only(answered).reply(flags=RST | ACK).packets(), sources
    resets = dice.chance(0.4)
    flood.only(answered).reply(flags=SYN | ACK, count=1 if resets else dice.one_of(1, 1, 3), gap=1.5)
    return flood.send(flags=RST, count=resets).packets(), sources


def odd_flag_flood(dice: Dice) -> Staged:
    return syn_flood(dice, dice.one_of(ACK, ACK, FIN, 0, FIN | PSH | URG))


def udp_flood(dice: Dice) -> Staged:
    starts, sources = _flood(dice, 70)
    count, ports = len(starts), _target_ports(dice, len(starts), 80, 80, 53, 53, 443, 0, 123)
    payload = dice.one_of(
        0, dice.sizes(1, 1200, count), dice.sizes(500, 1200, count), dice.integers(0, 1400, count)
    )
    if dice.chance(0.25):  # To every port. Only its payload, or its many sources, tell it from a scan.
        ports = dice.one_of(dice.integers(1, 65535, count), np.arange(count) % 65535 + 1)
        payload = payload if len(np.unique(sources)) > 30 else dice.sizes(250, 1200, count)
    sockets = dice.one_of(1, 1, dice.count(2, 100), count, count, count)
    flood = script(
        dice, starts, Ends(sources, VICTIM, np.resize(client_ports(dice, sockets), count), ports, UDP)
    )
    packets = flood.send(payload, count=dice.one_of(*[1] * 7, 3)).packets()
    return with_icmp_errors(dice, packets, dice.one_of(0, 0, 0.002, 0.05, 1)), sources


def icmp_flood(dice: Dice) -> Staged:
    starts, sources = _flood(dice, 50)
    payload = dice.one_of(0, 56, dice.count(1, 1472), 1472)
    flood = script(dice, starts, Ends(sources, VICTIM, protocol=ICMP)).send(payload)
    if dice.chance(0.25):  # errors, or the echo replies of a smurf attack
        packets = flood.packets()
        packets["icmp_type"] = dice.one_of(0, UNREACHABLE, UNREACHABLE)
        return packets, sources
    answered = dice.some(dice.one_of(0, 1, dice.random()), len(starts))
    return flood.only(answered).reply(payload).packets(), sources


def amplification(dice: Dice) -> Staged:
    rate = dice.spread(50, 500_000) if dice.chance(0.7) else dice.spread(30, 500)
    count = int(np.clip(rate * dice.spread(0.02, 60), 300, 8000))
    sources = dice.choice(scattered(dice, dice.count(10, 20_000)), count)
    starts, port = (
        dice.times(count, rate),
        dice.one_of(
            80,
            443,
            dice.integers(1024, 65535),
            dice.integers(1024, 65535, count),
            dice.integers(1024, 65535, count),
        ),
    )
    if dice.chance(0.2):
        ends = Ends(sources, VICTIM, dice.choice([80, 443, dice.one_of(22, 80, 179)], count), port)
        flood = script(dice, starts, ends).send(flags=SYN | ACK, count=dice.one_of(1, 1, 3), gap=1)
        return flood.only(dice.chance(0.3)).reply(flags=RST).packets(), sources
    service = dice.one_of(
        53,
        123,
        dice.choice(np.flatnonzero(SERVICE_BITS & REFLECTOR)),
        dice.choice(np.flatnonzero(SERVICE_BITS & REFLECTOR)),
    )
    # Some reflectors answer from behind a NAT, and a fragment whose first was lost has no ports.
    services = np.where(dice.some(dice.one_of(0, 0, 0.1), count), dice.one_of(0, 40_000), service)
    flood = script(dice, starts, Ends(sources, VICTIM, services, port * (services > 0), UDP))
    packets = flood.send(
        dice.sizes(600 if service == 53 else 40, 1230, count), count=dice.one_of(1, 1, 1, 3, 6)
    ).packets()
    return with_icmp_errors(dice, packets, dice.one_of(0, 0, 0.01, 0.5)), sources


def modest_amplification(dice: Dice) -> Staged:
    """Large answers in fragments from a few dozen reflectors, or a torrent from two or three."""
    few = dice.chance(0.5)
    rate = dice.spread(150, 20_000) if few else dice.spread(5, 60)
    count = int(np.clip(rate * dice.spread(2, 60), 100, 8000))
    sources = dice.choice(scattered(dice, dice.count(1, 4) if few else dice.count(15, 300)), count)
    ports = np.resize(client_ports(dice, dice.one_of(1, 1, 3, count)), count)
    service = dice.one_of(53, 53, 53, 123, 1900, 11211, 19, 161, 389)
    flood = script(dice, dice.times(count, rate), Ends(sources, VICTIM, service, ports, UDP))
    flood.send(dice.sizes(430 if few else 1000, 1230, count), count=dice.one_of(1, 2, 3, 3))
    return with_icmp_errors(dice, flood.packets(), dice.one_of(0, 0, 0.01, 0.5)), sources
