"""Made-up traffic through the real pipeline, for tests that look at alerts."""

import json
import subprocess
import sys

import numpy as np

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import ACK, RST, SYN
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.demo import START
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, joined, scattered
from ids_plugin.synthetic.writer import write_pcap

SUBSCRIBERS = ipv4("10.45.0.1", np.arange(100))
SCANNER, SERVER, VICTIM = "10.45.0.7", "203.0.113.10", "203.0.113.80"


def scan(start=1, ports=300, rate=500, source=SCANNER):
    ends = Ends(ipv4(source), ipv4(SERVER), 40001, np.arange(ports) + 1)
    return Script(start + np.arange(ports) / rate, ends).send(flags=SYN).reply(flags=RST | ACK).packets()


def flood(start=1, count=5000, rate=2000, source=None):
    random = np.random.default_rng(count)
    sources = ipv4(source) if source else scattered(random, count)
    ends = Ends(sources, ipv4(VICTIM), client_ports(random, count), 80)
    return Script(start + np.arange(count) / rate, ends).send(flags=SYN).packets()


def crowd(seconds=60):
    return Crowd(np.random.default_rng(3), SUBSCRIBERS).traffic(seconds)


def write(path, *parts):
    """The parts are merged in time order."""
    return write_in_order(path, joined(parts))


def write_in_order(path, packets):
    packets = packets.copy()
    packets["time"] += START
    with path.open("wb") as file:
        write_pcap(file, [packets])
    return path


def alerts_of(*paths, detector=None, **settings):
    alerts, reading = [], Reading()
    replay(paths, detector or load_detector("probe"), Settings(**settings), alerts.extend, reading)
    assert not reading.errors
    return alerts


def closed(alerts):
    return [alert for alert in alerts if alert.state == "close"]


def kinds(alerts):
    return sorted(alert.kind.name for alert in closed(alerts))


def command(*arguments, stdin=None):
    done = subprocess.run(
        [sys.executable, "-m", "ids_plugin", *map(str, arguments)],
        input=stdin,
        capture_output=True,
        timeout=300,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    return done


def events(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
