"""A decoder and a subscriber table, fed with scapy packets."""

import numpy as np

from ids_plugin.capture.frames import FRAME, RAW, Frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.record import FLOW, SECOND, as_flow
from ids_plugin.subscribers.settings import SubscriberSettings
from ids_plugin.subscribers.tracker import Subscribers


def frames_of(packets, start):
    contents = [bytes(packet) for packet in packets]
    index = np.zeros(len(contents), FRAME)
    index["captured"] = index["length"] = [len(content) for content in contents]
    index["at"] = np.cumsum(index["length"]) - index["length"]
    index["time"], index["link"] = start + np.arange(len(contents)), RAW
    return Frames(np.frombuffer(bytearray(b"".join(contents)), np.uint8), index)


def flow_of(packet):
    """The flow that holds this one packet."""
    flow = np.zeros(1, FLOW)[0]
    for name in set(FLOW.names) & set(packet.dtype.names):
        flow[name] = packet[name]
    flow["src_teid"] = packet["teid"]
    return as_flow(flow)


class Probe:
    def __init__(self, state_dir, live=False, **settings):
        settings = SubscriberSettings(**{"identity": "clear", **settings})
        self.subscribers = Subscribers(settings, live=live, state_dir=state_dir)
        self.decoder = Decoder()
        self.now = 1_700_000_000 * SECOND

    def see(self, *packets):
        frames = frames_of(packets, self.now)
        self.now += len(packets)
        decoded = self.decoder.decode(frames)
        self.subscribers.follow(frames.data, decoded)
        return decoded.copy()

    def sessions(self, *packets):
        return self.see(*packets)["session"].tolist()

    def describe(self, decoded):
        subscriber = self.subscribers.describe(flow_of(decoded))
        return subscriber and subscriber.as_dict()

    def who(self, packet):
        return self.describe(self.see(packet)[0])

    def imsi(self, packet):
        return (self.who(packet) or {}).get("supi", "").removeprefix("imsi-") or None

    def count(self, name):
        return self.subscribers.counters()[name]
