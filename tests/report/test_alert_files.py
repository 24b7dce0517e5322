import bz2
import gzip
import json
import lzma
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.errors import IdsError
from ids_plugin.report import alert_files, events
from ids_plugin.report.events import gather
from ids_plugin.report.page import report_on_files
from tests.report.scene import alert, health

EVENTS = [alert(0, ids={"sequence": 1, "state": "open"}), health(), alert(0), alert(1, host="é {")]
LINES = [json.dumps(event, ensure_ascii=False).encode() for event in EVENTS]
PLAIN = b"\n".join(LINES) + b"\n"
RFC5424 = b'<131>1 2026-01-01T12:00:00Z n3 ids-plugin - - [meta sequenceId="1"] '
FORMS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN),
    "bzip2": bz2.compress(PLAIN),
    "xz": lzma.compress(PLAIN),
    "windows": b"\xef\xbb\xbf" + PLAIN.replace(b"\n", b"\r\n\r\n"),
    "rfc3164": b"".join(b"Jan  1 12:00:00 n3 ids-plugin[7]: %b\n" % line for line in LINES),
    "octet counted": b"".join(b"%d %b" % (len(RFC5424 + line), RFC5424 + line) for line in LINES),
    "jq": "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    "array": json.dumps(EVENTS).encode(),
    "indented array": json.dumps(EVENTS, indent="\t").encode(),
    "copytruncate": b"\0" * 5000 + PLAIN,
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "alerts").write_bytes(content)
        problems = []
        return list(alert_files.read_events([str(path)], problems)), problems

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(read, form):
    assert read(FORMS[form]) == (EVENTS, [])


@pytest.mark.parametrize("cut", [1, 2, 40, 300, len(LINES[0]) - 1])
@pytest.mark.parametrize("after", [b"", b"\n" + PLAIN, PLAIN], ids=["last", "restarted", "run together"])
def test_a_torn_line_costs_only_itself(read, cut, after):
    found, problems = read(PLAIN + LINES[0][:cut] + after)
    assert found == EVENTS * (2 if after else 1)
    assert "line 5" in problems[0] if problems else cut == 1


def test_a_cut_archive_gives_what_it_holds(read):
    whole = gzip.compress(b"".join(json.dumps(alert(number)).encode() + b"\n" for number in range(200)))
    found, (problem,) = read(whole[: len(whole) // 2])
    assert 50 < len(found) < 200
    assert "cut short" in problem


@pytest.mark.parametrize(
    "content",
    [
        b"\xd4\xc3\xb2\xa1" + bytes(range(256)),
        b"CEF:0|ids-plugin|ids-plugin|0.1.0|9500001|Port scan|3|src=10.45.0.7\n",
        b'{"@timestamp": "2026-01-01T12:00:00Z", "event": {"kind": "alert"}}\n',
        PLAIN.decode().encode("utf-16"),
        b'{"a":' * 100_000,
        b"x" * (alert_files.MAX_EVENT_BYTES + 1),
    ],
    ids=["pcap", "cef", "ecs", "utf-16", "deep", "endless"],
)
def test_another_kind_of_file_is_never_called_free_of_incidents(read, content):
    with pytest.raises(IdsError, match="give EVE alerts"):
        read(content)


@given(st.permutations([*EVENTS, *EVENTS]))
def test_order_and_repeats_change_nothing(shuffled):
    findings = gather(shuffled)
    assert findings == gather(EVENTS)
    assert [each.state for each in findings.incidents] == ["close", "close"]


def test_foreign_and_faulty_events_are_counted():
    suricata = {"event_type": "alert", "alert": {"signature": "ET SCAN"}}
    findings = gather([suricata, {"event_type": "dns"}, alert(severity=9), alert(1)])
    assert (len(findings.incidents), findings.foreign, findings.faulty) == (1, 2, {"alert.severity": 1})


def test_too_many_incidents_are_refused(monkeypatch):
    monkeypatch.setattr(events, "MAX_INCIDENTS", 3)
    with pytest.raises(IdsError, match="at most 3"):
        gather(map(alert, range(4)))


@pytest.mark.parametrize("summary", ["[]", "{}", "{", '{"model": 1}'])
def test_a_wrong_summary_is_refused(tmp_path, summary):
    (tmp_path / "alerts").write_bytes(PLAIN)
    (tmp_path / "summary").write_text(summary)
    with pytest.raises(IdsError, match="replay --summary"):
        report_on_files([str(tmp_path / "alerts")], tmp_path / "out.html", tmp_path / "summary")


def test_the_command_joins_files_and_standard_input_and_spares_them(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "ids_plugin", "report", *arguments]
        return subprocess.run(command, input=json.dumps(alert(2)), capture_output=True, text=True)

    (old := tmp_path / "old.gz").write_bytes(FORMS["gzip"])
    done = run(old, "-", "--out", tmp_path / "out.html")
    assert (done.returncode, done.stdout) == (0, "")
    assert "<h1>3 incidents" in (tmp_path / "out.html").read_text()
    assert run(old, "--out", old).returncode == 2
    assert old.read_bytes() == FORMS["gzip"]
