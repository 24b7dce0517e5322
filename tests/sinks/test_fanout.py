from subprocess import PIPE

import pytest

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.lines import FileSettings, StdoutSettings
from ids_plugin.sinks.link import Link
from ids_plugin.sinks.syslog import SyslogSettings, TcpLink
from tests.sinks.alerts import alert, alerts, first_arrivals, next_trouble, only_counters, python
from tests.sinks.rsyslog import eventually


def test_a_backlog_stays_with_its_receiver_when_sinks_are_reordered(rsyslog, tmp_path):
    old, new = rsyslog("tcp"), rsyslog("tcp")
    with Sinks([SyslogSettings(address=old.address)], tmp_path, "probe") as sinks:
        sinks.send([alert(0)])
    settings = [SyslogSettings(address=new.address), SyslogSettings(address=old.address, facility="user")]
    with old, new, Sinks(settings, tmp_path, "probe") as sinks:
        sinks.send([alert(1)])
        eventually(lambda: (first_arrivals(old), first_arrivals(new)) == ([0, 1], [1]))


def test_a_second_process_is_refused_the_spool(tmp_path):
    settings = [FileSettings(path=tmp_path / "eve.json")]
    script = "Sinks([FileSettings(path=sys.argv[1])], Path(sys.argv[2]), 'probe')"
    for _ in ("new", "existing"):
        with Sinks(settings, tmp_path, "probe"):
            with pytest.raises(UsageError, match="in use"):
                Sinks(settings, tmp_path, "probe")
            with python(script, settings[0].path, tmp_path, stderr=PIPE) as child:
                assert b"is in use by another process" in child.stderr.read()


def test_a_sink_listed_twice_is_refused_and_nothing_stays_locked(tmp_path):
    sink = FileSettings(path=tmp_path / "eve.json")
    with pytest.raises(UsageError, match="listed twice"):
        Sinks([sink, sink], tmp_path, "probe")
    Sinks([sink], tmp_path, "probe").close()


def test_an_unusable_state_directory_is_named(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(IdsError, match=r"cannot open the spool .*state/spool.*Not a directory"):
        Sinks([FileSettings(path=tmp_path / "eve.json")], tmp_path / "state", "probe")


def test_a_waiting_producer_is_told_when_the_receiver_stays_away(rsyslog, monkeypatch):
    monkeypatch.setattr(TcpLink, "patience_seconds", 0.3)
    sinks = Sinks([SyslogSettings(address=rsyslog("tcp").address)], None, "probe", wait=True)
    with pytest.raises(IdsError, match="Connection refused"), sinks:
        sinks.send([alert(0)])
    assert only_counters(sinks).dropped["closed"] == 1


def test_a_new_link_gets_retries_and_rejections_counted(monkeypatch):
    batches = []

    class Choosy(Link):
        def write(self, entries):
            batches.append([entry.number for entry in entries])
            if len(batches) == 1:
                raise RuntimeError("too many requests")
            return 1

    monkeypatch.setattr(StdoutSettings, "link", lambda *_: Choosy())
    with Sinks([StdoutSettings()], None, "probe") as sinks:
        sinks.send(alerts(0, 3))
        assert "too many requests" in next_trouble(sinks, "sink_away")
    counters = only_counters(sinks)
    assert (batches, counters.sent, counters.dropped["rejected"]) == ([[1, 2, 3]] * 2, 2, 1)
