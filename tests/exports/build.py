"""Export messages written from their specifications, and records read back as plain values."""

import struct
from collections import Counter
from ipaddress import ip_address

import numpy as np

from ids_plugin.capture.files import Reading
from ids_plugin.exports.files import read_records, sort_inputs
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.exports.record import NO_RECORDS, RECORD
from ids_plugin.flow.address import halves, to_address
from ids_plugin.flow.record import SECOND
from ids_plugin.settings import Settings
from tests.packets import SERVER, START, UE

ROUTER = Origin("192.0.2.9", 5000)
VARIABLE = 65535
PLAIN = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 4), (1, 4)]
TIMED = [*PLAIN, (152, 8), (153, 8)]


def plain(*more, src=UE, dst=SERVER, sport=40000, dport=80, protocol=6, flags=2, packets=1, size=44):
    return [src, dst, sport, dport, protocol, flags, packets, size, *more]


def a_set(number, body):
    return struct.pack(">HH", number, len(body) + 4) + body


def specifiers(fields):
    """Each is an element and a length, and perhaps an enterprise number."""
    return b"".join(
        struct.pack(">HHI", field[0] | 0x8000, *field[1:]) if field[2:] else struct.pack(">HH", *field)
        for field in fields
    )


def template(fields, number=256, version=10):
    return a_set(2 if version == 10 else 0, struct.pack(">HH", number, len(fields)) + specifiers(fields))


def options(fields, number=300, version=10):
    """The first field is the scope."""
    sizes = (len(fields), 1) if version == 10 else (4, 4 * len(fields) - 4)
    return a_set(3 if version == 10 else 1, struct.pack(">3H", number, *sizes) + specifiers(fields))


def data(fields, *rows, number=256, padding=0):
    body = b""
    for row in rows:
        for (_, length, *_), value in zip(fields, row, strict=True):
            if length == VARIABLE:
                body += bytes([len(value)]) if len(value) < 255 else struct.pack(">BH", 255, len(value))
            if isinstance(value, int):
                value = value.to_bytes(length)
            body += ip_address(value).packed if isinstance(value, str) else value
    return a_set(number, body + bytes(padding))


def ipfix(*sets, time=START, sequence=0, domain=1):
    body = b"".join(sets)
    return struct.pack(">HHIII", 10, len(body) + 16, time, sequence, domain) + body


def v9(*sets, time=START, uptime=1_000_000, sequence=0, domain=1):
    return struct.pack(">HHIIII", 9, len(sets), uptime, time, sequence, domain) + b"".join(sets)


def v5(*spans, time=START, uptime=1_000_000, sequence=0, sampling=0):
    """A record for each first and last uptime."""
    ends = ip_address(UE).packed + ip_address(SERVER).packed
    header = struct.pack(">HHII4xI2xH", 5, len(spans), uptime, time, sequence, sampling)
    return header + b"".join(
        struct.pack(">8s8x4IHHxBB9x", ends, 1, 44, *span, 40000, 80, 2, 6) for span in spans
    )


def sflow(*frames, rate=100, sequence=0):
    samples = b""
    for frame in frames:
        header = struct.pack(">4I", 1, len(frame) + 4, 4, len(frame[:128])) + frame[:128]
        header += bytes(-len(header) % 4)
        sample = struct.pack(">8xI16x3I", rate, 1, 1, len(header)) + header
        samples += struct.pack(">II", 1, len(sample)) + sample
    return struct.pack(">II8x3I", 5, 1, sequence, 1000, len(frames)) + samples


def scan(ports=300, time=START, fields=TIMED, more=()):
    """IPFIX of a SYN scan and its refusals, the answers first."""
    rows = []
    for port in range(1, ports + 1):
        times = [time * 1000 + port] * 2
        rows.append(plain(*times, *more, src=SERVER, dst=UE, sport=port, dport=40000, flags=20, size=40))
        rows.append(plain(*times, *more, dport=port))
    sets = [data(fields, *rows[at : at + 20]) for at in range(0, len(rows), 20)]
    return [ipfix(template(fields), each, time=time + 1, sequence=20 * at) for at, each in enumerate(sets)]


class Harness:
    def __init__(self, live=False, **exports):
        self.counts = Counter()
        self.collector = Collector(Settings(exports=exports), self.counts, live=live)
        self.streams = self.collector.streams

    def __call__(self, *messages, origin=ROUTER, arrived=START):
        for message in messages:
            self.collector.add(message, origin, arrived * SECOND)
        return self.collector.take()


def read(*paths, in_captures=True):
    settings, reading = Settings(exports={"in_captures": in_captures}), Reading()
    batches = read_records(sort_inputs(paths, settings, reading), settings, reading)
    return np.concatenate([NO_RECORDS, *batches], dtype=RECORD), reading


def address(record, side):
    return str(to_address(record[f"{side}_hi"], record[f"{side}_lo"]))


def record(first=0.0, last=None, src=UE, dst=SERVER, **fields):
    """Times are seconds after `START`."""
    made = np.zeros(1, RECORD)
    (made["src_hi"], made["src_lo"]), (made["dst_hi"], made["dst_lo"]) = halves(src), halves(dst)
    made["first"], made["last"] = (START * SECOND + round(at * SECOND) for at in (first, last or first))
    usual = {"src_port": 40000, "dst_port": 80, "protocol": 6, "src_packets": 1, "src_bytes": 44}
    for name, value in (usual | {"src_flags": 2, "sampling": 1} | fields).items():
        made[name] = value
    return made
