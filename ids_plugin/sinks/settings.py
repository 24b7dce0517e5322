"""What a user can say about each sink."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Header = Literal["rfc5424", "rfc3164"]
Framing = Literal["octet-counting", "line-feed"]
Facility = Literal[
    "user", "daemon", "auth", "authpriv",
    "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
]  # fmt: skip

DEFAULT_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
TLS_KEYS = ("ca", "certificate", "key", "server_name", "verify")


class Endpoint(NamedTuple):
    """A syslog address, taken apart."""

    transport: str
    host: str
    """The socket's path, when the transport is unix."""
    port: int

    @classmethod
    def parse(cls, address: str) -> Self:
        if address.startswith("unix:///") and address.isprintable():
            return cls("unix", address.removeprefix("unix://"), 0)
        wrong = ValueError(
            f"{address!r} is not a syslog address; write udp://HOST[:PORT], tcp://HOST[:PORT], "
            "tls://HOST[:PORT] or unix:///PATH, with an IPv6 address in brackets"
        )
        try:
            url = urlsplit(address)
            host, port = url.hostname or "", url.port
            host.encode("idna")
        except ValueError:
            raise wrong from None
        extras = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
        if url.scheme not in DEFAULT_PORTS or not host or " " in host or port == 0 or extras:
            raise wrong
        return cls(url.scheme, host, port or DEFAULT_PORTS[url.scheme])

    def __str__(self) -> str:
        host = f"[{self.host}]" if self.port and ":" in self.host else self.host
        return f"{self.transport}://{host}" + (f":{self.port}" if self.port else "")


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class SpooledSettings(_Settings):
    """A sink whose messages wait on disk."""

    spool_mb: int = Field(
        default=64, ge=1, description="MiB of messages that may wait on disk while the receiver is away."
    )


class StdoutSettings(_Settings):
    """One event a line on standard output."""

    type: Literal["stdout"] = Field(default="stdout", description="Write to standard output.")

    @property
    def name(self) -> str:
        return "stdout"


class FileSettings(SpooledSettings):
    """One event a line, appended to a file that logrotate may rotate."""

    type: Literal["file"] = Field(default="file", description="Append to a file.")
    path: Path = Field(description="The file. It is created with mode 0640.")

    @property
    def name(self) -> str:
        return f"file://{self.path.absolute()}"


class SyslogSettings(SpooledSettings):
    """A syslog receiver, on this machine or another."""

    type: Literal["syslog"] = Field(default="syslog", description="Send to a syslog receiver.")
    address: str = Field(
        default="unix:///dev/log",
        description="udp://HOST[:514], tcp://HOST[:514], tls://HOST[:6514] or unix:///PATH.",
    )
    header: Header | None = Field(
        default=None, description="Unless set, rfc3164 on a local socket and rfc5424 elsewhere."
    )
    framing: Framing | None = Field(
        default=None,
        description="TCP and TLS only. Unless set, line-feed for rfc3164 over TCP, otherwise octet-counting.",
    )
    facility: Facility = Field(default="local0", description="The syslog facility.")
    ca: Path | None = Field(
        default=None, description="TLS: PEM file of the authorities to trust, instead of the system's."
    )
    certificate: Path | None = Field(default=None, description="TLS: PEM file of our client certificate.")
    key: Path | None = Field(
        default=None, description="TLS: PEM file of its unencrypted key, unless the certificate file has it."
    )
    server_name: str | None = Field(
        default=None,
        min_length=1,
        description="TLS: the name in the receiver's certificate, if it is not the host in the address.",
    )
    verify: bool = Field(
        default=True, description="TLS: false accepts any certificate, so anyone on the path can read alerts."
    )

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse(self.address)

    @property
    def name(self) -> str:
        return str(self.endpoint)

    @field_validator("address")
    @classmethod
    def _address_parses(cls, address: str) -> str:
        Endpoint.parse(address)
        return address

    @model_validator(mode="after")
    def _keys_suit_the_transport(self) -> Self:
        transport = self.endpoint.transport
        if self.framing and transport not in ("tcp", "tls"):
            raise ValueError("framing applies only to a tcp:// or tls:// address; remove it")
        for key in TLS_KEYS:
            if transport != "tls" and getattr(self, key) != SyslogSettings.model_fields[key].default:
                raise ValueError(f"{key} applies only to a tls:// address; change the address or remove it")
        if self.key and not self.certificate:
            raise ValueError("key needs a certificate; add one")
        if self.ca and not self.verify:
            raise ValueError("ca has no effect with verify: false; remove one of them")
        return self


SinkSettings = Annotated[StdoutSettings | FileSettings | SyslogSettings, Field(discriminator="type")]
