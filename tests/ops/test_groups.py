from functools import partial

import pytest
import torch

from feast.ops.groups import group_max, group_rows, group_spread, run_max
from tests.ops.comparison import BACKENDS, assert_agree

SHAPES = [(1, 1, 1, 1), (40, 17, 12, 19), (30, 50, 5, 32)]


@pytest.mark.parametrize(("size", "count", "k", "width"), SHAPES)
def test_gathering_agrees_with_the_formulas(size, count, k, width):
    groups, inputs = torch.randint(size, (count, k)), [torch.randn(size, width), torch.randn(count, width)]
    assert_agree(
        lambda rows, shifts: group_rows(rows, groups, shifts),
        lambda rows, shifts: (rows[groups] + shifts[:, None]).flatten(0, 1),
        inputs,
    )
    assert_agree(
        lambda rows, centres: group_spread(rows, groups, centres, backend="numba"),
        lambda rows, centres: ((rows[groups] - centres[:, None]) ** 2).mean(dim=1),
        inputs,
    )


@pytest.mark.parametrize(("size", "count", "k", "width"), SHAPES)
def test_maxima_agree_with_the_reference_even_on_ties(size, count, k, width):
    grouped = partial(group_max, groups=torch.randint(size, (count, k)))
    for operator, length in (grouped, size), (partial(run_max, k=k), count * k):
        rows = torch.randn(length, width).round()
        assert_agree(partial(operator, backend="numba"), partial(operator, backend="reference"), [rows])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_maximum_keeps_nan(backend):
    assert run_max(torch.tensor([[1.0], [torch.nan], [2.0]]), 3, backend=backend).isnan().all()


@pytest.mark.parametrize("groups", [[[3]], [[-1]], [[]], [0]])
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match="groups"):
        group_max(torch.ones(3, 2), torch.tensor(groups, dtype=torch.int64), backend="numba")
