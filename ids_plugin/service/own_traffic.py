"""The probe's own events and the exports sent to it, which a mirror port or an exporter may show it."""

import contextlib
import socket
from collections.abc import Iterable
from ipaddress import ip_address, ip_network

from ids_plugin.exports.settings import ExportSettings, endpoint
from ids_plugin.incidents.policy import AllowRule, Policy
from ids_plugin.sinks.settings import NetworkSettings, SinkSettings


def allowing_own_traffic(policy: Policy, sinks: Iterable[SinkSettings]) -> Policy:
    """Only what this machine sends to a receiver's port: an attack on the receiver is still reported."""
    rules = []
    for sink in sinks:
        if isinstance(sink, NetworkSettings) and sink.endpoint.port:
            port = sink.endpoint.port
            rules += [
                AllowRule(sources=(ours,), targets=(theirs,), ports=(port,))
                for ours, theirs in _routes(sink.endpoint.host, port)
            ]
    return policy.model_copy(update={"allow": (*policy.allow, *rules)})


def allowing_exports(policy: Policy, exports: ExportSettings) -> Policy:
    """Only what the exporters send to our own ports: anyone else's flood of them is still reported."""
    rules = []
    for _, host, port in map(endpoint, exports.listen):
        for exporters in exports.exporters or ("127.0.0.0/8", "::1"):
            towards = _routes(str(ip_network(exporters)[0]), port) if ip_address(host).is_unspecified else []
            ours = tuple(address for address, _ in towards) or (host,)
            rules.append(AllowRule(sources=(exporters,), targets=ours, ports=(port,)))
    return policy.model_copy(update={"allow": (*policy.allow, *rules)})


def _routes(host: str, port: int) -> list[tuple[str, str]]:
    """Our address towards each of the host's. Connecting a datagram socket sends nothing."""
    found = []
    with contextlib.suppress(OSError):  # A receiver that cannot be found is the sink's to report.
        for family, kind, _, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM):
            with contextlib.suppress(OSError), socket.socket(family, kind) as route:
                route.connect(address)
                found.append((route.getsockname()[0], route.getpeername()[0]))
    return found
