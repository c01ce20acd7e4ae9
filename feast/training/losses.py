"""The training objective."""

import torch
from torch import Tensor
from torch.nn import functional

from feast.config.model import LossSettings
from feast.data.batch import to_device
from feast.models.prediction import Prediction
from feast.ops.layers.lovasz import lovasz_slopes

_AUXILIARY_FIRST, _AUXILIARY_DECAY = 0.25, 0.003  # DeLA's schedule
_FOCAL_ALPHA = 0.25


def objective(
    prediction: Prediction, classes: Tensor, settings: LossSettings, done: float = 0.0
) -> dict[str, Tensor]:
    """`loss`, and its parts for the curves. `done` is the share of steps taken.

    Class -1 takes no part. `classes` is on the CPU, so that choosing by it does not wait for the device.
    """
    labelled = (classes >= 0).nonzero().squeeze(1)
    present = torch.bincount(classes[labelled]).nonzero().squeeze(1)
    weights = torch.tensor(settings.class_weights or [1.0] * prediction.logits.shape[1])
    labelled, classes, present, weights = to_device(
        [labelled, classes[labelled], present, weights], prediction.logits.device
    )
    # Classes along the first axis: every sort and sum below then runs along contiguous memory.
    logits = prediction.logits.index_select(0, labelled).T.float().contiguous()
    log_probabilities, terms = logits.log_softmax(dim=0), {}
    if settings.cross_entropy:
        terms["cross_entropy"] = _cross_entropy(log_probabilities, classes, weights, settings.label_smoothing)
    if settings.lovasz:
        terms["lovasz"] = lovasz_softmax(
            log_probabilities.index_select(0, present).exp(), classes == present[:, None]
        )
    if settings.poly_focal:
        terms["poly_focal"] = _poly_focal(logits, classes)
    loss = torch.stack([getattr(settings, name) * value for name, value in terms.items()]).sum()
    if prediction.auxiliary is not None:
        terms["auxiliary"] = prediction.auxiliary.float()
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


def _cross_entropy(log_probabilities: Tensor, classes: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    total = (log_probabilities.gather(0, classes.unsqueeze(0)).squeeze(0) * weights[classes]).sum()
    if smoothing:
        total = total.lerp((log_probabilities.sum(dim=1) * weights).mean(), smoothing)
    return -total / weights[classes].sum().clamp_min(1e-12)


def _poly_focal(logits: Tensor, classes: Tensor) -> Tensor:
    truth = classes == torch.arange(len(logits), device=logits.device).unsqueeze(1)
    signed = torch.where(truth, logits, -logits)
    miss, balance = torch.sigmoid(-signed), torch.where(truth, _FOCAL_ALPHA, 1 - _FOCAL_ALPHA)
    return (balance * miss**2 * functional.softplus(-signed) + miss**3).sum() / max(logits.numel(), 1)


def lovasz_softmax(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Mean over classes of the Lovász extension of 1 - IoU. Both are [classes present, N]."""
    errors = (truth.to(probabilities.dtype) - probabilities).abs()
    return (errors * lovasz_slopes(errors, truth)).sum() / max(len(truth), 1)
