import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.detect.detector import Explanation, Verdicts
from ids_plugin.features.probe.columns import TARGET_RATE
from ids_plugin.features.schema import Rows
from ids_plugin.flow.record import FIRST, FLOW, SECOND
from ids_plugin.incidents import packed_row
from ids_plugin.incidents.incident import Context
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.tally import MAX_OPEN
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.synthetic.script import ipv4

SCAN, FLOOD, SWEEP, REFLECTION = range(1, 5)
SOURCE, TARGET = ipv4("10.45.0.7"), ipv4("203.0.113.10")


class Told:
    """A detector that reads each verdict from the row: 0 for benign, or else the kind."""

    model = profile = schema = "told"
    columns, kinds = ("verdict",), ("anomaly", "port_scan", "syn_flood", "host_sweep", "amplification")

    def __init__(self):
        self.settings = {"min_slices": 3, "min_packets": 200}

    def judge(self, rows):
        return Verdicts(rows[:, 0] > 0, rows[:, 0] > 0, rows[:, 0].astype(np.uint8))

    def explain(self, row):
        return Explanation([], [("verdict", 1.0)])


def rows(seconds, verdict, source=SOURCE, target=TARGET, packets=1, port=80):
    times = (np.asarray(seconds, float) * SECOND).astype(np.int64) + 1000 * SECOND
    records = np.zeros(len(times), FLOW)
    records["first"] = records["last"] = times
    records["src_lo"], records["dst_lo"], records["dst_port"], records["protocol"] = source, target, port, 6
    records["src_packets"], records["sampling"], records["marks"] = packets, 1, FIRST
    records["flow_id"] = times + np.arange(len(times))
    return Rows(records, np.full((len(times), 1), verdict, np.float32), times)


def merged(*parts):
    order = np.concatenate([part.times for part in parts]).argsort(kind="stable")
    return Rows(*(np.concatenate(each, dtype=each[0].dtype)[order] for each in zip(*parts, strict=True)))


def track(*batches, told=Told, **policy):
    context = Context({"verdict": "verdict {}"}, lambda flow: None)
    tracker = Tracker(told(), Policy(**policy), context, repeatable=True)
    alerts = [alert for batch in batches for alert in tracker.add(batch, Told().judge(batch.values))]
    return alerts + tracker.finish()


def test_an_incident_opens_is_updated_once_a_minute_and_closes_with_totals():
    alerts = track(merged(rows(np.arange(200), SCAN, port=np.arange(200)), rows([1000], 0)))
    assert [alert.state for alert in alerts] == ["open", "update", "update", "update", "update", "close"]
    assert [alert.sequence for alert in alerts] == [1, 2, 3, 4, 5, 6]
    assert len({alert.incident for alert in alerts}) == 1
    assert min(np.diff([alert.time for alert in alerts[:-1]])) >= 60 * SECOND
    assert alerts[-1].time - alerts[-1].last == 120 * SECOND
    assert alerts[-1].totals.flows == 200
    assert alerts[-1].reason.startswith(
        "About 200 ports on one host in 199 s, 100% unanswered. Decisive: verdict"
    )


def test_stray_flags_open_nothing_but_one_heavy_flow_does():
    assert not track(rows([0, 1, 100, 101, 200], SCAN))
    assert [alert.state for alert in track(rows([0], FLOOD, packets=5000))] == ["open", "close"]


def test_a_flood_from_a_million_sources_is_one_incident_that_blames_no_address():
    count = 1_000_000
    _, alert = track(rows(np.arange(count) / 1e5, FLOOD, source=ipv4("11.0.0.0", np.arange(count))))
    assert (alert.source_role, alert.totals.flows, len(alert.samples)) == ("one_of_many", count, 3)
    assert alert.totals.sources == pytest.approx(count, rel=0.1)


def test_the_busiest_source_is_named():
    few = rows(np.arange(50) / 10, FLOOD, source=ipv4("11.0.0.0", np.arange(50)))
    alert = track(merged(few, rows(np.arange(5000) / 1000, FLOOD)))[-1]
    assert (alert.source, alert.target, alert.source_role) == ("10.45.0.7", "203.0.113.10", "attacker")


def test_a_reflector_is_never_called_the_attacker():
    assert track(rows(range(5), REFLECTION))[0].source_role == "reflector"


def test_a_few_flows_under_another_name_join_the_incident():
    alerts = track(merged(rows(np.arange(500) / 100, FLOOD), rows([2, 2.1, 2.2], SCAN)))
    assert {alert.kind.name for alert in alerts} == {"syn_flood"}
    assert alerts[-1].totals.flows == 503


def test_a_wrong_first_name_does_not_hide_the_right_one():
    alerts = track(merged(rows(np.arange(20) / 100, SCAN), rows(1 + np.arange(500) / 10, FLOOD)))
    assert [alert.kind.name for alert in alerts if alert.state == "open"] == ["port_scan", "syn_flood"]


def test_an_attack_that_follows_a_large_scan_at_once_is_not_folded_into_it():
    alerts = track(merged(rows(np.arange(5000) / 5000, SCAN), rows(2 + np.arange(30), FLOOD)))
    assert [alert.kind.name for alert in alerts if alert.state == "open"] == ["port_scan", "syn_flood"]


def test_two_scanners_are_two_incidents():
    alerts = track(merged(rows(range(5), SCAN), rows(range(5), SCAN, source=ipv4("10.45.0.8"))))
    assert sorted(alert.source for alert in alerts if alert.state == "open") == ["10.45.0.7", "10.45.0.8"]


def test_a_clock_set_back_closes_incidents_and_later_rows_are_still_judged():
    alerts = track(rows([500, 501, 502], SCAN), rows([0, 1, 2], SCAN))
    assert [alert.state for alert in alerts] == ["open", "close"] * 2


def test_endless_incidents_do_not_hide_a_new_one():
    count = MAX_OPEN + 500
    crowd = rows(np.zeros(count), SCAN, source=ipv4("11.0.0.0", np.arange(count)), packets=200)
    alerts = track(crowd, rows([1, 2, 3], SWEEP))
    assert [alert.state for alert in alerts if alert.kind.name == "host_sweep"] == ["open", "close"]
    assert sum(alert.state == "open" for alert in alerts) == sum(alert.state == "close" for alert in alerts)


def test_the_allow_list_needs_every_key_to_match():
    batch = rows(range(5), SCAN)
    assert not track(batch, allow=[{"sources": ["10.45.0.0/24"], "ports": [80]}])
    assert track(batch, allow=[{"sources": ["10.45.0.0/24"], "ports": [81]}])
    assert not track(batch, min_severity="medium")


@given(st.lists(st.integers(0, 600), max_size=5))
def test_alerts_do_not_depend_on_batches(cuts):
    whole = merged(rows(np.arange(300), SCAN), rows(np.arange(300) / 7, FLOOD, source=ipv4("11.0.0.1")))
    pieces = [Rows(*parts) for parts in zip(*(np.split(part, sorted(cuts)) for part in whole), strict=True)]
    told = [
        [(alert.incident, alert.state, alert.time, alert.totals) for alert in track(*each)]
        for each in (pieces, [whole])
    ]
    assert told[0] == told[1]


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=100))
def test_a_packed_row_comes_back_whole_and_only_at_its_width(values):
    text = packed_row.pack(np.array(values))
    assert packed_row.unpack(text, len(values)).tolist() == values
    with pytest.raises(ValueError):
        packed_row.unpack(text, len(values) + 1)


def test_the_samples_of_a_folded_incident_are_its_own_flows():
    alert = track(merged(rows([0], FLOOD, packets=5000), rows([1], SCAN, packets=300, port=81)))[-1]
    assert [sample["dst_port"] for sample in alert.samples] == [80, 81]


class AtABusyTarget(Told):
    columns = ("verdict", TARGET_RATE)


@pytest.mark.parametrize(
    ("seconds", "packets", "opens_at"),
    [
        ([0, 0.25], 1000, None),
        (range(0, 40, 2), 1000, None),
        (range(30), 1, None),
        ([0, 0.25], 200_000, 0.25),
        (range(30), 1000, 3),
    ],
    ids=["a moment", "now and then", "a trickle", "large", "small but unbroken"],
)
def test_a_flood_at_a_very_busy_target_must_be_large_or_go_on(seconds, packets, opens_at):
    batch = rows(seconds, FLOOD, packets=packets)
    batch = batch._replace(values=np.insert(batch.values, 1, 1_000_000, axis=1))
    opened = [alert.time / SECOND - 1000 for alert in track(batch, told=AtABusyTarget)[:1]]
    assert opened == ([] if opens_at is None else [opens_at])
