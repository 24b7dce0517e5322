"""What a user can say about each sink."""

import re
from abc import abstractmethod
from ipaddress import ip_address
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
HTTP_PORTS = {"http": 80, "https": 443}
TLS_KEYS = ("ca", "certificate", "key", "server_name", "verify")
SECRET_KEYS = ("password_file", "password_env", "api_key_file", "api_key_env")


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


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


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


class NetworkSettings(SpooledSettings):
    """A sink that is reached through a socket, with or without TLS."""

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
    @abstractmethod
    def endpoint(self) -> Endpoint: ...

    @model_validator(mode="after")
    def _tls_keys_agree(self) -> Self:
        secure = "https" if self.endpoint.transport in HTTP_PORTS else "tls"
        for key in TLS_KEYS:
            given = getattr(self, key) != NetworkSettings.model_fields[key].default
            if given and self.endpoint.transport != secure:
                raise ValueError(
                    f"{key} applies only to a {secure}:// address; change the address or remove it"
                )
        if self.key and not self.certificate:
            raise ValueError("key needs a certificate; add one")
        if self.ca and not self.verify:
            raise ValueError("ca has no effect with verify: false; remove one of them")
        return self


class SyslogSettings(NetworkSettings):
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
        return self


class BulkSettings(NetworkSettings):
    """OpenSearch or Elasticsearch, through the bulk API."""

    type: Literal["bulk"] = Field(default="bulk", description="Send to OpenSearch or Elasticsearch.")
    url: str = Field(description="Such as https://search.example.net:9200. A proxy's path may follow.")
    index: str = Field(
        default="ids-plugin",
        description="Events go to INDEX-YYYY.MM.DD, by their own date. Nothing else should be named INDEX-*.",
    )
    template: bool = Field(
        default=True, description="Whether to install our index template, if there is none named INDEX."
    )
    username: str | None = Field(
        default=None, min_length=1, description="The account. It needs password_file or password_env."
    )
    password_file: Path | None = Field(default=None, description="A file that holds the password.")
    password_env: str | None = Field(
        default=None, min_length=1, description="The name of an environment variable that holds it."
    )
    api_key_file: Path | None = Field(
        default=None, description="A file that holds an Elasticsearch API key, in its encoded form."
    )
    api_key_env: str | None = Field(
        default=None, min_length=1, description="The name of an environment variable that holds one."
    )

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse_http(self.url)

    @property
    def name(self) -> str:
        return f"{self.endpoint}/{self.index}"

    @field_validator("url")
    @classmethod
    def _url_parses(cls, url: str) -> str:
        Endpoint.parse_http(url)
        return url

    @field_validator("index")
    @classmethod
    def _index_is_plain(cls, index: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", index):
            raise ValueError(
                f"{index!r:.80} cannot begin an index name; use up to 200 of a-z, 0-9, dot, hyphen and "
                "underscore, starting with a letter or digit"
            )
        return index

    @model_validator(mode="after")
    def _has_one_safe_login(self) -> Self:
        secrets = [key for key in SECRET_KEYS if getattr(self, key)]
        if len(secrets) > 1:
            raise ValueError(f"{secrets[0]} and {secrets[1]} are both given; keep one")
        if bool(self.username) != bool(self.password_file or self.password_env):
            raise ValueError("username goes with password_file or password_env; give both or neither")
        if secrets and self.endpoint.transport == "http" and not self.endpoint.is_loopback:
            raise ValueError("http:// would show the login to anyone on the path; use https://")
        return self


SinkSettings = Annotated[
    StdoutSettings | FileSettings | SyslogSettings | BulkSettings, Field(discriminator="type")
]
