"""The columns that come from windows. Each is one measure of a window divided by another."""

from ids_plugin.features.probe import windows as w
from ids_plugin.features.probe.flow import FLOW_COLUMNS

SOURCE, TARGET, REACH, PAIR, SERVICE = range(5)
SCOPES = 5

# name: numerator, denominator, phrase
_RATIOS = {
    "flows": (w.FLOWS, w.ONE, "{} new flows"),
    "seconds": (w.SECONDS, w.ONE, "activity for {} s"),
    "flow_rate": (w.FLOWS, w.SECONDS, "{} new flows a second"),
    "packet_rate": (w.PACKETS, w.SECONDS, "{} packets a second"),
    "unanswered": (w.UNANSWERED, w.FLOWS, "{:.0%} of flows unanswered"),
    "refused": (w.REFUSED, w.FLOWS, "{:.0%} of flows refused"),
    "empty": (w.EMPTY, w.FLOWS, "{:.0%} of flows without payload"),
    "half_open": (w.HALF_OPEN, w.FLOWS, "{:.0%} of handshakes not completed"),
    "closed": (w.CLOSED, w.FLOWS, "{} closings a flow"),
    "trickling": (w.TRICKLES, w.SLICES, "{:.0%} of activity a trickle that gets no reply"),
    "replies": (w.REPLY_PACKETS, w.PACKETS, "{} replies a packet"),
    "packets_per_slice": (w.PACKETS, w.SLICES, "{} packets in a flow's second"),
    "payload_per_packet": (w.PAYLOAD, w.PACKETS, "{} bytes of payload a packet"),
    "reply_size": (w.REPLY_PAYLOAD, w.REPLY_PACKETS, "{} bytes of payload a reply"),
    "peers": (w.DISTINCT, w.ONE, "{} hosts contacted"),
    "peers_per_network": (w.DISTINCT, w.ALSO_DISTINCT, "{} neighbouring hosts contacted in each network"),
    "flows_per_peer": (w.FLOWS, w.DISTINCT, "{} flows to each host"),
    "sources": (w.DISTINCT, w.ONE, "{} sources"),
    "flows_per_source": (w.FLOWS, w.DISTINCT, "{} flows from each source"),
    "target_ports": (w.ALSO_DISTINCT, w.ONE, "{} ports"),
    "ports": (w.DISTINCT, w.ONE, "{} ports"),
    "flows_per_port": (w.FLOWS, w.DISTINCT, "{} flows to each port"),
    "connections": (w.ALSO_DISTINCT, w.ONE, "{} connections in use"),
    "slices_per_connection": (w.SLICES, w.ALSO_DISTINCT, "{} active seconds a connection"),
    "packets_per_connection": (w.PACKETS, w.ALSO_DISTINCT, "{} packets a connection"),
    "payload_per_connection": (w.PAYLOAD, w.ALSO_DISTINCT, "{} bytes sent a connection"),
    "reply_per_connection": (w.REPLY_PAYLOAD, w.ALSO_DISTINCT, "{} bytes of reply a connection"),
}

# scope: name, where, short-horizon ratios, long-horizon ratios
_SCOPES = {
    SOURCE: (
        "source",
        "from the source",
        "flow_rate peers unanswered empty",
        "peers peers_per_network unanswered empty half_open packets_per_slice",
    ),
    TARGET: (
        "target",
        "at the target",
        "flow_rate packet_rate sources target_ports unanswered empty half_open packets_per_slice replies",
        "sources flows unanswered packets_per_slice payload_per_packet",
    ),
    REACH: (
        "reach",
        "from the source to this port",
        "peers empty",
        "peers peers_per_network flows_per_peer unanswered empty packets_per_slice seconds",
    ),
    PAIR: (
        "pair",
        "between the two hosts",
        "flow_rate packet_rate ports flows_per_port unanswered empty replies payload_per_packet connections",
        "flows flow_rate seconds ports flows_per_port unanswered refused empty half_open closed trickling "
        "payload_per_packet reply_size connections slices_per_connection packets_per_connection "
        "payload_per_connection reply_per_connection",
    ),
    SERVICE: (
        "service",
        "at this port of the target",
        "flow_rate sources flows_per_source unanswered empty half_open",
        "flows sources half_open closed trickling",
    ),
}

TARGET_RATE = "target_short_packet_rate"
REVERSE_COLUMN = len(FLOW_COLUMNS)
COLUMNS = FLOW_COLUMNS | {"reverse_packets": "{} packets the other way that ICMP errors may belong to"}

_terms = [(0, 0)] * len(COLUMNS)
_starts = []
for _scope, _where, *_horizons in _SCOPES.values():
    _starts.append(len(COLUMNS))
    for _horizon, _ratios in enumerate(_horizons):
        for _ratio in _ratios.split():
            _numerator, _denominator, _phrase = _RATIOS[_ratio]
            _terms.append((_horizon * w.MEASURES + _numerator, _horizon * w.MEASURES + _denominator))
            COLUMNS[f"{_scope}_{('short', 'long')[_horizon]}_{_ratio}"] = f"{_phrase} {_where}"

TERMS = tuple(_terms)
"""For each window column, where its numerator and denominator are among a window's measures."""
SCOPE_STARTS = (*_starts, len(COLUMNS))
"""A scope's columns lie side by side, from its start to the next scope's."""
