"""Made-up attacks, over a wider range of rates, sizes and outcomes than the lab can record.

Each returns its packets and its attackers. They are written to no wire, so sources may be forged.
"""

from collections.abc import Callable

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.features.probe.ports import REFLECTOR, SERVICE_BITS
from ids_plugin.flow.record import ACK, FIN, HAS_ICMP, ICMP, PSH, RST, SYN, TCP, UDP, URG
from ids_plugin.synthetic.script import Ends, Numbers, Script, client_ports, ipv4, joined, scattered
from training.probe.dice import Dice

ATTACKER, VICTIM = ipv4("10.45.3.3"), ipv4("203.0.113.10")
UNREACHABLE = 3
Staged = tuple[Array, Array]


def script(dice: Dice, starts: Numbers, ends: Ends) -> Script:
    return Script(starts, ends, dice.spread(0.0002, 0.3), dice.one_of(20, 32))


def _source_ports(dice: Dice, count: int, fixed: float) -> Array:
    return np.full(count, dice.integers(1024, 65000)) if dice.chance(fixed) else client_ports(dice, count)


def _with_icmp_errors(dice: Dice, packets: Array, share: float) -> Array:
    errors = packets[dice.some(share, len(packets))]
    errors["src_lo"], errors["dst_lo"] = errors["dst_lo"].copy(), errors["src_lo"].copy()
    errors["protocol"], errors["src_port"], errors["dst_port"], errors["tcp_flags"] = ICMP, 0, 0, 0
    errors["icmp_type"], errors["marks"] = UNREACHABLE, HAS_ICMP
    errors["bytes"] = np.minimum(errors["bytes"] + 28, 576)
    errors["time"] = errors["end"] = errors["time"] + int(dice.spread(100, 100_000))
    return joined([packets, errors])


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
        return _with_icmp_errors(dice, probes.packets(), answering.mean())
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
        _source_ports(dice, count, 0.5 / rounds**2),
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
    return _with_icmp_errors(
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
                ATTACKER, targets, _source_ports(dice, count, 0.5) * (protocol != ICMP), port, protocol
            )
            parts.append(_probe(dice, starts + again * dice.spread(0.2, 3), ends, alive))
    return joined(parts), ATTACKER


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
    ends = Ends(sources, VICTIM, _source_ports(dice, count, 0.2 * (flags == SYN)), ports)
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
    return _with_icmp_errors(dice, packets, dice.one_of(0, 0, 0.002, 0.05, 1)), sources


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
    return _with_icmp_errors(dice, packets, dice.one_of(0, 0, 0.01, 0.5)), sources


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
    return _with_icmp_errors(dice, flood.packets(), dice.one_of(0, 0, 0.01, 0.5)), sources


def _web_ends(dice: Dice, count: int, bots: int) -> Ends:
    sources = np.resize(scattered(dice, bots), count) if bots > 1 else ATTACKER
    return Ends(
        sources,
        VICTIM,
        client_ports(dice, count),
        dice.one_of(80, 80, 80, 443, 8080, dice.integers(1024, 20_000)),
    )


def _open(dice: Dice, flows: Script, accepted: Array) -> Script:
    """Connections that a full backlog turns away repeat their SYN, and some get in later."""
    flows.only(~accepted).send(flags=SYN).wait(1).send(flags=SYN).wait(2).send(flags=SYN).wait(4)
    late = dice.some(dice.random() ** 2, len(accepted))
    flows.only(~accepted & ~late).send(flags=SYN, count=dice.integers(0, 9), gap=dice.spread(1, 12))
    return flows.only(accepted | late).handshake()


def http_flood(dice: Dice) -> Staged:
    bots, style = (
        dice.one_of(1, 1, 1, dice.count(2, 100)),
        dice.one_of("fresh", "fresh", "kept", "drowning", "drowning"),
    )
    rate = bots * dice.spread(*{"fresh": (25, 4000), "kept": (50, 2000), "drowning": (5, 300)}[style])
    count = bots * dice.count(6, 300) if style == "kept" else int(rate * dice.spread(4, 100))
    count = max(min(count, 400 if style == "kept" else 3000), 100 * (style != "kept"))
    ends = _web_ends(dice, count, min(bots, max(count // 60, 1)))
    flows = script(dice, dice.times(count, rate), ends)
    request, page = dice.sizes(30, 900, count), dice.sizes(100, 15_000, count)
    if style == "kept":
        gap = min(count / dice.spread(200, 5000), 1)
        requests = min(int(dice.spread(5, 30) / gap), 40_000 // count)
        flows.handshake().send(request, PSH | ACK, requests, gap).reply(
            np.minimum(page, 1400), PSH | ACK, requests, gap
        )
        return flows.send(0, ACK, requests * dice.chance(0.5), gap).packets(), ends.src
    if style == "fresh":
        flows.handshake().exchange(request, page)
        return (flows.close() if dice.chance(0.7) else flows.send(flags=RST | ACK)).packets(), ends.src
    stalled = dice.some(dice.uniform(0.3, 1), count)
    # Once the server's workers are all taken, it may let in nobody at all.
    accepted = dice.some(dice.uniform(0.2, 1), count) & (np.arange(count) < count * dice.one_of(1, 0.5, 0.2))
    _open(dice, flows, accepted).send(request, PSH | ACK)
    flows.send(
        request, PSH | ACK, stalled * dice.integers(0, dice.one_of(1, 4, 8), count), dice.spread(0.3, 4)
    )
    flows.reply(flags=ACK, count=dice.some(dice.random(), count)).wait(
        stalled * dice.exponential(dice.spread(2, 20), count)
    )
    flows.only(dice.some(dice.random(), count)).transfer(page, upload=False).close()
    return flows.packets(), ends.src


def slow_dos(dice: Dice) -> Staged:
    count = dice.one_of(dice.count(7, 60), dice.count(60, 1500), dice.count(60, 1500))
    ends = _web_ends(dice, count, dice.one_of(1, 1, 1, dice.count(1, max(count // 50, 1))))
    flows, interval = (
        script(dice, dice.times(count, dice.spread(3, 2000)), ends),
        dice.one_of(10, 15, dice.spread(1, 30)),
    )
    _open(dice, flows, np.arange(count) < dice.one_of(count, count, max(count // 2, 7)))
    if dice.chance(0.15):
        flows.exchange(517, 3000).exchange(80, 500)  # TLS
    pieces = dice.one_of(1, 1, 2, 3)
    flows.send(dice.sizes(15, 400 / pieces, count), PSH | ACK, pieces, 0.001).reply(0, ACK, pieces)
    rounds, reads_slowly = (
        int(np.clip(dice.spread(20, 150) // interval, 1, 15_000 // count)),
        dice.chance(0.15),
    )
    if reads_slowly and count >= 40:
        flows.reply(dice.count(10, 1000), PSH | ACK).wait(1).reply(0, ACK, rounds, interval).send(
            0, ACK, rounds, interval
        )
        return flows.packets(), ends.src
    flows.wait(interval * dice.one_of(1, 1, 0.01)).send(
        dice.sizes(1, 70, count), PSH | ACK, rounds, interval
    ).reply(0, ACK, rounds, interval)
    flows.only(dice.chance(0.5)).wait(rounds * interval).reply(dice.count(150, 500), PSH | ACK).close()
    return flows.packets(), ends.src


def brute_force(dice: Dice) -> Staged:
    secure, tries, threads = (
        dice.chance(0.5),
        dice.one_of(1, 1, 3, 3, 6),
        dice.one_of(1, 1, 4, 16, dice.count(2, 64)),
    )
    delay = dice.one_of(2, 3, 1, dice.spread(0.01, 4))
    pause = tries * delay + dice.one_of(0.1, 0.3, dice.spread(0.2, 10))
    count = int(np.clip(threads * dice.spread(10, 200) / pause, 8, 1200))
    starts = np.arange(count) // threads * pause + dice.uniform(0, dice.spread(0.01, pause), count)
    port = dice.one_of(22, 22, 22, 2222, 3389) if secure else dice.one_of(21, 21, 21, 23, 110, 445, 3306)
    flows = script(dice, starts, Ends(ATTACKER, VICTIM, client_ports(dice, count), port)).handshake()
    flows.reply(dice.count(20, 150), PSH | ACK).send(flags=ACK)
    if secure:
        flows.exchange(dice.count(20, 45), dice.count(700, 1100)).exchange(
            dice.count(500, 1600), dice.count(200, 1200)
        ).exchange(60, 52)
    for _ in range(tries):
        if not secure:
            flows.exchange(dice.integers(10, 20, count), 36)
        flows.send(dice.sizes(80, 160, count) if secure else dice.integers(10, 22, count), PSH | ACK).reply(
            flags=ACK
        )
        flows.wait(delay).reply(dice.count(20, 90), PSH | ACK).send(flags=ACK)
    return flows.close().packets(), ATTACKER


ATTACKS: list[tuple[str, Callable[[Dice], Staged], int]] = [
    ("port_scan", port_scan, 8),
    ("port_scan", protocol_scan, 1),
    ("host_sweep", host_sweep, 8),
    ("syn_flood", syn_flood, 7),
    ("anomaly", odd_flag_flood, 1),
    ("udp_flood", udp_flood, 8),
    ("icmp_flood", icmp_flood, 4),
    ("amplification", amplification, 5),
    ("amplification", modest_amplification, 2),
    ("http_flood", http_flood, 8),
    ("slow_dos", slow_dos, 6),
    ("brute_force", brute_force, 5),
]
"""Each with its kind, and its share of the scenes."""
