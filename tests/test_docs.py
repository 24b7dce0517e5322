"""The manual's links, and the parts that docs/contributing.md shows how to add."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from ids_plugin.detect.bundle import load_detector
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.flow.record import UDP
from ids_plugin.formats.messages import to_messages
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.synthetic.script import Ends, Script, ipv4
from tests.learn.tables import run
from tests.scenes import alerts_of, kinds, scan, write

ROOT = Path(__file__).parents[1]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    page = (ROOT / "docs/contributing.md").read_text()
    for code, name in re.findall(r"```python\n(# \S+/(\w+)\.py.*?)```", page, re.DOTALL):
        (tmp_path / f"example_{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)


def test_the_example_sink_delivers(examples, tmp_path):
    from example_folder import FolderSettings

    (folder := tmp_path / "events").mkdir()
    with Sinks([FolderSettings(path=folder)], None, "probe", wait=True) as sinks:
        sinks.send(to_messages(alerts_of(write(tmp_path / "scan.pcap", scan())), "eve", "probe"))
    assert [json.loads(path.read_text())["ids"]["state"] for path in sorted(folder.iterdir())] == [
        "open",
        "close",
    ]


def test_the_example_schema_is_trained_and_alerts(examples, tmp_path, monkeypatch):
    monkeypatch.setitem(SCHEMAS, "sizes", "example_sizes:SCHEMA")
    number = np.arange(100)
    ends = Ends(ipv4("10.45.0.2"), ipv4("203.0.113.7"), 2000 + number, 9000, UDP)
    flood = write(tmp_path / "flood.pcap", Script(number / 100, ends).send(1000 + number).packets())
    quiet = write(tmp_path / "quiet.pcap", Script(number / 100, ends).send(10 + number).packets())
    (tmp_path / "manifest.csv").write_text(
        "file,kind,attackers\nflood.pcap,udp_flood,*\nquiet.pcap,benign,\n"
    )
    run(
        "train",
        "--schema=sizes",
        "--detector=DT",
        "--data",
        tmp_path / "manifest.csv",
        "--out",
        tmp_path / "model",
    )
    detector = load_detector(tmp_path / "model")
    assert kinds(alerts_of(flood, detector=detector)) == ["udp_flood"]
    assert not alerts_of(quiet, detector=detector)
