import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin import IdsError, NFStreamJudge, find_incidents, incident_table
from ids_plugin.api import streamer as module
from ids_plugin.api.nflows import runs_of
from ids_plugin.flow.record import FIN, SYN
from tests.report.scene import write_scene

OPTIONS = {"statistical_analysis": True, "accounting_mode": 1, "active_timeout": 5, "idle_timeout": 5}
LIVE = SimpleNamespace(source="eth1", **OPTIONS)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A capture, and what a real NFStreamer makes of it in a process of its own."""
    folder = tmp_path_factory.mktemp("scene")
    write_scene(folder / "scene.pcap", kinds=["port_scan", "host_sweep", "syn_flood", "amplification"])
    code = f"import nfstream; nfstream.NFStreamer('scene.pcap', n_meters=1, **{OPTIONS}).to_csv('flows.csv')"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    return folder / "scene.pcap", list(pd.read_csv(folder / "flows.csv", low_memory=False).itertuples())


def stories(table):
    return sorted(zip(table.kind, table.start.dt.floor("5s"), strict=True))


def test_flows_in_any_order_give_the_incidents_of_a_replay(scene):
    path, flows = scene
    judge = NFStreamJudge(SimpleNamespace(source=str(path), **OPTIONS))
    assert not [alert for flow in reversed(flows) for alert in judge.add(flow)]
    assert stories(incident_table(judge.finish())) == stories(find_incidents(path))
    with pytest.raises(IdsError, match="has finished"):
        judge.add(flows[0])


def test_on_an_interface_alerts_come_while_flows_do(scene):
    path, flows = scene
    judge = NFStreamJudge(LIVE)
    early = [alert for flow in flows for alert in judge.add(flow)]
    assert "port_scan" in set(incident_table(early).kind)
    assert stories(incident_table(early + judge.finish())) == stories(find_incidents(path))
    assert judge.late_packets == 0


def test_a_late_flow_is_counted(scene):
    first, last = scene[1][0], scene[1][-1]
    judge = NFStreamJudge(LIVE)
    judge.add(last)
    judge.add(first)
    with pytest.warns(UserWarning, match="too late"):
        judge.finish()
    assert judge.late_packets == first.bidirectional_packets


def test_what_is_held_has_a_limit(scene, monkeypatch):
    monkeypatch.setattr(module, "MAX_HELD", 100)
    judge = NFStreamJudge(LIVE, delay=3600)
    with pytest.raises(IdsError, match="more than 100"):
        [*map(judge.add, scene[1]), judge.finish()]


@pytest.mark.parametrize("wrong", [{"statistical_analysis": False}, {"accounting_mode": 0}])
def test_a_streamer_without_flags_or_ip_bytes_is_refused(wrong):
    with pytest.raises(IdsError, match="statistical_analysis=True and accounting_mode=1"):
        NFStreamJudge(SimpleNamespace(source="eth1", **OPTIONS | wrong))


@given(st.integers(2, 10**7), st.integers(0, 1_800_000), st.integers(0, 10**9))
def test_runs_add_up_to_their_flow(packets, span, extra):
    size = 40 * packets + extra
    runs = runs_of([(0, 1, 0, 2, 6, 1000, 80, 5, 5 + span, packets, size, 1, 1, 0, 0, 0, 0, *[0] * 10)])
    assert (runs["packets"].sum(), runs["bytes"].sum()) == (packets, size)
    assert (runs["time"][0], runs["end"][-1]) == (5000, (5 + span) * 1000)
    assert runs["packets"].all()
    assert runs["tcp_flags"][0] & SYN and runs["tcp_flags"][-1] & FIN
    assert not runs["tcp_flags"][1:-1].any()
