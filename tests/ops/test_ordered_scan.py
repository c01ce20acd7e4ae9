from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mambapy.mamba import MambaBlock, MambaConfig
from torch.nn import functional

from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from tests.ops.comparison import (
    BACKENDS,
    assert_agree,
    assert_ignores_thread_count,
    output_and_gradients,
    saved_bytes,
)
from tests.ops.mambapy_oracle import direction_weights, offsets_of


def three_orders(sizes):
    clouds = torch.arange(sum(sizes)).split(sizes)
    sequence = torch.cat([rows[torch.randperm(len(rows))] for rows in clouds for _ in range(3)])
    return {"sequence": sequence, "offsets": 3 * offsets_of(sizes)}


def mixer_inputs(points, width, states, rank):
    return [
        torch.randn(points, width),
        *direction_weights(width, states, rank),
        *direction_weights(width, states, rank),
    ]


def mix(x, *weights, sequence, offsets, backend="numba"):
    return bidirectional_scan(
        x, sequence, offsets, ScanWeights(*weights[:7]), ScanWeights(*weights[7:]), backend=backend
    )


def mambapy_block(ordered, weights):
    """A whole MambaBlock whose outer projections are identities and whose gate is constant."""
    width, states = weights.A.shape
    config = MambaConfig(
        width, 1, dt_rank=weights.dt_proj.shape[1], d_state=states, expand_factor=1, bias=True
    )
    identity, zeros = torch.eye(width), torch.zeros(width)
    parameters = {
        "in_proj.weight": torch.cat([identity, 0 * identity]),
        "in_proj.bias": torch.cat([zeros, zeros + 1]),
        "conv1d.weight": weights.conv_weight[:, None],
        "conv1d.bias": weights.conv_bias,
        "x_proj.weight": weights.x_proj,
        "dt_proj.weight": weights.dt_proj,
        "dt_proj.bias": weights.dt_bias,
        "A_log": torch.log(-weights.A),
        "D": weights.D,
        "out_proj.weight": identity / functional.silu(torch.tensor(1.0)),
        "out_proj.bias": zeros,
    }
    return torch.func.functional_call(MambaBlock(config), parameters, ordered[None], strict=True)[0]


def mambapy_mix(x, *weights, sequence, offsets):
    y = torch.zeros_like(x)
    for rows in filter(len, sequence.split(offsets.diff().tolist())):
        for order, direction in (rows, weights[:7]), (rows.flip(0), weights[7:]):
            y = y.index_add(0, order, mambapy_block(x[order], ScanWeights(*direction)))
    return y


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("sizes", "width", "states", "rank"),
    [([1], 1, 1, 1), ([0, 21, 22, 0, 43, 1], 16, 8, 1), ([50], 100, 16, 19), ([700, 900, 3], 24, 5, 2)],
)
def test_matches_mambapy_on_each_cloud_alone(backend, sizes, width, states, rank):
    orders, inputs = three_orders(sizes), mixer_inputs(sum(sizes), width, states, rank)
    assert_agree(
        partial(mix, backend=backend, **orders), partial(mambapy_mix, **orders), inputs, torch.float32
    )


@given(
    st.lists(st.integers(0, 140), min_size=1, max_size=4),
    st.integers(1, 50),
    st.integers(1, 18),
    st.integers(1, 5),
)
def test_any_sequence_matches_the_reference(lengths, width, states, rank):
    torch.manual_seed(0)
    orders = {"sequence": torch.randint(40, (sum(lengths),)), "offsets": offsets_of(lengths)}
    assert_agree(
        partial(mix, **orders),
        partial(mix, backend="reference", **orders),
        mixer_inputs(40, width, states, rank),
    )


def test_large_inputs_match_the_reference():
    x, *weights = mixer_inputs(100, 16, 8, 1)
    orders = three_orders([100])
    assert_agree(partial(mix, **orders), partial(mix, backend="reference", **orders), [100 * x, *weights])


def test_strided_arguments_match_dense_ones():
    x, *weights = mixer_inputs(40, 32, 4, 2)
    strided = [torch.stack([tensor, tensor], dim=-1)[..., 0] for tensor in (x, *weights)]
    operator = partial(mix, **three_orders([40]))
    torch.testing.assert_close(
        output_and_gradients(operator, strided), output_and_gradients(operator, [x, *weights])
    )


def test_thread_count_changes_no_bit():
    assert_ignores_thread_count(partial(mix, **three_orders([900, 700, 800])), mixer_inputs(2400, 32, 8, 1))


def test_sequences_that_share_rows_do_not_race():
    orders = {"sequence": torch.randint(50, (40_000,)), "offsets": offsets_of([10_000] * 4)}
    assert_ignores_thread_count(partial(mix, **orders), mixer_inputs(50, 16, 2, 1))


def test_backward_keeps_less_than_one_gathered_copy():
    inputs = mixer_inputs(2000, 64, 16, 2)
    assert saved_bytes(partial(mix, **three_orders([2000])), inputs) < 2 * inputs[0].nbytes


@pytest.mark.parametrize("position", range(1, 15))
def test_rejects_a_wrong_shape(position):
    inputs = mixer_inputs(6, 4, 2, 1)
    inputs[position] = inputs[position][1:]
    with pytest.raises(ValueError, match=r"has shape|x_proj has"):
        mix(*inputs, **three_orders([6]))


@pytest.mark.parametrize("sequence", [[0, 6], [-1, 0], [0.0, 1.0]])
def test_rejects_a_bad_sequence(sequence):
    with pytest.raises(ValueError, match="sequence"):
        mix(*mixer_inputs(6, 4, 2, 1), sequence=torch.tensor(sequence), offsets=offsets_of([2]))
