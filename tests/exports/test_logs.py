import gzip
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.exports.logs.follow import Follower
from ids_plugin.exports.logs.labels import LABELS
from ids_plugin.exports.logs.reader import MAX_LINE, LogReader
from ids_plugin.flow.address import halves
from ids_plugin.flow.record import SECOND
from tests.exports.build import address, read
from tests.exports.samples import LOGS, ZEEK_HEADER, zeek_line
from tests.packets import SERVER, UE, write

FIELDS = [
    "src_port",
    "dst_port",
    "protocol",
    "first",
    "last",
    "src_packets",
    "dst_packets",
    "src_bytes",
    "dst_bytes",
    "src_flags",
    "lacks",
]
EXPECTED = 40000, 80, 6, 1700000000_250000, 1700000002_750000, 6, 4, 600, 4000, 27, 0


def parsed(text, piece=1 << 21):
    reader, text = LogReader(Counter()), text.encode()
    batches = [each for at in range(0, len(text), piece) for each in reader.add(text[at : at + piece])]
    return [record for batch in [*batches, *reader.finish()] for record in batch], reader


@pytest.mark.parametrize("name", LOGS)
def test_each_format_is_known_by_content_and_gives_the_same_record(name, tmp_path):
    records, reading = read(write(tmp_path / "anything", gzip.compress(LOGS[name].encode())))
    assert not reading.errors + reading.warnings
    assert records[FIELDS].tolist() == [EXPECTED]
    assert (address(records[0], "src"), address(records[0], "dst")) == (UE, SERVER)


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_text_may_come_in_pieces_with_other_line_ends(name, line_end):
    records, reader = parsed("\ufeff" + LOGS[name].replace("\n", line_end), piece=61)
    assert [each[FIELDS].item() for each in records] == [EXPECTED] and not reader.bad


def test_a_table_as_a_spreadsheet_saves_it():
    header, row = (";".join(f'"{cell}"' for cell in line.split(",")) for line in LOGS["own"].splitlines())
    row = row.replace(".250000", ",25")
    records, reader = parsed(f"Flows;of today\n\n{header.upper()}\n;;;\n{row}\n\n{header.upper()}\n{row}")
    assert [each[FIELDS].item() for each in records] == [EXPECTED] * 2 and not reader.bad


def test_joined_logs_may_differ_in_their_columns():
    wider = ZEEK_HEADER.replace("\tts", "\tnode\tts") + "worker\t" + zeek_line()
    assert [each[FIELDS].item() for each in parsed(LOGS["zeek"] + wider)[0]] == [EXPECTED] * 2


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (zeek_line(id_orig_h="10.0.0.256"), "id_orig_h is '10.0.0.256'"),
        (zeek_line(id_resp_h="1::2::3"), "id_resp_h is '1::2::3'"),
        (zeek_line(id_resp_p=65536), "id_resp_p is '65536'"),
        (zeek_line(ts="01/02/2024 10:00:00"), "ts is '01/02/2024"),
        (zeek_line(orig_pkts="1,234"), "orig_pkts is '1,234'"),
        (zeek_line()[:50] + "\n", "incomplete"),
        ("x" * 3 * MAX_LINE + "\n", "MiB long"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_and_the_rest_kept(line, fault):
    records, reader = parsed(ZEEK_HEADER + zeek_line() + line + zeek_line(), piece=MAX_LINE)
    assert len(records) == 2
    assert "line 5" in reader.problem() and fault in reader.problem()


@pytest.mark.parametrize("broken", ['{"ts": 1, "uid": "C\n', '{"ts": [[{\n', "rubbish\n", "{}\n"])
def test_a_broken_json_line_spoils_no_other(broken):
    records, reader = parsed(LOGS["zeek_json"] + broken + LOGS["zeek_json"])
    assert (len(records), reader.bad) == (2, 1)


@given(st.ip_addresses(), st.booleans(), st.datetimes(datetime(1970, 1, 2), datetime(2199, 1, 1)))
def test_addresses_and_dates_are_pythons(host, exploded, moment):
    line = zeek_line(id_orig_h=host.exploded if exploded else host, ts=moment.isoformat())
    (record,), _ = parsed(ZEEK_HEADER + line)
    assert (record["src_hi"], record["src_lo"]) == halves(str(host))
    seconds = moment.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert record["first"] == int(seconds) * SECOND + moment.microsecond


@pytest.mark.parametrize(
    "host", ["::", "::1", "fe80::", "1:0:0:2::", "::ffff:1.2.3.4", "1::2:3:4:5:6:7", "FF02::1:3"]
)
def test_short_forms_of_ipv6(host):
    (record,), _ = parsed(ZEEK_HEADER + zeek_line(id_orig_h=host))
    assert (record["src_hi"], record["src_lo"]) == halves(host)


@pytest.mark.parametrize("gap", ["\t", "   "])
def test_labels(gap):
    given = ["Benign -", "Malicious C&C", "Malicious PartOfAHorizontalPortScan", "Unknown -", "syn_flood -"]
    header = ZEEK_HEADER[:-1] + f"\ttunnel_parents{gap}label{gap}detailed-label\n"
    lines = [zeek_line()[:-1] + "\t" + f"- {label}\n".replace(" ", gap) for label in given]
    found = [LABELS[each["application"]] for each in parsed(header + "".join(lines))[0]]
    assert found == ["benign", "anomaly", "host_sweep", "", "syn_flood"]


def test_a_log_is_followed_from_its_end_through_renaming_and_emptying(tmp_path):
    path = write(tmp_path / "conn.log", (ZEEK_HEADER + zeek_line(id_resp_p=1)).encode())

    def append(file, text):
        with file.open("a") as log:
            log.write(text)

    with closing(Follower(path, Counter(), 1)) as follower:

        def ports():
            return [
                port for _ in range(3) for batch in follower.read() for port in batch["dst_port"].tolist()
            ]

        append(path, zeek_line(id_resp_p=2)[:30])
        assert ports() == []
        append(path, zeek_line(id_resp_p=2)[30:])
        assert ports() == [2]
        old = path.rename(tmp_path / "conn.1.log")
        assert ports() == []
        append(old, zeek_line(id_resp_p=3))
        append(path, ZEEK_HEADER + zeek_line(id_resp_p=4))
        assert ports() == [3, 4]
        path.write_text(zeek_line(id_resp_p=5, orig_pkts=777) * 9)
        assert ports() == [5] * 9


def test_nfdumps_totals_are_no_record_even_with_spaces_after_the_commas():
    reader = LogReader(Counter())
    records = [*reader.add(LOGS["nfdump"].replace(",", ", ").encode()), *reader.finish()]
    assert (sum(map(len, records)), reader.problem()) == (1, "")
