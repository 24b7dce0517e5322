"""Feed mutated messages and logs to the compiled code.

NUMBA_BOUNDSCHECK=1 python -m tests.exports.fuzz [ROUNDS [SEED]]
"""

import struct
import sys
from collections import Counter

import numpy as np
import pytest

from ids_plugin.exports import record as limits
from ids_plugin.exports.logs import values
from ids_plugin.exports.logs.reader import LogReader
from ids_plugin.exports.protocols import messages
from ids_plugin.exports.timeline import Timeline
from ids_plugin.flow.record import FOREVER
from tests.decode.fuzz import RANDOM, mutate
from tests.exports import build as b
from tests.exports.samples import LOGS, ZEEK_HEADER, zeek_line
from tests.packets import PROBE_CUTS, START, frame_bytes, gtpu, tcp

FRAME = frame_bytes(gtpu(tcp()))
ELEMENTS = [
    1,
    2,
    4,
    6,
    7,
    11,
    21,
    22,
    32,
    34,
    48,
    50,
    139,
    *range(150, 163),
    239,
    298,
    299,
    *range(302, 326),
    455,
    507,
]
TELLING_TEXT = [
    *(bytes([each]) for each in b'\n\t\r",:;.-+\\{}[]# e0x9'),
    b"::",
    b"9" * 20,
    b"\xff",
    b"\0",
    b"",
]
SUMMARY = struct.pack(">II8x5I8xI16x3I52x", 5, 1, 0, 0, 1, 1, 92, 9, 1, 4, 52)
TEXTS = [text.encode() for text in (*LOGS.values(), ZEEK_HEADER + zeek_line(id_orig_h="1::2:3.4.5.6"))]


def drawn_message():
    """Sound in form, with any lengths and values."""
    fields = RANDOM.choice([[(8, 4), (12, 4)], [(27, 16), (28, 16)], []]) + [
        (RANDOM.choice(ELEMENTS), RANDOM.choice([0, 1, 2, 4, 4, 8, 8, 9, b.VARIABLE])) for _ in range(9)
    ]
    message, version = RANDOM.choice([(b.v9, 9), (b.ipfix, 10)])
    defined = RANDOM.choice([b.template, b.template, b.options])(fields, 256, version)
    body = bytes(RANDOM.choices([0, 0, 1, 6, 17, 48, 127, 128, 255], k=RANDOM.randrange(200)))
    return message(defined, b.a_set(256, body), time=RANDOM.getrandbits(32))


def mutated_message():
    section = [(312, 2), (315, b.VARIABLE)]
    seed = RANDOM.choice(
        [
            lambda: b.v5((1, 2), (3, 4)),
            lambda: b.sflow(FRAME, FRAME),
            lambda: SUMMARY,
            lambda: b.ipfix(b.template(section), b.data(section, [99, FRAME])),
            *[drawn_message] * 4,
        ]
    )()
    return RANDOM.choice([mutate, mutate, bytes])(seed)


def mutated_text():
    text = bytearray(RANDOM.choice(TEXTS))
    for _ in range(RANDOM.randint(1, 4)):
        at = RANDOM.randrange(len(text) // 3, len(text))
        text[at : at + RANDOM.randrange(3)] = RANDOM.choice(TELLING_TEXT)
    return bytes(text[: RANDOM.choice([None, None, RANDOM.randrange(len(text))])])


def check(records, timeline):
    assert ((records["first"] >= 0) & (records["first"] <= records["last"])).all()
    assert (records["last"] <= limits.LAST_DATE).all()
    for side in ("src", "dst"):
        assert ((records[f"{side}_packets"] >= 0) & (records[f"{side}_packets"] <= limits.MAX_COUNT)).all()
        assert ((records[f"{side}_bytes"] >= 0) & (records[f"{side}_bytes"] <= limits.MAX_SIZE)).all()
    timeline.hold(records[:2])
    for runs in timeline.release(0, room=2):
        assert (runs["bytes"] >= 0).all() and (runs["time"] >= 0).all()


def run(rounds):
    """Each message is decoded alone, so that its buffer ends where it does."""
    with pytest.raises(IndexError):
        values.read_column(
            np.frombuffer(b"1", np.uint8), np.int32([[0, 2]]), values.INTEGER, np.zeros(1, int)
        )
    collect, lines, timeline = b.Harness(live=True), Counter(), Timeline(PROBE_CUTS, 9)
    for number in range(rounds):
        messages.is_export(message := mutated_message())
        check(collect(message, arrived=START + number), timeline)
        if number % 4 == 0:
            reader = LogReader(lines)
            for records in [*reader.add(mutated_text()), *reader.finish()]:
                check(records, timeline)
        if number % 1000 == 0:
            collect.streams.expire((START + number) * 10**6, 10**9)
    for _ in timeline.release(FOREVER):
        pass
    return +collect.counts + lines


if __name__ == "__main__":
    RANDOM.seed(int(sys.argv[2]) if sys.argv[2:] else 2055)
    print(*(f"{name} {count}" for name, count in run(int(sys.argv[1]) if sys.argv[1:] else 4000).items()))
