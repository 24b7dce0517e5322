"""The probe's own syslog, which a mirror port may bring back. An alert on it would feed itself."""

import contextlib
import socket
from collections.abc import Iterable

from ids_plugin.incidents.policy import AllowRule, Policy
from ids_plugin.sinks.settings import SinkSettings, SyslogSettings


def allowing_own_traffic(policy: Policy, sinks: Iterable[SinkSettings]) -> Policy:
    """Only what this machine sends to a receiver's port: an attack on the receiver is still reported."""
    rules = []
    for sink in sinks:
        if isinstance(sink, SyslogSettings) and sink.endpoint.port:
            port = sink.endpoint.port
            rules += [
                AllowRule(sources=(ours,), targets=(theirs,), ports=(port,))
                for ours, theirs in _routes(sink.endpoint.host, port)
            ]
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
