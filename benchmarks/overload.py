"""The daemon at twice the rate that it can hold, with a quiet scan beside the flood.

    sudo .venv/bin/python -m benchmarks.overload [--seconds 20] [--share 0.1]

A sender on the same machine cannot outrun the daemon twice over. So the daemon is let run for only a
`--share` of every 50 ms. It fails unless the flood, the scan and the overload are all reported, and the
daemon's memory stays flat.
"""

import argparse
import contextlib
import math
import re
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.live import _CLIENT_MAC, Sender, holds
from training.lab.daemon import Daemon
from training.lab.hosts import INTERFACE, SERVER, Host, linked_hosts
from training.lab.repeating import background

FIRST_RATE, REFINEMENTS, TRIAL_SECONDS = 50_000, 3, 8
SCAN_RATE = 10  # ports a second
MAX_GROWTH = 128  # MiB. The other tables are claimed at the start; that of incidents fills as it is used.
_DESTINATION_AT = 16 + 14 + 16  # in a pcap record; the ports follow it
_PERIOD = 0.05


class Flooder(Sender):
    """All to the server, and each datagram a flow of its own."""

    def __init__(self, client: Host) -> None:
        super().__init__(client, 1, 64)
        ends = self._frames[:, _DESTINATION_AT : _DESTINATION_AT + 8].view(">u2")
        target, source = np.divmod(np.arange(len(ends)), 64_000)
        ends[:, :2] = np.frombuffer(socket.inet_aton(SERVER), ">u2")
        ends[:, 2], ends[:, 3] = 1024 + source, 7000 + target


def slowed(daemon: Daemon, share: float) -> contextlib.AbstractContextManager[None]:
    def pause_and_resume() -> None:
        time.sleep(_PERIOD * share)
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(_PERIOD * (1 - share))
        daemon.process.send_signal(signal.SIGCONT)

    return background(pause_and_resume, math.inf)


def capacity(daemon: Daemon, sender: Sender) -> float:
    held, failed, refinements = 0.0, 0.0, 0
    while refinements < REFINEMENTS:
        rate = (held + failed) / 2 if failed else max(2 * held, FIRST_RATE)
        refinements += bool(failed)
        lossless, reached = holds(daemon, sender, rate, TRIAL_SECONDS)
        if reached < 0.95 * rate and lossless:
            sys.exit(
                f"The sender reaches only {reached:,.0f} packets/s, which is held; give a smaller --share."
            )
        held, failed = (rate, failed) if lossless else (held, rate)
    return held


def megabytes(daemon: Daemon, field: str) -> int:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) >> 10


def overload(daemon: Daemon, sender: Sender, hosts: tuple[Host, Host], rate: float, seconds: int) -> bool:
    client, server = hosts
    idle, ports = megabytes(daemon, "VmRSS"), SCAN_RATE * (seconds - 4)
    client.start(
        f"sleep 3; nmap -n -Pn -sS --max-rate {SCAN_RATE} --host-timeout {seconds}s -p 1-{ports} "
        f"{server.address} > /dev/null"
    )
    sent = sender.send(rate, seconds)
    lag = daemon.metric("lag_seconds")
    daemon.until(lambda: daemon.metric("lag_seconds") < 0.5 and not daemon.metric("flows_open"))
    shed, judged = daemon.metric("shed_verdicts_total"), daemon.metric("verdicts_total")
    dropped, peak = daemon.metric("interface_dropped_packets_total"), megabytes(daemon, "VmHWM")
    alerts = daemon.events("alert")
    kinds = {alert["ids"]["kind"] for alert in alerts}
    troubles = {event["health"]["code"] for event in daemon.events("health")}
    scan = any(each["ids"]["kind"] == "port_scan" and each["dest_ip"] == server.address for each in alerts)
    print(f"sent: {sent / seconds:,.0f} packets/s for {seconds} s; lag at the end {lag:.2f} s")
    print(f"shed: {shed / (shed + judged):.1%} of the flows; dropped by the kernel: {dropped / sent:.1%}")
    print(f"reported: {', '.join(sorted(kinds))}; health: {', '.join(sorted(troubles))}")
    print(f"memory: {idle} MiB idle, {peak} MiB at the peak")
    if sent < 0.95 * rate * seconds:
        print("The sender fell short; give a smaller --share.")
        return False
    return scan and "udp_flood" in kinds and "overload" in troubles and peak < idle + MAX_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=20, help="how long the overload lasts")
    parser.add_argument("--share", type=float, default=0.1, help="of the time, in which the daemon runs")
    parser.add_argument("--held", type=float, help="the rate that it holds, if that is known")
    options = parser.parse_args()
    with linked_hosts() as (client, server), tempfile.TemporaryDirectory() as scratch:
        client.run(f"ip link set {INTERFACE} address {_CLIENT_MAC}")
        sender, rate, arguments = (
            Flooder(client),
            options.held,
            (server, Path(scratch), "--interface", INTERFACE),
        )
        if not rate:
            with Daemon(*arguments) as daemon, slowed(daemon, options.share):
                rate = capacity(daemon, sender)
            print(f"held: {rate:,.0f} packets/s in {options.share:.0%} of the time", flush=True)
        with Daemon(*arguments) as daemon, slowed(daemon, options.share):
            passed = overload(daemon, sender, (client, server), 2 * rate, options.seconds)
    sys.exit(0 if passed else "Failed.")


if __name__ == "__main__":
    main()
