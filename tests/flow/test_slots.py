import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ids_plugin.flow import slots
from ids_plugin.flow.slots import HEADER, hash_key, new_index

find, occupy, release = map(numba.njit, (slots.find, slots.occupy, slots.release))
CAPACITY = 8
# Few homes, at both ends of the index, so that runs collide and wrap round.
HASHES = st.builds(
    lambda home, low: np.uint64(home << 32 | low), st.sampled_from([0, 1, 14, 15, 31]), st.integers(1, 3)
)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, CAPACITY - 1), st.none() | HASHES), min_size=15))
def test_the_table_behaves_as_a_dict(steps):
    index, entries, model = new_index(CAPACITY), np.zeros(CAPACITY, HEADER), {}
    index[-1] = 1  # This secret leaves each hash as it is.
    for slot, hashed in steps:
        if hashed in model:
            continue
        model = {key: kept for key, kept in model.items() if kept != slot}
        if hashed is None:
            release(index, entries, slot)
        else:
            occupy(index, entries, slot, hashed)
            model[hashed] = slot
        assert np.count_nonzero(index[:-1]) == len(model)
        for key in {key for _, key in steps if key}:
            assert find(index, entries, key) == model.get(key, -1)


def test_only_a_repeatable_key_repeats():
    assert (hash_key(True) == hash_key(True)).all()
    assert (hash_key(False) != hash_key(False)).all()


def test_hashes_that_share_a_place_in_one_index_are_spread_in_another():
    """Whoever crafts a file knows a replay's hashes, and can study an index of their own."""
    hashes = np.random.default_rng(0).integers(1, 1 << 63, 16_384, np.uint64)

    def filled(hashes):
        index, entries = new_index(16_384), np.zeros(16_384, HEADER)
        for slot, hashed in enumerate(hashes):
            occupy(index, entries, slot, hashed)
        return index[:-1]

    first_cells = filled(hashes)[:1024]
    aimed = hashes[(first_cells[first_cells != 0] & np.uint64(0xFFFFFFFF)) - np.uint64(1)]
    assert np.count_nonzero(filled(aimed)[:1024]) < len(aimed) / 5
