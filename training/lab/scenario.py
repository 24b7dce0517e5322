"""How a scenario is declared."""

from typing import NamedTuple

from training.lab.clients import Repeat
from training.lab.servers import Server


class Scenario(NamedTuple):
    name: str  # its kind, a slash, and what sets it apart
    seconds: int  # the client is stopped after this long, if it has not finished
    client: str | Repeat  # a bash script, or one of the lab's own clients
    server: Server | None = None
    setup: str = ""  # a bash script for the server host
    mbit: float = 0  # the link's speed each way; 0 leaves it unshaped

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]

    @property
    def file(self) -> str:
        return f"{self.name}.pcap"


def drop(match: str) -> str:
    """A script after which the host silently drops the arriving packets that fit an nftables match."""
    return f"nft 'table ip lab {{ chain input {{ type filter hook input priority 0; {match} drop; }}; }}'"


SILENT = drop("")
FEW_ALIVE = drop("ip daddr & 0.0.0.15 != 0.0.0.1")
HALF_ALIVE = drop("ip daddr & 0.0.0.1 == 0.0.0.0")
MOST_ALIVE = drop("ip daddr & 0.0.0.7 == 0.0.0.0")
# Linux otherwise sends a peer about one "port unreachable" a second.
EVERY_REFUSAL = "echo 0 > /proc/sys/net/ipv4/icmp_ratemask"
