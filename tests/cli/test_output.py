import json
import os
import subprocess
import sys

from tests.scenes import scan, write


def test_alerts_are_utf_8_in_any_locale(tmp_path):
    (tmp_path / "c.yaml").write_text("host: sonde-\u00e9\u6771", encoding="utf-8")
    arguments = ["replay", write(tmp_path / "scan.pcap", scan()), "--config", tmp_path / "c.yaml"]
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    lines = subprocess.check_output([sys.executable, "-m", "ids_plugin", *arguments], env=environment)
    assert {json.loads(line)["host"] for line in lines.splitlines()} == {"sonde-\u00e9\u6771"}
