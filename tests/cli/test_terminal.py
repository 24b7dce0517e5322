"""The progress bar, on a pseudo-terminal."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.scenes import scan, write


def on_a_terminal(*arguments, **streams):
    """What it showed there, less the escape sequences."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ids_plugin", *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command, env=environment, **{"stdout": theirs, "stderr": theirs} | streams
    ) as process:
        os.close(theirs)
        shown = b""
        with (
            os.fdopen(ours, "rb", 0) as terminal,
            contextlib.suppress(OSError),
        ):  # EIO, once the command has ended
            while chunk := terminal.read(1 << 16):
                shown += chunk
    assert process.returncode == 0, shown
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode())


@pytest.fixture
def capture(tmp_path):
    return write(tmp_path / "scan.pcap", scan())


def test_the_bar_reaches_its_end_and_stays_out_of_redirected_alerts(capture, tmp_path):
    with (tmp_path / "alerts").open("wb") as alerts:
        shown = on_a_terminal("replay", capture, stdout=alerts)
    assert re.search(r"Reading .*100%", shown) and "1 incident" in shown and "event_type" not in shown
    events = map(json.loads, (tmp_path / "alerts").read_text().splitlines())
    assert [event["ids"]["state"] for event in events] == ["open", "close"]


def test_alerts_on_the_same_terminal_stay_whole_lines(capture):
    with capture.open("rb") as piped:
        shown = on_a_terminal("replay", "-", stdin=piped)
    events = [json.loads(line) for line in shown.splitlines() if "event_type" in line]
    assert "Reading" in shown and [event["ids"]["state"] for event in events] == ["open", "close"]
