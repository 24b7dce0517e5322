"""A rehearsal on a throwaway pipeline, so that no packet ever waits for the compiler."""

import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from ids_plugin.capture import ring
from ids_plugin.capture.frames import FRAME, RAW, Frames
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.exports.logs.reader import LogReader
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.flow.record import FLOW, SECOND, UDP, UPLINK, as_flow
from ids_plugin.formats.messages import to_messages
from ids_plugin.incidents.policy import Policy
from ids_plugin.parallel.shedding import fair_sample
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from ids_plugin.subscribers.networks import PFCP_PORT
from ids_plugin.subscribers.settings import SubscriberSettings

_PACKETS = 16
_PEERS = bytes([192, 0, 2, 1, 192, 0, 2, 2])
_IPFIX = struct.pack(
    ">HH12x10HHH8s6p", 10, 54, 2, 20, 256, 3, 8, 4, 12, 4, 455, 65535, 256, 18, _PEERS, b"00101"
)
_SFLOW = struct.pack(">II12x3I32x6I16x", 5, 0, 1, 1, 72, 1, 32, 1, 16, 0, 16)
_LOGS = (
    b"ts,id.orig_h,id.resp_h,proto,conn_state\n1,::1,::2,udp,S0\n",
    b'{"timestamp":1,"event_type":"flow"}\n',
)


class _Alarmist:
    """A detector that does its usual work, and then calls every row an attack."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.settings = {**detector.settings, "min_slices": 1}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._detector, name)

    def judge(self, rows: Array) -> Verdicts:
        return self._detector.judge(rows)._replace(attack=np.ones(len(rows), bool))


def warm_up(detector: Detector, settings: Settings) -> None:
    ring.load_code()
    peers = ("192.0.2.0/24",) if settings.subscribers.n4_peers else ()
    with tempfile.TemporaryDirectory() as folder:
        small = {
            "state_dir": Path(folder),
            "alerts": Policy(),
            "limits": SMALLEST_LIMITS,
            "subscribers": SubscriberSettings(n4_peers=peers, max_sessions=16),
        }
        alarmist, exports = cast(Detector, _Alarmist(detector)), settings.exports.live
        trying = settings.model_copy(update=small)
        with Pipeline(alarmist, trying, live=True, exports=exports, workers=settings.workers) as trial:
            alerts = trial.add(_frames())
            for records in _records(settings) if exports else ():
                alerts += trial.add_records(records, SECOND)
            alerts += trial.advance(2 * SECOND) + trial.finish()
            to_messages(alerts, settings.format, settings.host)
            flow = np.zeros(1, FLOW)
            flow["session"], flow["marks"] = 1, UPLINK
            trial.source.subscribers.describe(as_flow(flow[0]))
            fair_sample(flow, 1)


def _records(settings: Settings) -> Iterator[Array]:
    """One of each thing that compiled code reads, with a sampled header and an IMSI among them."""
    if settings.exports.listen:
        collector = Collector(settings, Counter(), live=True)
        for message in (_IPFIX, _SFLOW):
            collector.add(message, Origin(""), SECOND)
        records = collector.take()
        records["src_packets"], records["lacks"] = 1, 0
        yield records
    for text in _LOGS if settings.exports.follow else ():
        yield from LogReader(Counter()).add(text)


def _frames() -> Frames:
    """Empty datagrams to the PFCP port, each a flow of its own."""
    packets = [
        struct.pack(">BxH4xBB2x8sHHH2x", 0x45, 28, 64, UDP, _PEERS, 1024 + number, PFCP_PORT, 8)
        for number in range(_PACKETS)
    ]
    index = np.array([(SECOND, 28 * number, 28, 28, RAW) for number in range(_PACKETS)], FRAME)
    return Frames(np.frombuffer(bytearray().join(packets), np.uint8), index)
