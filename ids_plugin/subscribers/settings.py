"""What an operator tells the probe about the mobile network."""

from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _checked_network(text: str) -> str:
    try:
        return str(ip_network(text.strip(), strict=False))
    except ValueError:
        raise ValueError(f"{text!r} is not an address or a network; write it like 10.45.0.0/16") from None


Networks = tuple[Annotated[str, AfterValidator(_checked_network)], ...]


class SubscriberSettings(BaseModel):
    """How subscribers are found and named."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    n4_peers: Networks = Field(
        default=(),
        description="Addresses or networks of the SMFs and UPFs. PFCP is followed only when both its ends "
        "are listed. With none listed, `run` follows no PFCP and `replay` follows all of it.",
    )
    networks: Networks = Field(
        default=(),
        description="The networks that subscribers' addresses come from. They say which side of a flow is "
        "the subscriber when PFCP does not.",
    )
    upf_addresses: Networks = Field(
        default=(),
        description="Addresses or networks at which UPFs receive uplink GTP-U. Tunnels to any other address "
        "are taken as downlink.",
    )
    nat_pools: Networks = Field(
        default=(), description="Addresses or networks in which one address stands for many users."
    )
    identity: Literal["pseudonym", "clear"] = Field(
        default="pseudonym",
        description="Whether alerts show a SUPI, GPSI or PEI as a keyed pseudonym or in clear.",
    )
    key_file: Path | None = Field(
        default=None,
        description="A file of at least 32 secret bytes. Probes that share it give the same pseudonyms. "
        "Without it, each probe makes a key of its own in its state folder.",
    )
    max_sessions: int = Field(
        default=2_000_000,
        ge=1,
        le=16_000_000,
        description="The most PFCP sessions held at once. Memory is claimed only as they arrive.",
    )
    session_expiry: int = Field(
        default=3 * 24 * 3600,
        ge=1,
        le=365 * 24 * 3600,
        description="Seconds without traffic or PFCP after which a session is forgotten.",
    )
