"""What the subscriber table costs with a million sessions: `python -m benchmarks.sessions [SESSIONS]`.

Messages are copies of one set-up with eight PDRs and eight FARs, each with its own identifiers.
"""

import functools
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ids_plugin.capture.frames import BATCH
from ids_plugin.compiled import Array
from ids_plugin.flow.address import IPV4_MAPPED, halves
from ids_plugin.flow.record import FLOW, PACKET, SECOND, SRC_TUNNEL, UDP, UPLINK, as_flow
from ids_plugin.subscribers.settings import SubscriberSettings
from ids_plugin.subscribers.tracker import Subscribers

SMF, UPF, SERVER = (halves(address)[1] for address in ("192.0.2.1", "192.0.2.2", "203.0.113.7"))
RATE = 10_000
FIRST_UE = 10 << 24
OWN = b"\xaa\xbb\xcc"  # stands for the session's index, wherever an identifier must differ


def element(kind: int, *values: bytes) -> bytes:
    return kind.to_bytes(2) + sum(map(len, values)).to_bytes(2) + b"".join(values)


def datagram(kind: int, *elements: bytes) -> bytes:
    body = bytes(5) + (bytes(3) if kind == 50 else OWN) + OWN + b"\0" + b"".join(elements)
    return bytes(8) + element(0x2100 | kind, body)


def set_up() -> list[bytes]:
    """An establishment and a modification, with their responses."""
    smf, upf, accepted = SMF.to_bytes(8)[4:], UPF.to_bytes(8)[4:], element(19, b"\1")
    rules, created, updates = [], [], []
    for rule in range(1, 9):
        side, pdr, far = bytes([rule % 2]), element(56, rule.to_bytes(2)), element(108, rule.to_bytes(4))
        detection = [element(20, side), element(22, b"\x08internet"), element(93, b"\2\x0a" + OWN)]
        rules.append(
            element(1, pdr, element(29, bytes(4)), element(2, *detection, element(23, bytes(50))), far)
        )
        rules.append(element(3, far, element(44, b"\2"), element(4, element(42, bytes([1 - rule % 2])))))
        if rule % 2:
            updates.append(element(10, far, element(11, element(84, b"\1\0\1" + OWN + b"\xc0\0\2\x09"))))
        else:
            created.append(element(8, pdr, element(21, b"\1\1" + OWN + upf)))
    user_id = element(141, b"\1\x08\x00\x01\x01\x00" + OWN + b"\xf0")
    return [
        datagram(50, element(57, b"\2" + bytes(5) + OWN + smf), *rules, user_id),
        datagram(51, accepted, element(57, b"\2" + bytes(5) + OWN + upf), *created),
        datagram(52, *updates),
        datagram(53, accepted),
    ]


def signalling(indexes: Array) -> tuple[Array, Array]:
    messages = set_up()
    template = b"".join(messages)
    data = np.tile(np.frombuffer(template, np.uint8), (len(indexes), 1))
    own = indexes.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    for at in (at for at in range(len(template)) if template.startswith(OWN, at)):
        data[:, at : at + 3] = own
    packets, sizes = np.zeros(4 * len(indexes), PACKET), np.tile(list(map(len, messages)), len(indexes))
    packets["captured_to"] = np.cumsum(sizes)
    packets["transport_at"] = packets["captured_to"] - sizes
    packets["src_lo"], packets["dst_lo"] = (
        np.resize(ends, len(packets)) for ends in ([SMF, UPF], [UPF, SMF])
    )
    packets["protocol"], packets["dst_port"] = UDP, 8805
    packets["time"] = np.repeat(indexes * SECOND // RATE, 4)
    return data.ravel(), packets


def traffic(indexes: Array, tunnelled: bool) -> Array:
    packets = np.zeros(len(indexes), PACKET)
    packets["src_lo"], packets["dst_lo"] = int(IPV4_MAPPED) + FIRST_UE + indexes, SERVER
    if tunnelled:
        packets["marks"], packets["teid"], packets["tunnel_lo"] = (
            SRC_TUNNEL | UPLINK,
            (1 << 24) + indexes,
            UPF,
        )
    return packets


def cpu_time(action: Callable[..., object], *arguments: object) -> float:
    """Seconds of this thread, which stands for the capture loop."""
    start = time.thread_time()
    action(*arguments)
    return time.thread_time() - start


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def tagging(subscribers: Subscribers, active: int, tunnelled: bool) -> str:
    random, spent, named = np.random.default_rng(0), 0.0, 0
    for _ in range(100):
        packets = traffic(random.integers(1, active + 1, BATCH), tunnelled)
        spent += cpu_time(subscribers.follow, np.zeros(0, np.uint8), packets)
        named += int(np.count_nonzero(packets["session"]))
    return f"{spent / 100 / BATCH * 1e9:.0f} ns a packet, {named / 100 / BATCH:.0%} named"


def main(count: int, folder: Path) -> None:
    settings = SubscriberSettings(n4_peers=("192.0.2.0/24",), max_sessions=2 * count)
    warm = Subscribers(settings, live=False, state_dir=folder)
    warm.follow(*signalling(np.arange(1, 2000)))
    print(
        "nothing known:",
        tagging(Subscribers(SubscriberSettings(), live=False, state_dir=folder), count, True),
    )

    before, subscribers = peak_megabytes(), Subscribers(settings, live=True, state_dir=folder)
    following, saving, process = [], [], time.process_time()
    for number, start in enumerate(range(1, count + 1, RATE // 5)):
        batch = signalling(np.arange(start, min(start + RATE // 5, count + 1)))
        following.append(cpu_time(subscribers.follow, *batch))
        if number % 5 == 4:
            saving.append(cpu_time(functools.partial(subscribers.save, wait=True)))
    print(f"{subscribers.counters()['sessions']:,} sessions in {peak_megabytes() - before:.0f} MB")
    print(f"{count / sum(following):,.0f} set-ups a second; longest batch {max(following) * 1e3:.0f} ms")
    print(f"save: median {np.median(saving) * 1e3:.0f} ms, longest {max(saving) * 1e3:.0f} ms")
    share = (time.process_time() - process) * RATE / count
    print(f"all threads at {RATE:,} set-ups a second: {share:.0%} of a core")
    for active in (1000, count):
        for link, tunnelled in (("N3", True), ("N6", False)):
            print(f"{link}, {active:,} UEs active:", tagging(subscribers, active, tunnelled))
    flow = as_flow(np.zeros(1, FLOW)[0]) | {"session": count, "marks": UPLINK}
    print(f"describe: {min(cpu_time(subscribers.describe, flow) for _ in range(100)) * 1e6:.0f} µs")
    subscribers.save(wait=True)
    del subscribers
    print(f"file: {(folder / 'subscribers.state').stat().st_size / 1e6:.0f} MB")
    restoring = cpu_time(lambda: Subscribers(settings, live=True, state_dir=folder))
    print(f"restore: {restoring:.1f} s, peak {peak_megabytes() - before:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(scratch))
