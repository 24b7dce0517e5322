"""The NFStream plugin that the worker loads when a schema needs detail."""

from typing import Any

from nfstream import NFPlugin

from ids_plugin.meters.nfstream.ledger import CAPACITY
from ids_plugin.meters.nfstream.pieces import Pieces
from ids_plugin.meters.nfstream.worker import HEARTBEAT_VLAN


class DetailPlugin(NFPlugin):  # type: ignore[misc]
    """Leaves each flow's DETAIL record, as bytes, in `flow.udps.detail`."""

    def __init__(self) -> None:
        self._pieces = Pieces(CAPACITY)

    def on_init(self, packet: Any, flow: Any) -> None:
        if flow.vlan_id != HEARTBEAT_VLAN:
            flow.udps.slot = self._pieces.take(packet.ip_packet, first=True)

    def on_update(self, packet: Any, flow: Any) -> None:
        if flow.vlan_id != HEARTBEAT_VLAN:
            self._pieces.take(packet.ip_packet, first=False)

    def on_expire(self, flow: Any) -> None:
        if flow.vlan_id != HEARTBEAT_VLAN:
            flow.udps.detail = self._pieces.details[flow.udps.slot].tobytes()
