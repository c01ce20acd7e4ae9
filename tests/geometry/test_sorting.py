import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocess.geometry.sorting import sorted_with_rows


@given(st.lists(st.integers(0, 3) | st.integers(0, 2**63 - 1), max_size=50))
def test_it_is_pythons_stable_sort(keys):
    ascending, rows = sorted_with_rows(np.array(keys, np.int64))
    assert rows.tolist() == sorted(range(len(keys)), key=keys.__getitem__)
    assert ascending.tolist() == sorted(keys)


@pytest.mark.parametrize("bits", [0, 1, 12, 13, 36, 37, 63])
def test_many_keys_of_any_length_sort_stably_and_stay_untouched(bits):
    random = np.random.default_rng(bits)
    keys = random.choice(random.integers(2**bits, size=5000), 20_000)
    before = keys.copy()
    ascending, rows = sorted_with_rows(keys)
    np.testing.assert_array_equal(rows, np.argsort(before, kind="stable"))
    np.testing.assert_array_equal(ascending, before[rows])
    np.testing.assert_array_equal(keys, before)
