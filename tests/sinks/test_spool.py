import gzip
import math
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.errors import IdsError
from ids_plugin.sinks.message import MAX_TEXT_BYTES, Message
from ids_plugin.sinks.spool import CHUNK, MIB, Spool
from ids_plugin.sinks.store import ROW_OVERHEAD
from ids_plugin.sinks.troubles import Troubles
from tests.sinks.alerts import adds_up, alert, alerts, numbers, python

ROW = 200 + ROW_OVERHEAD


@pytest.fixture
def troubles():
    return Troubles("sink")


@pytest.fixture
def open_spool(tmp_path, troubles):
    return lambda capacity=MIB: closing(Spool(tmp_path / "spool.sqlite", capacity, troubles))


def waiting(spool):
    return numbers(entry.message.text for entry in spool.take(10_000, 0))


def codes(troubles, now=0):
    return [code for code, _ in troubles.take(now)]


def test_a_full_spool_drops_updates_then_the_mildest_and_oldest(open_spool, troubles):
    with open_spool(4 * ROW) as spool:
        spool.append([alert(0, severity=1), alert(1, severity=3), alert(2, severity=1, expendable=True)])
        spool.append(alerts(3, 5))
        assert waiting(spool) == [0, 1, 3, 4]
        spool.rewind()
        spool.append([*alerts(5, 7), alert(7, expendable=True)])
        assert waiting(spool) == [0, 4, 5, 6]
        assert spool.counters().dropped["spool_full"] == 4
    assert codes(troubles) == ["spool_full"]


def test_reporting_a_full_spool_does_not_cause_another_report(open_spool, troubles):
    with open_spool(ROW) as spool:
        spool.append(alerts(0, 2))
        assert codes(troubles) == ["spool_full"]
        spool.append([alert(2)])
        assert codes(troubles, now=1000) == []


def test_the_files_stay_bounded_and_private_and_shrink_again(open_spool, tmp_path):
    with open_spool(2 * MIB) as spool:
        for number in range(200):
            spool.append(alerts(0, CHUNK, size=1500, expendable=number % 3 > 0))
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 12 * MIB
        spool.mark_sent(spool.take(10_000, 0), 0, 0)
        spool.settle(0)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < MIB / 4


def test_what_is_not_one_bounded_line_is_counted_and_the_rest_kept(open_spool, troubles):
    kept = Message(b"{}", np.int64(5), np.uint8(1), np.True_)
    with open_spool() as spool:
        spool.append([alert(0, size=MAX_TEXT_BYTES + 1), Message(b"a\nb", 0, 1, False), kept])
        assert spool.take(10, 0) == [(1, Message(b"{}", 5, 1, True))]
        assert spool.counters().dropped["invalid"] == 2
    assert codes(troubles) == ["message_invalid"]


@given(st.lists(st.sampled_from(["open", "update", "take", "sent", "settle", "rewind"]), max_size=80))
def test_any_history_keeps_order_and_adds_up(steps):
    with closing(Spool(None, 5 * ROW, Troubles("sink"))) as spool:
        batch, seen, made = [], [], 0
        for step in steps:
            if step in ("open", "update"):
                spool.append(alerts(made, made + 2, expendable=step == "update"))
                made += 2
            elif step == "take" and not batch:
                batch = spool.take(3, 0)
            elif step == "sent" and batch:
                spool.mark_sent(batch, 0, 0)
                seen, batch = seen + numbers(entry.message.text for entry in batch), []
            elif step == "settle":
                spool.settle(math.inf)
            elif step == "rewind":
                spool.rewind()
                batch = []
            assert adds_up(spool.counters())
        spool.rewind()
        counters, rest = spool.counters(), waiting(spool)
    arrived = list(dict.fromkeys(seen + rest))
    assert counters.depth == len(rest)
    assert arrived == sorted(arrived)
    assert len(arrived) >= made - counters.dropped["spool_full"]


def test_a_spool_of_the_first_format_always_opens(open_spool, tmp_path):
    sample = Path(__file__).with_name("spool-format-1.sqlite.gz")
    (tmp_path / "spool.sqlite").write_bytes(gzip.decompress(sample.read_bytes()))
    with open_spool() as spool:
        spool.append(later := alerts(0, 1))
        assert spool.take(10, 0) == [
            (7, Message('{"dnn":"é网🛰"}'.encode(), 1_772_600_767_000_089, 1, False)),
            (8, Message(b"CEF:0|", 1_772_600_768_000_000, 3, True)),
            (9, *later),
        ]


def test_a_newer_format_is_refused_and_left_alone(open_spool, tmp_path):
    path = tmp_path / "spool.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(IdsError, match=r"format 2.*upgrade"):
        open_spool()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"text BLOB", b"taxt BLOB"), (b"CREATE TABLE", b"CREATE \xffABLE"), (b"shedding", b"shidding")],
)
def test_a_spool_with_a_damaged_layout_is_set_aside(open_spool, tmp_path, old, new):
    with open_spool() as spool:
        spool.append([alert(6)])
    path = tmp_path / "spool.sqlite"
    path.write_bytes(path.read_bytes().replace(old, new))
    with open_spool() as spool:
        spool.append([alert(7)])
        assert waiting(spool) == [7]
    assert path.with_suffix(".damaged").exists()


@pytest.mark.parametrize("offset", [0, 5 * 16384])
def test_a_damaged_spool_is_set_aside(open_spool, tmp_path, troubles, offset):
    with open_spool() as spool:
        spool.append(alerts(0, CHUNK, size=1000))
    with (tmp_path / "spool.sqlite").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 20_000)
    with open_spool() as spool:
        spool.append([alert(7)])
        assert waiting(spool) == [7]
    assert codes(troubles) == ["spool_damaged"]
    assert (tmp_path / "spool.damaged").exists()


FILL_THE_DISK = """
from contextlib import suppress
from ids_plugin.sinks import spool
disk, elsewhere = map(Path, sys.argv[1:])
ballast = disk / "ballast"
def fill():
    with suppress(OSError):
        ballast.write_bytes(bytes(16 << 20))
def written(path):
    return numbers(path.read_bytes().split(b"\\n")[:-1]) if path.exists() else []

# The spool's disk is full, at the start too: a healthy receiver still gets everything.
log = elsewhere / "healthy"
Sinks([FileSettings(path=log)], disk, "probe").close()
fill()
with Sinks([FileSettings(path=log)], disk, "probe") as sinks:
    sinks.send(alerts(0, 500))
    next_trouble(sinks, "disk_full")
    eventually(lambda: written(log) == list(range(500)))
ballast.unlink()

# The log is on that disk too: it ends up whole once there is space.
log = disk / "log"
with Sinks([FileSettings(path=log)], disk, "probe") as sinks:
    sinks.send([alert(0)])
    eventually(lambda: written(log))
    fill()
    sinks.send(alerts(1, 1000))
    assert "No space left" in next_trouble(sinks, "sink_away")
    ballast.unlink()
    eventually(lambda: written(log) == list(range(1000)))

# Memory is bounded, and what it held reaches the disk when that can take it.
spool.MEMORY_BYTES = 100 * 232
log = elsewhere / "blocked"
log.mkdir()
with Sinks([FileSettings(path=log)], disk, "probe") as sinks:
    next_trouble(sinks, "sink_away")
    fill()
    sinks.send(alerts(0, 100) + alerts(100, 300, expendable=True))
    assert only_counters(sinks).dropped["disk_full"] == 200
    ballast.unlink()
log.rmdir()
Sinks([FileSettings(path=log)], disk, "probe").close(30)
assert written(log) == list(range(100))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_really_full_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=4m small "$0" && exec "$@"', disk)
    with python(FILL_THE_DISK, disk, tmp_path, prefix=mount, stderr=subprocess.PIPE, text=True) as child:
        assert (child.stderr.read(), child.wait()) == ("", 0)
