import itertools
import resource
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ids_plugin.capture.frames import FRAME, Frames
from ids_plugin.capture.timeline import merge, redate_strays
from ids_plugin.flow.record import SECOND
from tests.packets import PROBE_CUTS, START, frame_bytes, meter, rebatch, timed, udp, write

YEARS = 300_000_000
PACKET = frame_bytes(udp())
SECONDS = st.lists(st.sampled_from([0, *range(START, START + 12), START + 3600, START + YEARS]), min_size=1)


def batches(seconds, size, tag=0):
    """Frames of one byte, which tells the capture that they are from."""
    index = np.zeros(len(seconds), FRAME)
    index["time"], index["at"], index["captured"] = np.array(seconds) * SECOND, range(len(seconds)), 1
    return rebatch([Frames(np.full(len(seconds), tag, np.uint8), index)], size)


def redated(seconds, size):
    counters = Counter()
    times = [
        time // SECOND for part in redate_strays(batches(seconds, size), counters) for time in part.times
    ]
    return times, counters["redated"]


@pytest.mark.parametrize("position", range(6))
@pytest.mark.parametrize("stray", [0, START - YEARS, START + YEARS])
def test_one_stray_date_anywhere_leaves_one_flow(tmp_path, position, stray):
    capture = timed([PACKET] * 6, gap=1)
    capture[position] = stray, PACKET
    result = meter(write(tmp_path / "stray", capture))
    (flow,) = result.flows
    assert (flow.packets, result.redated) == (6, 1)
    assert START * SECOND <= flow.start <= flow.last <= (START + 5) * SECOND


@pytest.mark.parametrize(
    "seconds", [[0], [0, 60, 120, 3600], [3, 0, 4, 1, 2], [90, 91, 0, 1], [0, 1, YEARS, YEARS]]
)
def test_gaps_slight_disorder_and_steps_keep_their_dates(seconds):
    assert redated(seconds, 100) == (seconds, 0)


def test_the_packet_before_a_stray_keeps_its_date():
    assert redated([START, START + 10, 0, START + 11], 100) == (
        [START, START + 10, START + 10, START + 11],
        1,
    )


@pytest.mark.parametrize("step", [-YEARS, -3600, -30, 3600, YEARS])
def test_traffic_after_a_clock_step_is_still_sliced(tmp_path, step):
    capture = timed([PACKET] * 6, gap=0.5) + timed([PACKET] * 6, START + step, gap=0.5)
    flows = meter(write(tmp_path / "step", capture), cuts=PROBE_CUTS).flows
    slices = [(flow.start // SECOND - START, flow.first // SECOND - START, flow.packets) for flow in flows]
    assert slices == [(start, start + second, 2) for start in (0, step) for second in range(3)]


@settings(max_examples=300)
@given(SECONDS, st.integers(1, 4))
def test_redating_does_not_depend_on_batches(seconds, size):
    assert redated(seconds, size) == redated(seconds, len(seconds))


@settings(max_examples=300)
@given(st.lists(SECONDS, min_size=1, max_size=4), st.integers(1, 5))
def test_merging_is_a_stable_sort_that_keeps_each_captures_order(captures, size):
    captures.sort(key=lambda seconds: seconds[0])
    merged = merge((times[0] * SECOND, batches(times, size, tag)) for tag, times in enumerate(captures))
    ranked = [
        (newest, tag, place, times[place] * SECOND)
        for tag, times in enumerate(captures)
        for place, newest in enumerate(itertools.accumulate(times, max))
    ]
    seen = [(part.data[frame["at"]], frame["time"]) for part in merged for frame in part.index]
    assert seen == [(tag, time) for _, tag, _, time in sorted(ranked)]


def test_overlapping_files_in_any_order_are_one_capture(tmp_path):
    capture = timed([frame_bytes(udp(sport=port)) for port in range(5)] * 12, gap=0.25)
    whole = meter(write(tmp_path / "whole", capture), cuts=PROBE_CUTS)
    parts = capture[30:], capture[:30:2], capture[1:30:2]
    paths = [write(tmp_path / str(number), part) for number, part in enumerate(parts)]
    for order in itertools.permutations(paths):
        assert meter(*order, cuts=PROBE_CUTS) == whole


def test_more_rotated_files_than_may_be_open_each_with_a_stray(tmp_path):
    paths = []
    for number in range(200):
        capture = timed([PACKET] * 4, START + number)
        capture[number % 4] = [0, START + YEARS][number // 4 % 2], PACKET
        paths.append(write(tmp_path / f"{number}.pcap", capture))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/proc/self/fd").iterdir())) + 10, limits[1]))
    try:
        result = meter(*reversed(paths))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert ([flow.packets for flow in result.flows], result.errors, result.redated) == ([800], [], 200)
