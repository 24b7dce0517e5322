"""Everything that the configuration file can say. docs/configuration.md is generated from these types."""

import socket
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ids_plugin.exports.settings import ExportSettings
from ids_plugin.formats.registry import FORMATS
from ids_plugin.incidents.policy import Policy
from ids_plugin.meters.registry import METERS
from ids_plugin.sinks.registry import AnySink
from ids_plugin.subscribers.settings import SubscriberSettings


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CaptureSettings(_Section):
    """Where `run` gets its packets."""

    interfaces: tuple[str, ...] = Field(
        default=(), description="Ethernet, loopback or TUN devices. Their packets are merged in time order."
    )
    filter: str = Field(
        default="", description="Only packets that match this, in tcpdump's language. It needs libpcap."
    )
    promiscuous: bool = Field(
        default=True, description="Whether to take frames meant for other machines, as a mirror port needs."
    )
    buffer_mb: int = Field(
        default=64,
        ge=1,
        le=2047,
        description="MiB of packets that may wait in the kernel, for each interface.",
    )


def host_and_port(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{address}")
        if url.hostname and url.port is not None and url.netloc == address and url.hostname.encode("idna"):
            return url.hostname, url.port
    except ValueError:
        pass
    raise ValueError(f"{address!r} is not HOST:PORT; write it like 127.0.0.1:9852 or '[::1]:9852'")


class MetricsSettings(_Section):
    """Prometheus metrics, served by `run` over HTTP without authentication."""

    enabled: bool = Field(default=True, description="Whether to serve them.")
    listen: Annotated[str, AfterValidator(lambda address: host_and_port(address) and address)] = Field(
        default="127.0.0.1:9852",
        description="HOST:PORT. If this is not set and the port is taken, a free one is used and logged.",
    )


class HealthSettings(_Section):
    """When `run` reports on itself."""

    silence_seconds: int = Field(
        default=120, ge=1, description="An interface with no packet for this long is reported as silent."
    )
    window_seconds: int = Field(
        default=60,
        ge=1,
        description="How long traffic is watched before it is called one-way or IPsec, and how long a "
        "trouble must be gone before its recovery is reported.",
    )


class Limits(_Section):
    """The sizes of the tables. Their memory is claimed at the start, and does not grow."""

    flows: int = Field(
        default=1 << 19,
        ge=1 << 10,
        le=1 << 28,
        description="Flows remembered at once, at about 210 bytes each.",
    )
    windows: int = Field(
        default=1 << 18,
        ge=1 << 16,
        le=1 << 28,
        description="Windows of hosts, pairs and services, at about 430 bytes each. "
        "Allow 100 for each subscriber that is active in a minute.",
    )
    records: int = Field(
        default=1 << 21,
        ge=1 << 14,
        le=1 << 28,
        description="Exported records that wait to be put in order, at 160 bytes each, and twice as many "
        "that came too late. This memory is claimed as it is needed.",
    )


SMALLEST_LIMITS = Limits(flows=1 << 10, windows=1 << 16, records=1 << 14)


class Settings(_Section):
    model: str = Field(default="probe", description="A shipped model's name, or a bundle's folder.")
    profile: str = Field(default="balanced", description="One of the model's profiles.")
    meter: Literal[*METERS] = Field(default="native", description="What turns packets into flows.")  # type: ignore[valid-type]
    workers: int = Field(
        default=1, ge=1, le=64, description="How many cores `run` and `replay` may keep busy."
    )
    tunnels: bool = Field(
        default=True,
        description="Whether to look inside GTP-U and mirror wrappers. Turn it off on a plain N6 link, "
        "where any tunnel is a subscriber's own traffic and its inner addresses prove nothing.",
    )
    format: Literal[*FORMATS] = Field(default="eve", description="How events are written.")  # type: ignore[valid-type]
    host: str = Field(
        default_factory=socket.gethostname,
        max_length=255,
        description="The sensor's name in events. Unless set, the machine's.",
    )
    state_dir: Path = Field(
        default_factory=lambda: platformdirs.user_state_path("ids-plugin"),
        description="Where the pseudonym key, the subscriber table and the spools are kept. "
        "Unless set, `~/.local/state/ids-plugin`.",
    )
    capture: CaptureSettings = Field(default_factory=CaptureSettings, description="Where packets come from.")
    exports: ExportSettings = Field(default_factory=ExportSettings, description="Flow exports and logs.")
    sinks: tuple[AnySink, ...] = Field(
        default=(), description="Where events go. With none, to standard output."
    )
    alerts: Policy = Field(default_factory=Policy, description="Which verdicts may become incidents.")
    subscribers: SubscriberSettings = Field(
        default_factory=SubscriberSettings, description="The mobile network."
    )
    metrics: MetricsSettings = Field(default_factory=MetricsSettings, description="Prometheus metrics.")
    health: HealthSettings = Field(default_factory=HealthSettings, description="Health events.")
    limits: Limits = Field(default_factory=Limits, description="The sizes of the tables.")
