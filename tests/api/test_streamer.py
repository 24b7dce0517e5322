import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from ids_plugin import IdsError, NFStreamJudge, find_incidents, incident_table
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
    assert judge.late_flows == 0


def test_a_late_flow_is_counted(scene):
    judge = NFStreamJudge(LIVE)
    judge.add(scene[1][-1])
    judge.add(scene[1][0])
    judge.finish()
    assert judge.late_flows == 1


@pytest.mark.parametrize("wrong", [{"statistical_analysis": False}, {"accounting_mode": 0}])
def test_a_streamer_without_flags_or_ip_bytes_is_refused(wrong):
    with pytest.raises(IdsError, match="statistical_analysis=True and accounting_mode=1"):
        NFStreamJudge(SimpleNamespace(source="eth1", **OPTIONS | wrong))
