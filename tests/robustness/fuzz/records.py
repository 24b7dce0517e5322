"""Mutated export messages and logs, each read alone, and what they yield through to alerts."""

import itertools
from collections import Counter

import numpy as np

from ids_plugin.detect.bundle import load_detector
from ids_plugin.exports.logs.reader import LogReader
from ids_plugin.exports.record import NO_RECORDS, RECORD
from ids_plugin.exports.timeline import Timeline
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from tests.exports.build import Harness
from tests.exports.fuzz import check, mutated_message, mutated_text
from tests.packets import PROBE_CUTS, START
from tests.robustness.fuzz.traffic import check_events

SIZE = 200


def _judged(folder, read):
    settings, timeline = Settings(limits=SMALLEST_LIMITS, state_dir=folder), Timeline(PROBE_CUTS, 9)
    pipeline = Pipeline(load_detector("probe"), settings, packets=False, exports=True)
    while True:
        found = [records for _ in range(SIZE) for records in read() if len(records)]
        check(records := np.concatenate([NO_RECORDS, *found], dtype=RECORD), timeline)
        check_events(pipeline.add_records(records) + pipeline.finish())
        yield SIZE


def exports(folder):
    collect, seconds = Harness(live=True), itertools.count(START)
    return _judged(folder, lambda: [collect(mutated_message(), arrived=next(seconds))])


def logs(folder):
    def read():
        reader = LogReader(Counter())
        return [*reader.add(mutated_text()), *reader.finish()]

    return _judged(folder, read)
