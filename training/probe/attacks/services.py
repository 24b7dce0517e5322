"""Attacks on a service that complete their connections: HTTP floods, slow DoS and guessing."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import ACK, PSH, RST, SYN
from ids_plugin.synthetic.script import Ends, Script, client_ports, scattered
from training.probe.attacks.parts import (
    ATTACKER,
    VICTIM,
    Staged,
    script,
)
from training.probe.dice import Dice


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
