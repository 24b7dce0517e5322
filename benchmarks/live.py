"""The daemon between two test hosts: the highest packet rate held without loss, and the delay of an alert.

    sudo .venv/bin/python -m benchmarks.live [--meter native] [--seconds 10]

The sender shares the machine, and the kernel's copy into the ring runs on the sender's core. A rate is held
if every packet was read, none was shed, and the daemon was less than half a second behind at the end.
"""

import argparse
import ctypes
import io
import socket
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import UDP
from ids_plugin.meters.registry import METERS
from ids_plugin.synthetic.script import Ends, Script, ipv4
from ids_plugin.synthetic.writer import write_pcap
from training.lab.daemon import Daemon
from training.lab.hosts import CLIENT, FARM, INTERFACE, Host, linked_hosts

PACKETS = 1 << 20
BURST = 256
FIRST_RATE, LAST_RATE, REFINEMENTS = 20_000, 10_240_000, 3
LOADS = {"flood, 1 packet a flow, 64 bytes": (1, 64), "bulk, 50 packets a flow, 700 bytes": (50, 700)}
SCANS = 5
_CLIENT_MAC = "02:00:00:00:00:01"  # the source of the synthetic writer's frames
_FARM_START = FARM.partition("/")[0]
_HEADERS, _PCAP_HEADER, _RECORD_HEADER = 42, 24, 16
_libc = ctypes.CDLL(None, use_errno=True)


class Sender:
    """Datagrams from the client to the server's addresses. As on a mirror port, the frames are for another
    Ethernet address, so the server's own stack spends nothing on them."""

    def __init__(self, client: Host, packets_per_flow: int, size: int) -> None:
        number = np.arange(PACKETS)
        flow = number // (packets_per_flow * 1000) * 1000 + number % 1000
        ends = Ends(ipv4(CLIENT), ipv4(_FARM_START, 1 + flow % 1000), 1024 + flow // 1000, 9, UDP)
        file = io.BytesIO()
        write_pcap(file, [Script(number / 1e6, ends).send(size - _HEADERS).packets()], snap=size)
        self._frames = np.frombuffer(file.getbuffer(), np.uint8, offset=_PCAP_HEADER).reshape(PACKETS, -1)
        starts = self._frames.ctypes.data + _RECORD_HEADER + number * self._frames.shape[1]
        self._vectors = np.column_stack([starts, np.full(PACKETS, size)])  # struct iovec
        self._messages: Array = np.zeros((PACKETS, 8), np.int64)  # struct mmsghdr
        self._messages[:, 2], self._messages[:, 3] = self._vectors.ctypes.data + 16 * number, 1
        self._client, self._next = client, 0

    def send(self, rate: float, seconds: float) -> int:
        """Returns how many packets left in that time."""
        with self._client.network():
            wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        with wire:
            wire.bind((INTERFACE, 0))
            sent, began, messages = 0, time.monotonic(), self._messages.ctypes.data
            while sent < rate * seconds and (elapsed := time.monotonic() - began) < seconds:
                if (early := sent / rate - elapsed) > 0.001:
                    time.sleep(early)
                burst = ctypes.c_void_p(messages + self._next * self._messages.strides[0])
                count = max(_libc.sendmmsg(wire.fileno(), burst, min(BURST, PACKETS - self._next), 0), 0)
                sent, self._next = sent + count, (self._next + count) % PACKETS
        return sent


def holds(daemon: Daemon, sender: Sender, rate: float, seconds: float) -> tuple[bool, float]:
    """Whether the rate was held, and the rate that the sender reached."""
    losses = ("interface_dropped_packets_total", "meter_dropped_packets_total", "shed_verdicts_total")
    lost, seen = sum(map(daemon.metric, losses)), daemon.metric("interface_packets_total")
    sent = sender.send(rate, seconds)
    lag = daemon.metric("lag_seconds")
    daemon.until(lambda: daemon.metric("interface_packets_total") >= seen + sent)
    daemon.until(lambda: daemon.metric("lag_seconds") < 0.1 and not daemon.metric("nfstream_pending_packets"))
    daemon.until(lambda: not daemon.metric("flows_open"))
    return lag < 0.5 and sum(map(daemon.metric, losses)) == lost, sent / seconds


def highest_rate(daemon: Daemon, sender: Sender, seconds: float) -> str:
    held, failed, refinements = 0.0, 0.0, 0
    while refinements < REFINEMENTS and held < LAST_RATE:
        rate = (held + failed) / 2 if failed else max(2 * held, FIRST_RATE)
        refinements += bool(failed)
        lossless, reached = holds(daemon, sender, rate, seconds)
        if lossless and reached < 0.95 * rate:
            return f"{max(reached, held):,.0f} packets/s or more (the sender's limit)"
        held, failed = (rate, failed) if lossless else (held, reached)
    return f"{held:,.0f} packets/s"


def alert_delay(client: Host, server: Host, folder: Path, meter: str) -> float:
    """From a scan's first packet until its alert can be read, on a link that then falls silent."""
    with Daemon(server, folder, "--interface", INTERFACE, "--meter", meter) as daemon:
        client.start(f"nmap -n -Pn --host-timeout 20s {server.address} > /dev/null")
        alert = daemon.until(lambda: daemon.events("alert"))[0]
        return time.time() - datetime.fromisoformat(alert["flow"]["start"]).timestamp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meter", choices=list(METERS), help="only this one")
    parser.add_argument("--seconds", type=float, default=10, help="how long each rate must be held")
    options = parser.parse_args()
    with linked_hosts() as (client, server), tempfile.TemporaryDirectory() as scratch:
        client.run(f"ip link set {INTERFACE} address {_CLIENT_MAC}")
        for meter in [options.meter] if options.meter else METERS:
            delays = [alert_delay(client, server, Path(scratch), meter) for _ in range(SCANS)]
            middle = statistics.median(delays)
            print(f"{meter}: scan to alert: median {middle:.2f} s, worst {max(delays):.2f} s", flush=True)
            for load, shape in LOADS.items():
                sender = Sender(client, *shape)
                with Daemon(server, Path(scratch), "--interface", INTERFACE, "--meter", meter) as daemon:
                    print(f"{meter}: {load}: {highest_rate(daemon, sender, options.seconds)}", flush=True)


if __name__ == "__main__":
    main()
