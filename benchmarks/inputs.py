"""Made-up captures for the benchmarks. Each is written once, and takes bounded memory whatever its size."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import SECOND, SYN, UDP
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.demo import START
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, scattered
from ids_plugin.synthetic.writer import tunnelled, write_pcap

Traffic = Callable[[np.random.Generator], Array]
"""Makes one stretch of a capture, beginning at time 0."""

_STRETCH = 500_000
_FLOOD_RATE = 100_000
_VICTIM = ipv4("10.45.0.2")


def subscribers(count: int) -> Array:
    return ipv4("10.45.0.2", np.arange(count))


def syn_flood(random: np.random.Generator) -> Array:
    """One packet a flow, each from another source."""
    ends = Ends(scattered(random, _STRETCH), _VICTIM, client_ports(random, _STRETCH), 80)
    return Script(np.arange(_STRETCH) / _FLOOD_RATE, ends).send(flags=SYN).packets()


def random_flood(random: np.random.Generator) -> Array:
    """Sources, ports and sizes all vary, so that few rows are alike."""
    src_ports, dst_ports = random.integers(1, 65535, (2, _STRETCH))
    ends = Ends(scattered(random, _STRETCH), _VICTIM, src_ports, dst_ports, UDP)
    return Script(np.arange(_STRETCH) / _FLOOD_RATE, ends).send(random.integers(0, 1400, _STRETCH)).packets()


def mixed(count: int) -> Traffic:
    """So many subscribers' ordinary traffic."""
    return lambda random: Crowd(random, subscribers(count)).traffic(max(200_000 / count, 4))


def capture(path: Path, traffic: Traffic, packets: int, *, gtpu: bool = False, seed: int = 1) -> Path:
    def stretches() -> Iterator[Array]:
        random, left, now = np.random.default_rng(seed), packets, START
        while left:
            part = traffic(random)[:left]
            part["time"] += now
            left, now = left - len(part), int(part["time"][-1]) + SECOND // 1000
            yield tunnelled(part, subscribers(100_000)) if gtpu else part

    if not path.exists():
        with (draft := path.with_suffix(".draft")).open("wb") as file:
            write_pcap(file, stretches(), snap=128)
        draft.replace(path)
    return path


def in_ipv6(traffic: Traffic) -> Traffic:
    """Each IPv4 address becomes a /64."""

    def widened(random: np.random.Generator) -> Array:
        packets = traffic(random)
        for side in ("src", "dst"):
            packets[f"{side}_hi"] = packets[f"{side}_lo"] & np.uint64(0xFFFFFFFF) | np.uint64(
                0x20010DB8 << 32
            )
            packets[f"{side}_lo"] = 1
        packets["bytes"] += 20
        return packets

    return widened


def scanners(random: np.random.Generator) -> Array:
    """10,000 subscribers that each scan 100 ports of a host of their own, in the same ten seconds."""
    count = 1_000_000
    ends = Ends(
        np.resize(subscribers(10_000), count),
        np.resize(scattered(random, 10_000), count),
        40_001,
        np.arange(count) // 10_000 + 1,
    )
    return Script(np.arange(count) / _FLOOD_RATE, ends).send(flags=SYN).packets()
