"""What the operator does not want to hear about."""

from ipaddress import ip_interface
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ids_plugin.compiled import Array
from ids_plugin.flow.address import within
from ids_plugin.incidents.kinds import kind_named

SEVERITIES = {"high": 1, "medium": 2, "low": 3}


def _exact_network(text: str) -> str:
    """A rule silences alerts, so 10.0.0.5/24 is not guessed to mean the whole network."""
    try:
        given = ip_interface(text.strip())
    except ValueError:
        raise ValueError(f"{text!r} is not an address or a network; write it like 10.45.0.0/16") from None
    if given.ip != given.network.network_address:
        raise ValueError(f"{text!r} is ambiguous; write {given.ip} for the host or {given.network} for all")
    return str(given.network)


Network = Annotated[str, AfterValidator(_exact_network)]


class AllowRule(BaseModel):
    """Flows that match every key given here never count towards an incident."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sources: tuple[Network, ...] = Field(
        default=(), description="Addresses or networks that send the traffic."
    )
    targets: tuple[Network, ...] = Field(default=(), description="Addresses or networks that receive it.")
    ports: tuple[Annotated[int, Field(ge=0, le=65535)], ...] = Field(
        default=(), description="Destination ports."
    )
    kinds: tuple[str, ...] = Field(default=(), description="Kinds of attack, such as `port_scan`.")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if empty := [key for key in sorted(self.model_fields_set) if not getattr(self, key)]:
            raise ValueError(f"{empty[0]} is empty, and would match everything; fill it in or remove it")
        if not self.model_fields_set:
            raise ValueError("an empty rule would allow everything; give sources, targets, ports or kinds")
        return self


class Policy(BaseModel):
    """Which verdicts may become incidents."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    allow: tuple[AllowRule, ...] = Field(default=(), description="Traffic that is known to be harmless.")
    min_severity: Literal["high", "medium", "low"] = Field(
        default="low", description="The mildest kinds to report."
    )

    def silenced(self, records: Array, kinds: Array, names: tuple[str, ...]) -> Array:
        """Which flows to pass over, given each one's kind as an index into `names`."""
        too_mild = np.array([kind_named(name).severity > SEVERITIES[self.min_severity] for name in names])
        silenced: Array = too_mild.take(kinds, mode="clip")
        for rule in self.allow:
            matches = within(records, "src", rule.sources) & within(records, "dst", rule.targets)
            if rule.ports:
                matches &= np.isin(records["dst_port"], rule.ports)
            if rule.kinds:
                matches &= np.isin(names, rule.kinds).take(kinds, mode="clip")
            silenced |= matches
        return silenced
