"""What the operator does not want to hear about."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, model_validator

from ids_plugin.compiled import Array
from ids_plugin.flow.address import network_range
from ids_plugin.incidents.kinds import kind_named

SEVERITIES = {"high": 1, "medium": 2, "low": 3}


class AllowRule(BaseModel):
    """Flows that match every key given here never count towards an incident."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sources: tuple[IPvAnyNetwork, ...] = Field(
        default=(), description="Addresses or networks that send the traffic."
    )
    targets: tuple[IPvAnyNetwork, ...] = Field(
        default=(), description="Addresses or networks that receive it."
    )
    ports: tuple[Annotated[int, Field(ge=0, le=65535)], ...] = Field(
        default=(), description="Destination ports."
    )
    kinds: tuple[str, ...] = Field(default=(), description="Kinds of attack, such as `port_scan`.")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.sources or self.targets or self.ports or self.kinds):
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
            matches = _within(records, "src", rule.sources) & _within(records, "dst", rule.targets)
            if rule.ports:
                matches &= np.isin(records["dst_port"], rule.ports)
            if rule.kinds:
                matches &= np.isin(names, rule.kinds).take(kinds, mode="clip")
            silenced |= matches
        return silenced


def _within(records: Array, side: str, networks: tuple[IPvAnyNetwork, ...]) -> Array:
    hi, lo = records[f"{side}_hi"], records[f"{side}_lo"]
    within = np.full(len(records), not networks)
    for first, last in map(network_range, map(str, networks)):
        within |= (hi >= first[0]) & (hi <= last[0]) & (lo >= first[1]) & (lo <= last[1])
    return within
