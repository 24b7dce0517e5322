"""Made-up ordinary traffic that resembles an attack in some way."""

from collections.abc import Callable

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import ACK, ICMP, PSH, RST, SCTP, SYN, TCP, UDP
from ids_plugin.synthetic.script import Ends, Numbers, Script, client_ports, ipv4, joined, scattered
from training.probe.attacks.parts import ATTACKER as CLIENT
from training.probe.attacks.parts import VICTIM as SERVER
from training.probe.attacks.parts import script
from training.probe.dice import Dice

_ESP, _GRE = 50, 47
_TIME_EXCEEDED = 11


def _flows(dice: Dice, starts: Array, servers: Numbers, port: Numbers, protocol: int = TCP) -> Script:
    ports = client_ports(dice, len(starts)) * (protocol in (TCP, UDP))
    return script(dice, starts, Ends(CLIENT, servers, ports, port, protocol))


def _arrivals(dice: Dice, rate: float, most: int = 3000) -> Array:
    return dice.times(int(np.clip(rate * dice.spread(10, 150), 3, most)), rate)


def _fail(dice: Dice, flows: Script, refused: Numbers, silent: Numbers) -> Script:
    flows.only(refused).send(flags=SYN, count=dice.one_of(1, 1, 3), gap=0.5).reply(flags=RST | ACK)
    flows.only(silent).send(flags=SYN)
    for backoff in range(dice.integers(0, 5)):
        flows.wait(2**backoff).send(flags=SYN)
    return flows


def peer_to_peer(dice: Dice) -> Array:
    parts = []
    for protocol, rate in ((TCP, dice.spread(0.3, 40)), (UDP, dice.spread(0.5, 150))):
        starts = _arrivals(dice, rate, dice.one_of(130, 2500))
        count, usual = len(starts), dice.one_of(6881, 30303, 8333, 27015, dice.integers(1024, 65535))
        share = dice.uniform(0, 1 if count <= 130 or protocol == UDP else 0.4)
        ports = np.where(dice.some(share, count), usual, dice.integers(1024, 65535, count))
        alive = dice.some(dice.uniform(0.1 * (count > 130), 0.8), count)
        if protocol == UDP:
            flows = script(dice, starts, Ends(CLIENT, scattered(dice, count), usual, ports, UDP))
            flows.send(
                dice.sizes(20, 300, count),
                count=dice.integers(1, dice.one_of(2, 4), count),
                gap=dice.spread(0.5, 10),
            )
            parts.append(flows.only(alive).reply(dice.sizes(30, 900, count)).packets())
        else:
            refused = ~alive & dice.some(0.2, count)
            flows = _fail(
                dice, _flows(dice, starts, scattered(dice, count), ports), refused, ~alive & ~refused
            )
            flows.only(alive).handshake().exchange(dice.count(60, 500), dice.sizes(60, 5000, count))
            parts.append(flows.send(17, PSH | ACK, dice.integers(0, 6, count), 7).packets())
    return joined(parts)


def resolver(dice: Dice) -> Array:
    """A host that asks one resolver a great deal, or a resolver that asks the world."""
    recursive = dice.chance(0.4)
    starts = _arrivals(dice, dice.spread(1, 1500 if dice.chance(0.5) else 60), 6000)
    count = len(starts)
    servers = dice.choice(scattered(dice, dice.count(50, 3000) if recursive else dice.count(1, 3)), count)
    dead = not recursive and count / starts[-1] < 25 and dice.chance(0.3)
    flows = _flows(dice, starts, servers, 53, UDP).send(
        dice.integers(25, 70, count), count=dice.one_of(1, 1, 2)
    )
    flows.only(dice.some(0 if dead else dice.uniform(0.8, 1), count)).reply(dice.sizes(60, 500, count))
    return flows.packets()


def stream(dice: Dice) -> Array:
    """Calls, games, video, VPNs, logs and flow exports: few flows that carry much, often one way."""
    server, protocol = SERVER, UDP
    match dice.one_of("media", "media", "media", "bulk", "bulk", "reports", "multicast", "tunnel"):
        case "media":
            port, rate, two_way = int(dice.integers(1024, 65535)), dice.spread(10, 2200), dice.chance(0.5)
        case "bulk":
            port, rate, two_way = (
                dice.one_of(443, 4500, 51820, 1194, 5201),
                dice.spread(100, 9000),
                dice.chance(0.6),
            )
        case "reports":
            port, rate, two_way = dice.one_of(514, 2055, 4739, 6343), dice.spread(1, 6000), False
        case "multicast":
            server, port = (
                ipv4(dice.one_of("239.1.1.1", "224.0.0.251", "255.255.255.255")),
                dice.one_of(5353, 1900, 67, 1234),
            )
            rate, two_way = dice.spread(1, 8000), False
        case _:
            protocol, port, rate, two_way = (
                dice.one_of(_ESP, _GRE, SCTP),
                0,
                dice.spread(10, 30_000),
                dice.chance(0.5),
            )
    count = dice.one_of(1, 1, 1, 2, 4)
    ports = port + 2 * np.arange(count) * (port > 9000 and port != 51820)
    packets, gap = int(np.clip(rate * dice.spread(3, 100), 5, 30_000) / count), count / rate
    flows = _flows(dice, dice.random(count), server, ports, protocol).send(
        dice.sizes(20, 1150, count), 0, packets, gap
    )
    sparse = dice.one_of(1, 1, 2, 10, 100)
    return (
        flows.only(two_way)
        .reply(dice.sizes(20, 1150, count), 0, packets // sparse + 1, gap * sparse)
        .packets()
    )


def download(dice: Dice) -> Array:
    count, protocol = dice.one_of(1, 1, 4, 8, dice.count(2, 32)), dice.one_of(TCP, TCP, UDP)
    port = dice.one_of(443, 443, 80, 8080, 22, 445, dice.integers(1024, 65535)) if protocol == TCP else 443
    count = min(count, 4) if port in (22, 445) or protocol == UDP else count
    flows = _flows(dice, dice.uniform(0, dice.spread(0.01, 3), count), SERVER, port, protocol)
    flows.only(protocol == TCP).handshake().only(True).exchange(517, 4000).send(400, PSH | ACK)
    size, upload = dice.spread(1e6, 5e7), dice.chance(0.3)
    seconds = max(size / 1340 / (8000 if protocol == UDP and upload else 60_000), dice.spread(0.5, 20))
    return flows.transfer(np.full(count, size / count), upload=upload, seconds=seconds).packets()


def page_loads(dice: Dice) -> Array:
    """Bursts of connections to one server or to neighbours, which then idle with keep-alives."""
    pages, each = dice.count(1, 6), dice.count(4, 90)
    count, hosts = pages * each, dice.one_of(1, dice.count(2, 40), each)
    starts = np.repeat(dice.uniform(0, 100, pages), each) + dice.exponential(dice.spread(0.02, 2), count)
    servers = dice.choice(
        SERVER + np.arange(hosts, dtype=np.uint64) if dice.chance(0.5) else scattered(dice, hosts), count
    )
    flows, used = (
        _flows(dice, starts, servers, dice.one_of(80, 443, 443)),
        dice.some(dice.uniform(0.5, 1), count),
    )
    flows.handshake().only(used).exchange(dice.sizes(200, 800, count), dice.sizes(300, 40_000, count))
    for _ in range(dice.integers(0, 4)):
        flows.wait(dice.exponential(0.5, count)).exchange(
            dice.sizes(60, 800, count), dice.sizes(200, 20_000, count)
        )
    beats, gap = dice.one_of(0, 0, 2, 5), dice.one_of(10, 15, 45)
    flows.only(True).wait(gap * (beats > 0)).send(dice.one_of(0, 1), ACK, beats, gap).reply(
        0, ACK, beats, gap
    )
    return flows.wait(beats * gap + dice.one_of(0, 5, 30)).close().packets()


def polling(dice: Dice) -> Array:
    port = dice.one_of(80, 80, 443, 8080, dice.integers(1024, 20_000))
    if dice.chance(0.6):
        starts = _arrivals(dice, dice.spread(0.1, 18) if dice.chance(0.5) else dice.uniform(5, 18))
        flows = _flows(dice, starts, SERVER, port).handshake().wait(dice.spread(0.001, 0.3))
        return (
            flows.exchange(dice.sizes(40, 900, len(starts)), dice.sizes(100, 30_000, len(starts)))
            .close()
            .packets()
        )
    count = dice.count(1, 24)
    gap = dice.spread(max(count / 50, 0.02), 40)
    beats = int(np.clip(dice.spread(30, 150) / gap, 2, 1500))
    flows = (
        _flows(dice, dice.uniform(0, dice.one_of(0.1, gap), count), SERVER, port)
        .handshake()
        .exchange(517, 3500)
        .wait(gap)
    )
    flows.send(dice.sizes(2, 600, count), PSH | ACK, beats, gap).reply(
        dice.sizes(2, 1100, count), PSH | ACK, beats, gap
    )
    return flows.send(0, ACK, beats, gap).packets()


def batch_job(dice: Dice) -> Array:
    """Runs of requests, each made when the one before has been served."""
    runs, count = dice.count(1, 5), dice.count(40, 750)
    starts = dice.times(count, dice.spread(15, 160)) + np.arange(count) * runs // count * dice.spread(2, 30)
    flows = Script(starts, Ends(CLIENT, SERVER, client_ports(dice, count), dice.one_of(80, 443, 8080)), 0.002)
    flows.handshake().exchange(dice.sizes(40, 900, count), dice.sizes(100, 30_000, count))
    return flows.close().packets()


def monitoring(dice: Dice) -> Array:
    """Health checks of servers that are nearly all up."""
    style, hosts = (
        dice.one_of("ping", "connect", "http", "snmp"),
        dice.one_of(1, dice.count(2, 8), dice.count(2, 30)),
    )
    period = dice.spread(max(hosts / 15, 0.05 if style == "ping" else 0.5), 30)
    rounds = int(np.clip(120 / period, 2, 2000 // hosts))
    servers = np.tile(
        SERVER + np.arange(hosts, dtype=np.uint64) if dice.chance(0.6) else scattered(dice, hosts), rounds
    )
    starts = np.repeat(np.arange(rounds) * period, hosts) + np.tile(
        dice.uniform(0, dice.one_of(0.01, period), hosts), rounds
    )
    up = np.tile(dice.some(0.95 if hosts > 3 else 0.7, hosts), rounds)
    if style in ("ping", "snmp"):
        flows = _flows(dice, starts, servers, *((0, ICMP) if style == "ping" else (161, UDP)))
        payload = dice.one_of(32, 56, dice.count(8, 1400))
        return flows.send(payload).only(up).reply(payload).packets()
    ports = dice.one_of(80, 443, np.repeat(dice.choice([22, 25, 80, 443, 5432], rounds), hosts))
    flows = (
        _fail(dice, _flows(dice, starts, servers, 80 if style == "http" else ports), False, ~up)
        .only(up)
        .handshake()
    )
    return (flows.exchange(90, 200) if style == "http" else flows).close().packets()


def dead_server(dice: Dice) -> Array:
    starts, hosts = _arrivals(dice, dice.spread(0.1, 12)), dice.one_of(1, 1, dice.count(2, 7))
    ports = dice.choice(
        [dice.one_of(80, 443, 22, 993, dice.integers(1024, 65535)) for _ in range(dice.one_of(1, 1, 2, 5))],
        len(starts),
    )
    refused = dice.chance(0.5)
    servers = SERVER + dice.integers(0, hosts, len(starts)).astype(np.uint64)
    return _fail(dice, _flows(dice, starts, servers, ports), refused, not refused).packets()


def traceroute(dice: Dice) -> Array:
    count = dice.count(12, 90)
    starts, port = dice.times(count, dice.spread(0.5, 500)), 33434 + np.arange(count)
    probes = script(
        dice, starts, Ends(CLIENT, SERVER, dice.one_of(40_000, client_ports(dice, count)), port, UDP)
    )
    routers = np.repeat(scattered(dice, count), 3)[:count]
    hops = script(dice, starts + 0.02, Ends(routers, CLIENT, protocol=ICMP)).send(
        28, count=dice.one_of(1, 1, 20), gap=1
    )
    errors = hops.packets()
    errors["icmp_type"] = _TIME_EXCEEDED
    return joined([probes.send(dice.one_of(12, 24, 32)).packets(), errors])


def many_ports(dice: Dice) -> Array:
    """Passive FTP, and calls that try or use many ports of one peer."""
    if dice.chance(0.5):
        starts = dice.times(dice.count(10, 400), dice.spread(0.5, 100))
        flows = _flows(dice, starts, SERVER, dice.integers(1024, 65535, len(starts))).handshake()
        control = (
            _flows(dice, np.zeros(1), SERVER, 21)
            .handshake()
            .send(25, PSH | ACK, 2 * len(starts), starts[-1] / len(starts) / 2)
        )
        control.reply(50, PSH | ACK, 3 * len(starts), starts[-1] / len(starts) / 3)
        flows.transfer(dice.sizes(100, 50_000, len(starts)), upload=dice.chance(0.4)).close()
        return joined([flows.packets(), control.packets()])
    count = dice.count(4, 40)
    flows = _flows(
        dice, dice.uniform(0, dice.spread(0.1, 30), count), SERVER, dice.integers(1024, 65535, count), UDP
    )
    checks, gap, size = dice.count(4, 200), dice.spread(0.02, 0.5), dice.count(60, 200)
    return (
        flows.send(size, 0, checks, gap)
        .only(dice.some(dice.one_of(0, 0.2, 1), count))
        .reply(size, 0, checks, gap)
        .packets()
    )


def logins(dice: Dice) -> Array:
    """Mail clients and scripts that sign in often, and then get something done."""
    starts = dice.times(dice.count(2, 40), dice.spread(0.05, 5))
    count, port = len(starts), dice.one_of(22, 22, 993, 993, 995, 143, 445, 3306)
    flows = (
        _flows(dice, starts, SERVER, port).handshake().exchange(dice.count(40, 600), dice.count(1000, 5000))
    )
    flows.exchange(dice.count(100, 1500), 600).exchange(dice.count(60, 900), 60)
    for _ in range(dice.integers(3, 9)):
        flows.wait(dice.spread(0.005, 0.3)).exchange(dice.sizes(40, 500, count), dice.sizes(150, 8000, count))
    return flows.only(dice.chance(0.7)).close().packets()


def sessions(dice: Dice) -> Array:
    """A script that signs in over plain text, types a few commands and reads their output."""
    starts = _arrivals(dice, dice.spread(0.03, 0.4))
    count, pause = len(starts), dice.spread(0.01, 2)
    flows = (
        _flows(dice, starts, SERVER, dice.one_of(21, 23, 110))
        .handshake()
        .reply(dice.count(12, 100), PSH | ACK)
    )
    flows.send(3, PSH | ACK, dice.one_of(0, 8), 1e-4).wait(pause).exchange(12, 30).wait(pause).exchange(
        14, dice.count(30, 600)
    )
    for _ in range(dice.integers(2, 8)):
        flows.wait(pause).exchange(dice.sizes(4, 40, count), dice.sizes(100, 3000, count))
    return flows.close().packets()


LOOKALIKES: list[tuple[Callable[[Dice], Array], int]] = [
    (peer_to_peer, 6),
    (resolver, 5),
    (stream, 10),
    (download, 4),
    (page_loads, 7),
    (polling, 8),
    (batch_job, 3),
    (monitoring, 5),
    (dead_server, 5),
    (traceroute, 2),
    (many_ports, 4),
    (logins, 3),
    (sessions, 3),
]
"""Each with its share of the scenes."""
