"""Numbered messages, and ways to see what became of them."""

import json
import subprocess
import sys
from pathlib import Path

from ids_plugin.sinks.message import Message
from tests.sinks.rsyslog import eventually

TIME = 1_772_600_767_000_089  # 2026-03-04T05:06:07.000089Z


def alert(number, size=200, severity=2, expendable=False):
    head = f'{{"n":{number},"pad":"'.encode()
    return Message(head + b"x" * (size - len(head) - 2) + b'"}', TIME, severity, expendable)


def alerts(start, stop, **how):
    return [alert(number, **how) for number in range(start, stop)]


def numbers(texts):
    return [json.loads(text)["n"] for text in texts]


def first_arrivals(receiver):
    return list(dict.fromkeys(numbers(record.text for record in receiver.records())))


def adds_up(counters):
    entered = counters.recovered + counters.accepted + counters.resent
    return entered == counters.sent + sum(counters.dropped.values()) + counters.depth


def only_counters(sinks):
    (counters,) = sinks.counters().values()
    assert adds_up(counters)
    return counters


def next_trouble(sinks, code):
    return eventually(lambda: [sentence for found, sentence in sinks.troubles() if found == code])[0]


def python(script, *arguments, prefix=(), **streams):
    """Starts a script that has the sinks' API and these helpers at hand."""
    imports = (
        "import sys\nfrom pathlib import Path\nfrom ids_plugin.sinks.fanout import Sinks\n"
        "from ids_plugin.sinks.lines import *\nfrom ids_plugin.sinks.syslog import SyslogSettings\n"
        "from ids_plugin.sinks.bulk import BulkSettings\nfrom tests.sinks.alerts import *\n"
    )
    command = [*prefix, sys.executable, "-c", imports + script, *arguments]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], **streams)
