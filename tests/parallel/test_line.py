import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.flow.record import FLOW
from ids_plugin.parallel.line import SETTLE, Line, later
from ids_plugin.parallel.pool import Pool


def split(number, parts):
    for part in range(parts):
        yield square((number, part))


def square(item):
    time.sleep(hash(item) % 3 / 10_000)
    yield iter([item])


@given(st.lists(st.integers(0, 12), max_size=20), st.integers(1, 5), st.integers(0, 1))
def test_results_come_in_the_order_of_one_worker(sizes, workers, at_once):
    line = Line(3, workers, side_by_side=1)
    results = [each for number, parts in enumerate(sizes) for each in line.put(split(number, parts), at_once)]
    results += line.flush()
    line.close()
    assert results == [(number, part) for number, parts in enumerate(sizes) for part in range(parts)]


@pytest.mark.parametrize("stages", [(0, 1, 2), (1, 1, 1)])
def test_stages_run_at_once_and_so_do_the_jobs_of_the_one_side_by_side(stages):
    line, meeting = Line(3, 3, side_by_side=1), threading.Barrier(3, timeout=60)

    def meet(stage):
        meeting.wait()
        yield later(iter([stage]), 1 - stage) if stage < 2 else stage

    results = [each for stage in reversed(stages) for each in line.put(later(meet(stage), stage))]
    assert results + line.flush() == list(reversed(stages))
    line.close()


def test_a_job_that_settles_goes_on_only_when_all_before_it_is_done():
    line, done, seen = Line(3, 3, side_by_side=1), [], []

    def slow(number):
        time.sleep(0.01)
        done.append(number)
        yield number

    def first(number):
        yield SETTLE
        seen.append(len(done))
        yield later(slow(number), 1)

    for number in range(5):
        line.put(first(number))
    line.settle()
    line.close()
    assert seen == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize("stage", [0, 1, 2])
@pytest.mark.parametrize("after", [0, 100])
def test_a_failure_reaches_the_caller_and_leaves_no_thread(workers, stage, after):
    before, line = set(threading.enumerate()), Line(3, workers, side_by_side=1)
    with pytest.raises(ZeroDivisionError):
        line.put(later((1 / 0 for _ in "x"), stage))
        for number in range(after):
            line.put(split(number, 2))
        line.flush()
    line.close()
    assert set(threading.enumerate()) <= before


def test_a_slow_stage_holds_the_earlier_ones_back():
    line, made, leads = Line(3, 3, side_by_side=1), [], []

    def last(number):
        time.sleep(0.001)
        leads.append(len(made) - number)
        yield number

    line.put(later(last(made.append(number) or number), 1) for number in range(200))
    line.settle()
    line.close()
    assert len(leads) == 200 and max(leads) < 20


def test_a_pool_reuses_memory_only_when_no_view_of_it_is_left():
    pool, flows = Pool(), np.zeros(100, FLOW)
    flows["first"] = np.arange(100)
    view = pool.keep(flows)["first"][10:]
    where = view.ctypes.data
    other = pool.keep(np.zeros(100, FLOW))
    assert view.tolist() == list(range(10, 100))
    del view
    assert pool.keep(other) is other
    assert pool.keep(flows)["first"][10:].ctypes.data == where
