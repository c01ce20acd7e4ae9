"""The training objective."""

import torch
from torch import Tensor
from torch.nn import functional

from feast.config.model import LossSettings
from feast.models.prediction import Prediction

_AUXILIARY_FIRST, _AUXILIARY_DECAY = 0.25, 0.003  # DeLA's schedule
_FOCAL_ALPHA = 0.25


def objective(
    prediction: Prediction, classes: Tensor, settings: LossSettings, done: float = 0.0
) -> dict[str, Tensor]:
    """`loss`, and its parts for the curves. Class -1 takes no part. `done` is the share of steps taken."""
    labelled = (classes >= 0).nonzero().squeeze(1)
    # Classes along the first axis: every sort and sum below then runs along contiguous memory.
    logits, classes = prediction.logits.index_select(0, labelled).T.contiguous(), classes[labelled]
    log_probabilities, terms = logits.log_softmax(dim=0), {}
    if settings.cross_entropy:
        terms["cross_entropy"] = _cross_entropy(log_probabilities, classes, settings)
    if settings.lovasz:
        terms["lovasz"] = lovasz_softmax(log_probabilities.exp(), classes)
    if settings.poly_focal:
        terms["poly_focal"] = _poly_focal(logits, classes)
    loss = torch.stack([getattr(settings, name) * value for name, value in terms.items()]).sum()
    if prediction.auxiliary is not None:
        terms["auxiliary"] = prediction.auxiliary
        loss = loss + _AUXILIARY_FIRST * _AUXILIARY_DECAY**done * prediction.auxiliary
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


def _cross_entropy(log_probabilities: Tensor, classes: Tensor, settings: LossSettings) -> Tensor:
    weights = log_probabilities.new_tensor(settings.class_weights or [1.0] * len(log_probabilities))
    total = (log_probabilities.gather(0, classes.unsqueeze(0)).squeeze(0) * weights[classes]).sum()
    if settings.label_smoothing:
        total = total.lerp((log_probabilities.sum(dim=1) * weights).mean(), settings.label_smoothing)
    return -total / weights[classes].sum().clamp_min(1e-12)


def _poly_focal(logits: Tensor, classes: Tensor) -> Tensor:
    truth = classes == torch.arange(len(logits), device=logits.device).unsqueeze(1)
    signed = torch.where(truth, logits, -logits)
    miss, balance = torch.sigmoid(-signed), torch.where(truth, _FOCAL_ALPHA, 1 - _FOCAL_ALPHA)
    return (balance * miss**2 * functional.softplus(-signed) + miss**3).sum() / max(logits.numel(), 1)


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
