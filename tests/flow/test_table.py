from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ids_plugin.errors import UsageError
from ids_plugin.flow.record import ACK, FIN, FIRST, LAST, PACKET, RST, SECOND, SYN, TCP
from ids_plugin.flow.table import FlowTable
from tests.packets import PROBE_CUTS, START, WHOLE_FLOWS, flow_rows

CUTS = st.sampled_from([PROBE_CUTS, WHOLE_FLOWS])
FORWARD_GAPS = [0, 0, 0.25, 0.25, 1, 7, 119, 120]
ANY_GAPS = [*FORWARD_GAPS, -0.25, -4, -6, -1000]


def traffic(gaps):
    """Steps of a gap in seconds, a source, a destination, TCP flags and a size."""
    hosts, flags = st.integers(1, 3), st.sampled_from([SYN, SYN | ACK, ACK, FIN | ACK, RST])
    return st.lists(st.tuples(st.sampled_from(gaps), hosts, hosts, flags, st.integers(40, 99)), min_size=8)


def packets_of(steps):
    packets = np.zeros(len(steps), PACKET)
    gaps, packets["src_lo"], packets["dst_lo"], packets["tcp_flags"], packets["bytes"] = zip(
        *steps, strict=True
    )
    packets["time"] = packets["end"] = (START + np.cumsum(gaps)) * SECOND
    packets["packets"], packets["protocol"] = 1, TCP
    return packets


def run(packets, cuts, capacity=1024, batch=1 << 20):
    table = FlowTable(cuts, capacity=capacity)
    parts = [part for at in range(0, len(packets), batch) for part in table.add(packets[at : at + batch])]
    return [row for part in [*parts, *table.finish()] for row in flow_rows(part)]


def modelled(packets, cuts):
    """The same job done plainly: each slice as its flow's start and source, its times and its bytes."""
    flows, slices = {}, []
    for time, src, dst, flags, size in packets[["time", "src_lo", "dst_lo", "tcp_flags", "bytes"]].tolist():
        flow = flows.get(key := frozenset([src, dst]))
        closed = flow and (
            any(seen & RST for seen in flow["seen"]) or all(seen & FIN for seen in flow["seen"])
        )
        if not flow or time - flow["slice"][3] >= cuts.idle or (closed and flags == SYN):
            flow = flows[key] = {"start": time, "src": src, "seen": [0, 0], "slice": None}
        if not flow["slice"] or time - flow["slice"][2] >= cuts.slice:
            flow["slice"] = [flow["start"], flow["src"], time, time, 0, 0]
            slices.append(flow["slice"])
        reply = src != flow["src"]
        flow["seen"][reply] |= flags
        flow["slice"][3] = time
        flow["slice"][4 + reply] += size
    return slices


@settings(max_examples=200)
@given(traffic(FORWARD_GAPS), CUTS)
def test_slices_equal_the_plain_model(steps, cuts):
    packets = packets_of(steps)
    rows = [[f.start, f.src_lo, f.first, f.last, f.src_bytes, f.dst_bytes] for f in run(packets, cuts)]
    assert sorted(rows) == sorted(modelled(packets, cuts))
    assert cuts == WHOLE_FLOWS or rows == modelled(packets, cuts)


@settings(max_examples=200)
@given(traffic(ANY_GAPS), CUTS, st.integers(2, 9), st.integers(1, 5))
def test_a_tiny_table_loses_nothing_wherever_batches_end(steps, cuts, capacity, batch):
    rows, sent, counted = run(packets_of(steps), cuts, capacity), Counter(), Counter()
    for _, src, dst, _, size in steps:
        sent += {(src, dst, "packets"): 1, (src, dst, "bytes"): size}
    for row in rows:
        for unit in "packets", "bytes":
            counted[row.src_lo, row.dst_lo, unit] += getattr(row, f"src_{unit}")
            counted[row.dst_lo, row.src_lo, unit] += getattr(row, f"dst_{unit}")
    assert +counted == sent
    assert all(row.packets and row.first <= row.last for row in rows)
    assert run(packets_of(steps), cuts, capacity, batch) == rows


@pytest.mark.parametrize("capacity", [64, 1 << 15])
def test_more_flows_than_one_report_holds(capacity):
    rows = run(packets_of([(0, source, 0, SYN, 40) for source in range(20_000)]), PROBE_CUTS, capacity)
    assert [row.src_lo for row in rows] == list(range(20_000))
    assert len({row.flow_id for row in rows}) == 20_000


def test_an_endless_flow_is_one_row_or_slices_with_one_id():
    packets = packets_of([(10, 1, 2, ACK, 40)] * 100)
    assert [(row.packets, row.marks) for row in run(packets, WHOLE_FLOWS)] == [(100, FIRST | LAST)]
    slices = run(packets, PROBE_CUTS)
    assert [row.marks for row in slices] == [FIRST, *[0] * 98, LAST]
    assert len({row.flow_id for row in slices}) == 1


def test_a_silent_link_still_reports_on_time():
    table = FlowTable(PROBE_CUTS, capacity=8)
    assert not [*table.add(packets_of([(0, 1, 2, SYN, 40)])), *table.advance((START + 1) * SECOND - 1)]
    assert [len(part) for part in table.advance((START + 1) * SECOND)] == [1]
    assert table.complete_to == START * SECOND


def test_sessions_keep_equal_addresses_apart():
    packets = packets_of([(0, 1, 2, ACK, 40)] * 3)
    packets["session"] = 1, 2, 1
    assert [(row.session, row.packets) for row in run(packets, WHOLE_FLOWS)] == [(1, 2), (2, 1)]


def test_a_table_without_room_is_refused():
    with pytest.raises(UsageError, match="at least 2"):
        FlowTable(PROBE_CUTS, capacity=1)
