"""What every meter does: take decoded packets, and give flow records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from ids_plugin.compiled import Array
from ids_plugin.flow.record import Cuts, FlowBatch
from ids_plugin.flow.table import DEFAULT_CAPACITY


@dataclass(frozen=True)
class MeterOptions:
    cuts: Cuts
    live: bool = False
    """A live meter keeps its hash key secret, and sheds load where a replay would wait."""
    capacity: int = DEFAULT_CAPACITY


class Meter(Protocol):
    """Built from `MeterOptions`. Each iterator must be used up before the next call."""

    columns: frozenset[str]

    def add(self, data: Array, packets: Array) -> Iterator[FlowBatch]:
        """Take PACKET records whose offsets point into `data`. Neither is used after the call."""

    def advance(self, now: int) -> Iterator[FlowBatch]:
        """Say that every packet up to `now` has been added, so that a silent link holds nothing back."""

    def finish(self) -> Iterator[FlowBatch]:
        """Report all that is still open."""

    def close(self) -> None:
        """Free what the meter holds, finished or not."""

    @property
    def complete_to(self) -> int:
        """Every slice that began before this time has been reported."""

    def counters(self) -> dict[str, int]:
        """At least the flow table's. Packets that are in no flow count under names that begin `dropped_`."""

    def warnings(self) -> list[str]:
        """What the meter has lost so far, each with its remedy."""
