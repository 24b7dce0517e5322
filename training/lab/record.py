"""Plays one scenario between two fresh hosts and captures it."""

import re
import signal
import subprocess
from pathlib import Path
from threading import Event

from ids_plugin.errors import IdsError
from training.lab.clients import Repeat
from training.lab.hosts import INTERFACE, Host, linked_hosts
from training.lab.scenario import Scenario
from training.lab.servers import lab_module, prepare, serve
from training.lab.site import SCRATCH

SNAP_LENGTH = 128
MAX_PACKETS = 60_000
TIMED_OUT = 124  # the exit status of timeout(1)
# The kernel hands tcpdump its packets in blocks, and holds a partly filled one for up to a second.
FLUSH_SECONDS = 2.2


def record(scenario: Scenario, folder: Path, cancelled: Event) -> int:
    """Write the capture and return its packet count. A failed or cancelled scenario writes nothing."""
    with linked_hosts() as (client, server):
        for host in client, server:
            prepare(host)
            if scenario.mbit:
                host.run(
                    f"tc qdisc add dev {INTERFACE} root tbf rate {scenario.mbit}mbit burst 16k latency 50ms"
                )
        if scenario.server:
            serve(server, scenario.server)
        server.run(scenario.setup)

        capture = SCRATCH / "capture.pcap"
        options = f"-n -Z root -i {INTERFACE} -s {SNAP_LENGTH} -B 16384 -c {MAX_PACKETS}"
        tcpdump = client.start(f"exec tcpdump {options} -w {capture} ip", stderr=subprocess.PIPE)
        assert tcpdump.stderr
        if "listening on" not in (greeting := tcpdump.stderr.readline()):
            raise IdsError(greeting.strip())
        _play(scenario, client, cancelled)
        if cancelled.wait(FLUSH_SECONDS):
            raise IdsError("cancelled")
        tcpdump.send_signal(signal.SIGINT)
        packets = _packets_captured(tcpdump.communicate(timeout=60)[1])

        target = folder / scenario.file
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(client.path(capture).read_bytes())
        return packets


def _play(scenario: Scenario, client: Host, cancelled: Event) -> None:
    own_client = isinstance(scenario.client, Repeat)
    script = f"{lab_module('play')} {scenario.name}" if own_client else str(scenario.client)
    log = client.path(SCRATCH / "client.log")
    with log.open("w") as output:
        bounded = [
            "timeout",
            "--kill-after=5",
            str(scenario.seconds),
            "bash",
            "-ec",
            f"ulimit -n 4096; {script}",
        ]
        process = client.start(bounded, stdout=output, stderr=output)
    while process.poll() is None and not cancelled.wait(0.25):
        pass
    if process.returncode not in (None, 0, TIMED_OUT):
        last_words = " ".join(log.read_text(errors="replace").split())[-300:]
        raise IdsError(f"the client ended with status {process.returncode}: {last_words}")


def _packets_captured(statistics: str) -> int:
    counts = {what: int(count) for count, what in re.findall(r"(\d+) packets? (\w+)", statistics)}
    if not counts.get("captured") or counts.get("dropped"):
        raise IdsError(f"the capture is empty or has gaps: {' '.join(statistics.split())}")
    return counts["captured"]
