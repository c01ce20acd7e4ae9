from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.ops.scan import selective_scan
from tests.ops.comparison import (
    BACKENDS,
    assert_agree,
    assert_ignores_thread_count,
    output_and_gradients,
    saved_bytes,
)
from tests.ops.mambapy_oracle import mambapy_scan, offsets_of, scan_inputs


def assert_matches_mambapy(inputs, lengths, backend, reverse=False):
    options = {"offsets": offsets_of(lengths), "reverse": reverse}
    assert_agree(
        partial(selective_scan, backend=backend, **options), partial(mambapy_scan, **options), inputs
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("lengths", "width", "states"),
    [([1], 1, 1), ([0, 63, 64, 0, 65, 2, 0], 17, 8), ([131, 5], 150, 16), ([2100, 2500, 7], 5, 3)],
)
def test_matches_mambapy(backend, reverse, lengths, width, states):
    assert_matches_mambapy(scan_inputs(sum(lengths), width, states), lengths, backend, reverse)


@given(
    st.lists(st.integers(0, 140), min_size=1, max_size=4).filter(any),
    st.integers(1, 70),
    st.integers(1, 20),
    st.booleans(),
)
def test_any_shape_matches_mambapy(lengths, width, states, reverse):
    torch.manual_seed(0)
    assert_matches_mambapy(scan_inputs(sum(lengths), width, states), lengths, "numba", reverse)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("delta_scale", "rate_scale"), [(30, 1), (1e4, 1), (1, 1e5), (1, 1e-6), (1, 0)])
def test_extreme_steps_and_rates(backend, delta_scale, rate_scale):
    u, delta, A, *rest = scan_inputs(700, 16, 4)
    assert_matches_mambapy([u, delta * delta_scale, A * rate_scale, *rest], [700], backend)


def test_slow_decay_stays_accurate_over_a_long_sequence():
    *rest, delta_bias = scan_inputs(16_384, 4, 2)
    assert_matches_mambapy([*rest, delta_bias - 4], [16_384], "numba")


@pytest.mark.parametrize("poisoned", [0, 1, 3, 4])
def test_nan_is_passed_on_but_not_to_the_next_sequence(poisoned):
    inputs = scan_inputs(20, 3, 2)
    inputs[poisoned][9] = torch.nan
    y = selective_scan(*inputs, offsets_of([10, 10]), backend="numba")
    assert y.isnan().any(dim=1).nonzero().flatten().tolist() == [9]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_rows(backend, lengths):
    scan = partial(selective_scan, offsets=offsets_of(lengths), backend=backend)
    y, *gradients = output_and_gradients(scan, scan_inputs(0, 5, 2))
    assert y.shape == (0, 5)
    assert not any(gradient.any() for gradient in gradients)


def test_thread_count_changes_no_bit():
    scan = partial(selective_scan, offsets=offsets_of([2100, 2200]), backend="numba")
    assert_ignores_thread_count(scan, scan_inputs(4300, 130, 4))


@pytest.mark.parametrize("backend", BACKENDS)
def test_backward_keeps_no_state_for_each_row(backend):
    inputs = scan_inputs(2048, 64, 16)
    scan = partial(selective_scan, offsets=offsets_of([2048]), backend=backend)
    assert saved_bytes(scan, inputs) < 3 * inputs[0].nbytes


@pytest.mark.parametrize("position", range(1, 7))
def test_rejects_a_wrong_shape(position):
    inputs = scan_inputs(6, 4, 2)
    inputs[position] = inputs[position][1:]
    with pytest.raises(ValueError, match="has shape"):
        selective_scan(*inputs, offsets_of([6]), backend="numba")


@pytest.mark.parametrize("offsets", [[0, 7], [1, 6], [0, 4, 3, 6], [0.0, 6.0], [[0, 6]], []])
def test_rejects_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets must"):
        selective_scan(*scan_inputs(6, 4, 2), torch.tensor(offsets), backend="numba")
