"""The one object that the pipeline talks to."""

from collections import Counter
from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array, Record
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import DOWNLINK, DST_TUNNEL, HAS_QFI, SRC_TUNNEL, UPLINK
from ids_plugin.flow.tunnel import uplink_teid
from ids_plugin.subscribers.networks import address_plan, orient
from ids_plugin.subscribers.settings import SubscriberSettings
from ids_plugin.subscribers.subscriber import Subscriber


class Subscribers:
    """Gives packets their direction, and flows their subscriber. Use it from one thread."""

    def __init__(self, settings: SubscriberSettings, *, live: bool, state_dir: Path) -> None:
        self._plan = address_plan(settings, live)
        self._counts: Counter[str] = Counter()

    def follow(self, data: Array, packets: Array) -> None:
        """Fill in each packet's direction and shared marks."""
        orient(self._plan, packets)
        self._counts["packets"] += len(packets)

    def describe(self, flow: Record) -> Subscriber | None:
        """The subscriber on one side of a FLOW record, or None if the flow has nothing to do with one."""
        marks = int(flow["marks"])
        teid = int(uplink_teid(np.array([flow]))[0]) if marks & (SRC_TUNNEL | DST_TUNNEL) else None
        qfi = int(flow["qfi"]) if marks & HAS_QFI else None
        if not marks & (UPLINK | DOWNLINK):
            return None if teid is None else Subscriber(teid=teid, qfi=qfi)
        side = "src" if marks & UPLINK else "dst"
        address = to_address(flow[f"{side}_hi"], flow[f"{side}_lo"])
        return Subscriber("source" if marks & UPLINK else "target", str(address), teid, qfi)

    def counters(self) -> dict[str, int]:
        return dict(self._counts)
