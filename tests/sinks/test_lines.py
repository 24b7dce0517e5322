import os
import shutil
import subprocess
from subprocess import PIPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.lines import FileSettings, continuation
from tests.sinks.alerts import alert, alerts, next_trouble, numbers, only_counters, python
from tests.sinks.rsyslog import eventually

LOGROTATE = shutil.which("logrotate") or shutil.which("/usr/sbin/logrotate")


def written(path):
    return numbers(path.read_bytes().splitlines())


def test_the_file_is_appended_to_and_not_world_readable(tmp_path):
    path = tmp_path / "journal é" / "eve.json"
    for number in (0, 1):
        with Sinks([FileSettings(path=path)], tmp_path, "probe", wait=True) as sinks:
            sinks.send([alert(number)])
    assert written(path) == [0, 1]
    assert path.stat().st_mode & 0o037 == 0


@pytest.mark.skipif(not LOGROTATE, reason="logrotate is not installed")
@pytest.mark.parametrize("method", ["create", "nocreate", "copytruncate"])
def test_logrotate_needs_no_signal(tmp_path, method):
    path, rules = tmp_path / "eve.json", tmp_path / "rules"
    rules.write_text(f"{path} {{\n rotate 5\n {method}\n}}\n")
    rules.chmod(0o644)
    with Sinks([FileSettings(path=path)], tmp_path, "probe") as sinks:
        for start in (0, 10, 20):
            if start:
                subprocess.run([LOGROTATE, "--force", "--state", tmp_path / "state", rules], check=True)
            sinks.send(alerts(start, start + 10))
            eventually(lambda: only_counters(sinks).depth == 0)
    files = [written(tmp_path / name) for name in ("eve.json.2", "eve.json.1", "eve.json")]
    assert files == [list(range(start, start + 10)) for start in (0, 10, 20)]


def test_alerts_wait_for_an_unwritable_file(tmp_path):
    path = tmp_path / "eve.json"
    path.mkdir()
    with Sinks([FileSettings(path=path)], tmp_path, "probe") as sinks:
        sinks.send(alerts(0, 3))
        assert "Is a directory" in next_trouble(sinks, "sink_away")
        path.rmdir()
        next_trouble(sinks, "sink_back")
    assert written(path) == [0, 1, 2]


@given(st.integers(0, 5), st.integers(1, 5), st.data())
def test_a_cut_write_is_completed(earlier, count, data):
    lines = [alert(number, size=30).text + b"\n" for number in range(earlier + count)]
    before, batch = b"".join(lines[:earlier]), b"".join(lines[earlier:])
    torn = before + batch[: data.draw(st.integers(1, len(batch) - 1))]
    assert torn + continuation(torn[-len(batch) :], batch) == before + batch


def test_a_foreign_unfinished_line_is_kept_apart(tmp_path):
    path = tmp_path / "eve.json"
    path.write_bytes(b"a note")
    with Sinks([FileSettings(path=path)], None, "probe", wait=True) as sinks:
        sinks.send([alert(0)])
    assert path.read_bytes().splitlines() == [b"a note", alert(0).text]


def test_an_unread_stdout_stalls_neither_the_other_sinks_nor_the_exit(tmp_path):
    script = """
with Sinks([StdoutSettings(), FileSettings(path=sys.argv[1])], Path(sys.argv[2]), "probe") as sinks:
    sinks.send(alerts(0, 4000, size=7000))
    eventually(lambda: sinks.counters()["file://" + sys.argv[1]].sent == 4000)
    sinks.close(0.1)
counters = sinks.counters()["stdout"]
assert counters.dropped["spool_full"] and counters.dropped["closed"] and adds_up(counters)
"""
    with python(script, tmp_path / "eve.json", tmp_path, stdout=PIPE) as child:
        assert child.wait(60) == 0
    assert written(tmp_path / "eve.json") == list(range(4000))


REPLAY = """
from ids_plugin.errors import IdsError
try:
    with Sinks([StdoutSettings()], None, "probe", wait=True) as sinks:
        sinks.send(alerts(0, 4000, size=7000))
except IdsError as error:
    sys.exit(f"{type(error.__cause__).__name__}: {error}")
"""


@pytest.mark.parametrize("blocking", [True, False])
def test_a_waiting_producer_loses_nothing_to_a_slow_pipe(blocking):
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    with python(REPLAY, stdout=writer) as child, os.fdopen(reader, "rb") as output:
        os.close(writer)
        assert numbers(output) == list(range(4000))
    assert child.returncode == 0


def test_a_waiting_producer_stops_when_its_reader_leaves():
    with python(REPLAY, stdout=PIPE, stderr=PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read().startswith(b"BrokenPipeError: cannot deliver to stdout")
