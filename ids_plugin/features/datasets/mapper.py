"""What the three mappers share: each detailed flow record gives one row, at once."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.features.datasets.declaration import Declaration
from ids_plugin.features.datasets.recent import Recent
from ids_plugin.features.encoding import Categories
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema
from ids_plugin.flow.detail import DETAIL
from ids_plugin.flow.record import FLOW, MAX_LATENESS, NETFLOW_V5_COLUMNS, Cuts
from ids_plugin.flow.transactions import unnumber

Describe = Callable[..., None]
"""A kernel that is given DETAILED_FLOW records, their rows to fill, their times, and its windows."""
Windows = Callable[[ExtractorOptions], tuple[Recent, ...]]

_ROWS = 4096
_NESTED = np.dtype([("flow", FLOW), ("detail", DETAIL)])
"""DETAILED_FLOW's layout. A strided view would be compiled anew for the first batch of one record."""


def places(declaration: Declaration) -> Any:
    """Each producible column's place in a row, as an attribute that compiled code can use."""
    names = [column.name for column in declaration if column.producible]
    return IntEnum("Place", names, start=0, module=__name__)


def mapped_schema(
    name: str,
    declaration: Declaration,
    categories: Categories,
    cuts: Cuts,
    describe: Describe,
    windows: Windows = lambda _: (),
) -> Schema:
    columns = {column.name: column.phrase for column in declaration if column.producible}

    def extractor(options: ExtractorOptions) -> Mapper:
        return Mapper(len(columns), describe, windows(options))

    return Schema(name, columns, NETFLOW_V5_COLUMNS | {"headers"}, cuts, 1, extractor, categories)


class Mapper:
    def __init__(self, width: int, describe: Describe, windows: tuple[Recent, ...]) -> None:
        self._describe, self._windows = describe, windows
        self._out = Rows(
            np.zeros(_ROWS, FLOW), np.zeros((_ROWS, width), np.float32), np.zeros(_ROWS, np.int64)
        )
        self._clock = 0

    def add(self, records: Array) -> Iterator[Rows]:
        for start in range(0, len(records), _ROWS):
            batch = records[start : start + _ROWS]
            rows = Rows(*(part[: len(batch)] for part in self._out))
            self._clock = _copy_flows(batch.view(_NESTED), self._clock, rows.records, rows.times)
            self._describe(batch, rows.values, rows.times, *self._windows)
            yield rows

    def advance(self, complete_to: int) -> Iterator[Rows]:
        return iter(())

    def counters(self) -> dict[str, int]:
        return {
            "windows": sum(window.held for window in self._windows),
            "windows_limit": sum(len(window.ring) for window in self._windows),
            "windows_reused": sum(window.crowded_out for window in self._windows),
        }


@kernel
def _copy_flows(flows: Array, clock: int, records: Array, times: Array) -> int:
    for at in range(len(flows)):
        records[at] = flows[at].flow
        unnumber(records[at])
        if not clock - MAX_LATENESS <= records[at].first <= clock:
            clock = records[at].first
        times[at] = clock
    return clock
