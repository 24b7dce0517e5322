"""Archives made of one capture, and what a replay makes of them."""

import json
import struct

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import SECOND
from ids_plugin.formats.messages import to_messages
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic import demo
from tests.exports.build import scan
from tests.exports.samples import ZEEK_HEADER, zeek_line

START = demo.START // SECOND
SMALL = {"flows": 1 << 17, "windows": 1 << 16, "records": 1 << 14}


def replayed(paths, model="probe", **settings):
    """The events, and the summary without its duration."""
    alerts, settings = [], Settings(**{"limits": SMALL, "host": "test"} | settings)
    summary = replay(paths, load_detector(model), settings, alerts.extend, Reading())
    events = [json.loads(message.text) for message in to_messages(alerts, "eve", settings.host)]
    return events, json.loads(json.dumps(summary | {"seconds": 0}))


def rotated(capture, folder, seconds):
    """As two probes would write it that each see every other packet, with a new file every so often."""
    data, files, at, number = capture.read_bytes(), {}, 24, 0
    while at < len(data):
        second, _, size = struct.unpack_from("<III", data, at)
        name = f"probe{number % 2}-{(second - START) // seconds}.pcap"
        files.setdefault(folder / name, [data[:24]]).append(data[at : at + 16 + size])
        at, number = at + 16 + size, number + 1
    for path, records in files.items():
        path.write_bytes(b"".join(records))
    return list(files)


def exported(folder):
    """One scan in two IPFIX files, and a later one in three logs, one of them with a bad line."""
    messages, paths = (
        scan(time=START),
        [folder / name for name in ("a.ipfix", "b.ipfix", "x.log", "y.log", "z.log")],
    )
    paths[0].write_bytes(b"".join(messages[: len(messages) // 2]))
    paths[1].write_bytes(b"".join(messages[len(messages) // 2 :]))
    for number, path in enumerate(paths[2:]):
        probe = {
            "history": "S",
            "orig_pkts": 1,
            "orig_ip_bytes": 44,
            "resp_pkts": 0,
            "resp_ip_bytes": 0,
            "duration": 0,
        }
        lines = [
            zeek_line(ts=START + 900 + port / 1000, id_resp_p=port, **probe)
            for port in range(1 + number, 901, 3)
        ]
        path.write_text(ZEEK_HEADER + "".join(lines) + "nonsense\n" * (number == 1))
    return paths
