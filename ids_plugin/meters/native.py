"""The default meter: decoded packets go straight into the compiled flow table."""

from collections.abc import Iterator

from ids_plugin.compiled import Array
from ids_plugin.flow.record import NETFLOW_V5_COLUMNS, FlowBatch
from ids_plugin.flow.table import FlowTable
from ids_plugin.flow.transactions import number_transactions
from ids_plugin.meters.meter import MeterOptions


class NativeMeter:
    columns = NETFLOW_V5_COLUMNS | {"tunnel", "headers"}

    def __init__(self, options: MeterOptions) -> None:
        self._detailed = options.cuts.detailed
        self._table = FlowTable(options.cuts, capacity=options.capacity, repeatable=not options.live)

    def add(self, data: Array, packets: Array) -> Iterator[FlowBatch]:
        if self._detailed:
            number_transactions(data, packets)
        return map(FlowBatch, self._table.add(packets, data=data))

    def advance(self, now: int) -> Iterator[FlowBatch]:
        return map(FlowBatch, self._table.advance(now))

    def finish(self) -> Iterator[FlowBatch]:
        return map(FlowBatch, self._table.finish())

    def close(self) -> None:
        """It holds nothing but memory."""

    @property
    def complete_to(self) -> int:
        return self._table.complete_to

    def counters(self) -> dict[str, int]:
        return self._table.counters()

    def warnings(self) -> list[str]:
        return []
