"""A rehearsal on a throwaway pipeline, so that no packet ever waits for the compiler."""

import struct
import tempfile
from pathlib import Path
from typing import Any, cast

import numpy as np

from ids_plugin.capture import ring
from ids_plugin.capture.frames import FRAME, RAW, Frames
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.flow.record import FLOW, SECOND, UDP, UPLINK
from ids_plugin.formats.messages import to_messages
from ids_plugin.incidents.policy import Policy
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import Limits, Settings
from ids_plugin.subscribers.networks import PFCP_PORT
from ids_plugin.subscribers.settings import SubscriberSettings

_PACKETS = 16
_PEERS = bytes([192, 0, 2, 1, 192, 0, 2, 2])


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
            "limits": Limits(flows=1 << 10, windows=1 << 16),
            "subscribers": SubscriberSettings(n4_peers=peers, max_sessions=16),
        }
        with Pipeline(
            cast(Detector, _Alarmist(detector)), settings.model_copy(update=small), live=True
        ) as trial:
            alerts = trial.add(_frames()) + trial.advance(2 * SECOND) + trial.finish()
            to_messages(alerts, settings.format, settings.host)
            flow = np.zeros(1, FLOW)
            flow["session"], flow["marks"] = 1, UPLINK
            trial.source.subscribers.describe(flow[0])


def _frames() -> Frames:
    """Empty datagrams to the PFCP port, each a flow of its own."""
    packets = [
        struct.pack(">BxH4xBB2x8sHHH2x", 0x45, 28, 64, UDP, _PEERS, 1024 + number, PFCP_PORT, 8)
        for number in range(_PACKETS)
    ]
    index = np.array([(SECOND, 28 * number, 28, 28, RAW) for number in range(_PACKETS)], FRAME)
    return Frames(np.frombuffer(bytearray().join(packets), np.uint8), index)
