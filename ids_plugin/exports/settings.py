"""Where flow exports come from."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ids_plugin.subscribers.settings import Networks


class Endpoint(NamedTuple):
    scheme: str
    host: str
    port: int


def endpoint(text: str) -> Endpoint:
    try:
        url = urlsplit(text.strip())
        host = "127.0.0.1" if url.hostname in (None, "localhost") else str(ip_address(url.hostname or ""))
        if url.scheme in ("udp", "tcp") and url.port is not None and url.path in ("", "/"):
            return Endpoint(url.scheme, host, url.port)
    except ValueError:
        pass
    raise ValueError(
        f"cannot listen on {text!r}; give an address and a port, like udp://127.0.0.1:2055 or tcp://[::1]:4739"
    )


class ExportSettings(BaseModel):
    """Flows that other devices have metered."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    listen: tuple[Annotated[str, AfterValidator(lambda text: endpoint(text) and text)], ...] = Field(
        default=(),
        description="Where `run` collects: `udp://HOST:PORT` for NetFlow, IPFIX and sFlow, and "
        "`tcp://HOST:PORT` for IPFIX. Without a host, loopback.",
    )
    exporters: Networks = Field(
        default=(),
        description="The addresses or networks that may send exports. Needed to listen beyond loopback.",
    )
    follow: tuple[Path, ...] = Field(
        default=(), description="Flow logs that `run` reads as they grow, across rotation."
    )
    in_captures: bool = Field(
        default=False,
        description="Whether `replay` and `flows` read the exports inside a capture, instead of metering it.",
    )
    sampling: int = Field(
        default=1,
        ge=1,
        le=1 << 24,
        description="One packet in how many is counted, where a source does not say.",
    )
    wait_seconds: int = Field(
        default=120,
        ge=0,
        le=3600,
        description="The longest that `run` waits for the records of a moment before judging it. "
        "Allow the exporters' active and inactive timeouts together. Later records are judged apart.",
    )
    template_seconds: int = Field(
        default=7200, ge=1, description="How long a template lasts over UDP without being sent again."
    )

    @model_validator(mode="after")
    def _knows_its_exporters(self) -> Self:
        for address in self.listen:
            if not self.exporters and not ip_address(endpoint(address).host).is_loopback:
                raise ValueError(
                    f"anyone could send false flows to {address}; list who may, "
                    "with --exporter or exports.exporters"
                )
        return self

    @property
    def live(self) -> bool:
        return bool(self.listen or self.follow)
