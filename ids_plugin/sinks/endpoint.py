"""The address of a sink's receiver."""

import re
from ipaddress import ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

DEFAULT_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
HTTP_PORTS = {"http": 80, "https": 443}


class Endpoint(NamedTuple):
    """A receiver's address, taken apart."""

    transport: str
    host: str
    """The socket's path, when the transport is unix."""
    port: int
    path: str = ""

    @classmethod
    def parse(cls, address: str) -> Self:
        if address.startswith("unix:///") and address.isprintable():
            return cls("unix", address.removeprefix("unix://"), 0)
        wrong = ValueError(
            f"{address!r} is not a syslog address; write udp://HOST[:PORT], tcp://HOST[:PORT], "
            "tls://HOST[:PORT] or unix:///PATH, with an IPv6 address in brackets"
        )
        endpoint = cls._from_url(address, DEFAULT_PORTS)
        if not endpoint or endpoint.path:
            raise wrong
        return endpoint

    @classmethod
    def parse_http(cls, url: str) -> Self:
        """The complaint never quotes the URL, which may hold a password."""
        endpoint = cls._from_url(url, HTTP_PORTS)
        if not endpoint or not re.fullmatch(r"[\w/.~%-]*", endpoint.path, re.ASCII):
            raise ValueError(
                "write https://HOST:PORT, with an IPv6 address in brackets; "
                "a login belongs in username and password_file"
            )
        return endpoint

    @classmethod
    def _from_url(cls, text: str, default_ports: dict[str, int]) -> Self | None:
        try:
            url = urlsplit(text)
            host, port = url.hostname or "", url.port
            host.encode("idna")
        except ValueError:
            return None
        extras = url.query or url.fragment or "@" in url.netloc
        if url.scheme not in default_ports or not host or " " in host or port == 0 or extras:
            return None
        return cls(url.scheme, host, port or default_ports[url.scheme], url.path.rstrip("/"))

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        host = f"[{self.host}]" if self.port and ":" in self.host else self.host
        return f"{self.transport}://{host}" + (f":{self.port}" if self.port else "") + self.path
