"""The paper's objective (Eq. 12-13)."""

import torch
from torch import Tensor
from torch.nn import functional

from feast.config.model import LossSettings
from feast.models.prediction import Prediction


def objective(prediction: Prediction, classes: Tensor, settings: LossSettings) -> dict[str, Tensor]:
    """`loss`, and its parts for the curves. Points of class -1 take no part."""
    labelled = (classes >= 0).nonzero().squeeze(1)
    # Classes along the first axis: every sort and sum below then runs along contiguous memory.
    log_probabilities = prediction.logits.index_select(0, labelled).T.contiguous().log_softmax(dim=0)
    classes = classes[labelled]
    weights = log_probabilities.new_tensor(settings.class_weights or [1.0] * len(log_probabilities))[classes]
    own = log_probabilities.gather(0, classes.unsqueeze(0)).squeeze(0)
    terms = {
        "cross_entropy": -(own * weights).sum() / weights.sum().clamp_min(1e-12),
        "lovasz": lovasz_softmax(log_probabilities.exp(), classes),
    }
    loss = settings.cross_entropy * terms["cross_entropy"] + settings.lovasz * terms["lovasz"]
    if prediction.cosines:
        for name, cosines, weight in (
            ("cosine_range", prediction.cosines.voxel_range, settings.orthogonal_range),
            ("cosine_points", prediction.cosines.with_points, settings.orthogonal_points),
        ):
            if cosines is not None:
                terms[name] = cosines.abs().mean()
                squared = cosines.square().mean()
                loss = loss + weight * (
                    settings.orthogonal_absolute * terms[name] + settings.orthogonal_squared * squared
                )
    return {"loss": loss, **terms}


def lovasz_softmax(probabilities: Tensor, classes: Tensor) -> Tensor:
    """Mean over the classes present of the Lovász extension of 1 - IoU. `probabilities` is [classes, N]."""
    present = torch.bincount(classes, minlength=len(probabilities)).nonzero()
    truth = classes == present
    errors = (truth.to(probabilities.dtype) - probabilities.index_select(0, present.squeeze(1))).abs()
    with torch.no_grad():
        order = errors.argsort(dim=1, descending=True, stable=True)
        hits = truth.gather(1, order).cumsum(dim=1).double()
        total, taken = hits[:, -1:], torch.arange(1, len(classes) + 1, device=classes.device)
        jaccard = taken / (total + taken - hits)
        slopes = torch.diff(functional.pad(jaccard, (1, 0)), dim=1).to(errors.dtype)
        slopes = torch.empty_like(slopes).scatter_(1, order, slopes)
    return (errors * slopes).sum() / max(len(present), 1)
