from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from feast.config.model import LossSettings
from feast.models.fusion import Cosines
from feast.models.prediction import Prediction
from feast.training.losses import lovasz_softmax, objective


def lovasz_by_definition(probabilities, classes):
    """The integral, over thresholds, of the Jaccard loss of the points whose error passes the threshold."""
    losses = []
    for number in classes.unique():
        truth = classes == number
        errors = (truth.float() - probabilities[number]).abs()
        levels = [0, *errors.sort().values]
        losses.append(
            sum(
                (high - low) * (errors >= high).sum() / (truth | (errors >= high)).sum()
                for low, high in pairwise(levels)
            )
        )
    return sum(losses) / len(losses)


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_lovasz_and_its_gradient_follow_the_definition(seed, count):
    torch.manual_seed(seed)
    logits, classes = torch.randn(4, count, requires_grad=True), torch.randint(3, (count,))
    ours, defined = (loss(logits.softmax(0), classes) for loss in (lovasz_softmax, lovasz_by_definition))
    torch.testing.assert_close(ours, defined)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(defined, logits))


def test_the_objective_is_the_weighted_sum():
    torch.manual_seed(0)
    logits, classes = torch.randn(50, 3), torch.randint(-1, 3, (50,))
    weights = LossSettings(
        cross_entropy=2,
        lovasz=0,
        class_weights=(1, 5, 2),
        orthogonal_range=3,
        orthogonal_points=7,
        orthogonal_squared=4,
    )
    loss = objective(
        Prediction(logits, Cosines(torch.tensor([-0.5]), torch.tensor([0.1]))), classes, weights
    )["loss"]
    entropy = functional.cross_entropy(logits, classes, torch.tensor([1.0, 5, 2]), ignore_index=-1)
    assert loss.item() == pytest.approx(2 * entropy.item() + 3 * (0.5 + 4 * 0.25) + 7 * (0.1 + 4 * 0.01))


def test_a_frame_without_labels_gives_zero_and_not_nan():
    logits = torch.randn(5, 3, requires_grad=True)
    loss = objective(Prediction(logits, None), torch.full((5,), -1), LossSettings())["loss"]
    loss.backward()
    assert loss == 0 and not logits.grad.any()
