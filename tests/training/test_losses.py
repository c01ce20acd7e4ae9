from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from feast.config.load import resolve_configs
from feast.config.training import LossSettings
from feast.models.base import Prediction
from feast.training import losses


def objective(prediction, classes, settings):
    names = {number: f"class {number}" for number in range(prediction.logits.shape[1])}
    written = {"preset": "folder-feast", "dataset": {"classes": names}, "loss": settings.model_dump()}
    return losses.objective(prediction, classes, resolve_configs(written)[0])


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
    ours = objective(Prediction(logits.T), classes, LossSettings())["lovasz"]
    defined = lovasz_by_definition(logits.softmax(0), classes)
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
        Prediction(logits, {"cosine_range": torch.tensor([-0.5]), "cosine_points": torch.tensor([0.1])}),
        classes,
        weights,
    )["loss"]
    entropy = functional.cross_entropy(logits, classes, torch.tensor([1.0, 5, 2]), ignore_index=-1)
    assert loss.item() == pytest.approx(2 * entropy.item() + 3 * (0.5 + 4 * 0.25) + 7 * (0.1 + 4 * 0.01))


def test_a_frame_without_labels_gives_zero_and_not_nan():
    logits = torch.randn(5, 3, requires_grad=True)
    loss = objective(Prediction(logits), torch.full((5,), -1), LossSettings())["loss"]
    loss.backward()
    assert loss == 0 and not logits.grad.any()


def test_label_smoothing_equals_pytorchs():
    torch.manual_seed(0)
    logits, classes, weights = torch.randn(50, 3), torch.randint(-1, 3, (50,)), (1.0, 5.0, 2.0)
    ours = objective(
        Prediction(logits), classes, LossSettings(lovasz=0, label_smoothing=0.2, class_weights=weights)
    )
    theirs = functional.cross_entropy(
        logits, classes, torch.tensor(weights), ignore_index=-1, label_smoothing=0.2
    )
    torch.testing.assert_close(ours["loss"], theirs)


def test_poly_focal_is_torchvisions_focal_loss_and_a_cubic_term():
    torch.manual_seed(0)
    logits, classes = 3 * torch.randn(50, 4), torch.randint(4, (50,))
    targets = functional.one_hot(classes, 4).float()
    expected = (sigmoid_focal_loss(logits, targets) + (targets - logits.sigmoid()).abs() ** 3).mean()
    settings = LossSettings(cross_entropy=0, lovasz=0, poly_focal=1)
    torch.testing.assert_close(objective(Prediction(logits), classes, settings)["loss"], expected)
