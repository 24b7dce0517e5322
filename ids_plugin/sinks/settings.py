"""What the settings of all sinks share. Each kind's own are beside its link."""

from abc import abstractmethod
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ids_plugin.sinks.endpoint import HTTP_PORTS, Endpoint
from ids_plugin.sinks.link import Link

TLS_KEYS = ("ca", "certificate", "key", "server_name", "verify")


class SinkSettings(BaseModel):
    """One entry of `sinks`. A subclass has a `type` field whose default names it in the file."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @property
    @abstractmethod
    def name(self) -> str:
        """Names the receiver in logs, metrics and the spool's file, so it holds no secret."""

    @abstractmethod
    def link(self, host: str) -> Link:
        """Checks the settings, TLS files included, and touches neither the receiver nor the spool."""


class SpooledSettings(SinkSettings):
    """A sink whose messages wait on disk."""

    spool_mb: int = Field(
        default=64, ge=1, description="MiB of messages that may wait on disk while the receiver is away."
    )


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
