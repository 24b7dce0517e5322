import numba
import numpy as np

from ids_plugin.features.probe import lanes

STARTS, TERMS = (1, 4, 5), [(0, 0), (2, 1), (5, 0), (3, 4), (4, 3)]
add, copy, divide = lanes.adder(3), lanes.copier(STARTS), lanes.divider(STARTS, TERMS, 6)
VALUES = np.float32([0.5, 2, 3, 7, 0, 11])


def written(function):
    out = np.full(6, -1, np.float32)
    numba.njit(function)(out, VALUES)
    return out.tolist()


def test_each_instruction_writes_its_own_columns_and_no_others():
    assert written(lambda out, given: add(out, given, given[3:], True)) == [7.5, 2, 14, -1, -1, -1]
    assert written(lambda out, given: add(out, given, given[3:], False)) == [0.5, 2, 3, -1, -1, -1]
    assert written(lambda out, given: copy(out, given, 0)) == [-1, 2, 3, 7, -1, -1]
    assert written(lambda out, given: copy(out, given, 1)) == [-1, -1, -1, -1, 0, -1]
    assert written(lambda out, given: lanes.store(out, (given[5], given[1]))) == [11, 2, -1, -1, -1, -1]


def test_a_denominator_below_one_counts_as_one():
    assert written(lambda out, given: divide(out, given, 0)) == [-1, 1.5, 11, 7, -1, -1]
