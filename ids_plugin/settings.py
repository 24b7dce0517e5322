"""The settings that `replay`, `flows` and `run` share."""

import socket
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import BaseModel, ConfigDict, Field

from ids_plugin.incidents.policy import Policy
from ids_plugin.subscribers.settings import SubscriberSettings


class Limits(BaseModel):
    """The sizes of the tables. Their memory is claimed at the start, and does not grow."""

    model_config = ConfigDict(extra="forbid", frozen=True)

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


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(default="probe", description="A shipped model's name, or a bundle's folder.")
    profile: str = Field(default="balanced", description="One of the model's profiles.")
    meter: Literal["native", "nfstream"] = Field(
        default="native", description="What turns packets into flows."
    )
    tunnels: bool = Field(
        default=True,
        description="Whether to look inside GTP-U and mirror wrappers. Turn it off on a plain N6 link, "
        "where any tunnel is a subscriber's own traffic and its inner addresses prove nothing.",
    )
    format: Literal["eve"] = Field(default="eve", description="How events are written.")
    host: str = Field(
        default_factory=socket.gethostname, max_length=255, description="The sensor's name in events."
    )
    state_dir: Path = Field(
        default_factory=lambda: platformdirs.user_state_path("ids-plugin"),
        description="Where the pseudonym key, the subscriber table and the spools are kept.",
    )
    alerts: Policy = Field(default_factory=Policy, description="Which verdicts may become incidents.")
    subscribers: SubscriberSettings = Field(
        default_factory=SubscriberSettings, description="The mobile network."
    )
    limits: Limits = Field(default_factory=Limits, description="The sizes of the tables.")
