"""Flow records and feature rows as the CSV that `flows` prints."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.features.schema import Rows, Schema
from ids_plugin.flow.record import FLOW, FOREVER, HAS_QFI, SECOND, TCP, Cuts, FlowBatch
from ids_plugin.flow.tunnel import NO_TEID, uplink_teid
from ids_plugin.formats.csv_rows import Column, addresses, decimals, integers, lines, names, seconds

WHOLE_FLOWS = Cuts(slice=FOREVER, idle=120 * SECOND)
_NOTHING = FlowBatch(np.empty(0, FLOW))


def _identity(records: Array) -> dict[str, Column]:
    return {
        "src_ip": addresses(records["src_hi"], records["src_lo"]),
        "src_port": integers(records["src_port"]),
        "dst_ip": addresses(records["dst_hi"], records["dst_lo"]),
        "dst_port": integers(records["dst_port"]),
        "protocol": integers(records["protocol"]),
    }


def _both_sides(records: Array, name: str, lacking: Array | bool) -> dict[str, Column]:
    """What an export lacked is left empty, or a replay of these lines would take it for 0."""
    sides = f"src_{name}", f"dst_{name}"
    unknown = lacking & ((records[sides[0]] | records[sides[1]]) == 0)
    return {side: integers(np.where(unknown, np.int64(-1), records[side]), blank=-1) for side in sides}


def _flow_columns(batch: FlowBatch) -> dict[str, Column]:
    records = batch.records
    return _identity(records) | {
        **_both_sides(records, "port", batch.lacks.get("ports", False)),
        "start": seconds(records["first"]),
        "end": seconds(records["last"]),
        **_both_sides(records, "packets", False),
        **_both_sides(records, "bytes", batch.lacks.get("bytes", False)),
        **_both_sides(records, "flags", batch.lacks.get("tcp_flags", False) & (records["protocol"] == TCP)),
        "teid": integers(uplink_teid(records), blank=NO_TEID),
        "qfi": integers(np.where(records["marks"] & HAS_QFI, records["qfi"], np.int64(-1)), blank=-1),
        "session": integers(records["session"]),
        "application": names(records["application"], batch.applications),
        "flow_id": integers(records["flow_id"]),
    }


def _category(values: Array, spellings: Sequence[str]) -> Column:
    return names(np.nan_to_num(values, nan=len(spellings)), [*spellings, ""])


def _header(columns: Iterable[str]) -> memoryview:
    return memoryview(",".join(columns).encode() + b"\n")


def flow_lines(batches: Iterable[FlowBatch]) -> Iterator[memoryview]:
    yield _header(_flow_columns(_NOTHING))
    for batch in batches:
        yield lines(list(_flow_columns(batch).values()))


def feature_lines(schema: Schema, batches: Iterable[Rows]) -> Iterator[memoryview]:
    yield _header([*_identity(_NOTHING.records), *schema.columns])
    for rows in batches:
        cells = [
            _category(values, schema.categories[name]) if name in schema.categories else decimals(values)
            for name, values in zip(schema.names, rows.values.T, strict=True)
        ]
        yield lines([*_identity(rows.records).values(), *cells])
