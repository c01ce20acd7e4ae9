"""The training objective."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import cast

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from feast.config.schema import Config
from feast.config.training import Fraction, LossSettings
from feast.data.batch import Batch, Clouds, to_device
from feast.models.base import Prediction, model_of
from feast.ops.layers import gather_rows
from feast.ops.layers.lovasz import lovasz_slopes
from feast.training.distillation import distillation
from preprocess.errors import InputError
from preprocess.extensions import Component

_FOCAL_ALPHA = 0.25


@dataclass(frozen=True)
class ScoredPoints:
    """The N labelled points of a batch, which may be none. In classification, its objects."""

    logits: Tensor  # [N, classes] float32
    log_probabilities: Tensor  # [N, classes]
    classes: Tensor  # [N]
    present: Tensor  # the classes that occur
    class_weights: Tensor  # [classes]


class Loss(Component):
    """A term of the objective. A subclass's fields are its settings."""

    weight: NonNegativeFloat = 1.0

    @abstractmethod
    def __call__(self, points: ScoredPoints) -> Tensor:
        """One number, without the weight."""


class CrossEntropy(Loss):
    smoothing: Fraction = 0.0

    def __call__(self, points: ScoredPoints) -> Tensor:
        by_class, classes, weights = points.log_probabilities.T, points.classes, points.class_weights
        total = (by_class.gather(0, classes.unsqueeze(0)).squeeze(0) * weights[classes]).sum()
        if self.smoothing:
            total = total.lerp((by_class.sum(dim=1) * weights).mean(), self.smoothing)
        return -total / weights[classes].sum().clamp_min(1e-12)


class Lovasz(Loss):
    """The mean, over the classes present, of the Lovász extension of 1 - IoU."""

    def __call__(self, points: ScoredPoints) -> Tensor:
        probabilities = points.log_probabilities.T.index_select(0, points.present).exp()
        truth = points.classes == points.present[:, None]
        errors = (truth.to(probabilities.dtype) - probabilities).abs()
        return (errors * lovasz_slopes(errors, truth)).sum() / max(len(truth), 1)


class PolyFocal(Loss):
    def __call__(self, points: ScoredPoints) -> Tensor:
        logits = points.logits.T
        truth = points.classes == torch.arange(len(logits), device=logits.device).unsqueeze(1)
        signed = torch.where(truth, logits, -logits)
        miss, balance = torch.sigmoid(-signed), torch.where(truth, _FOCAL_ALPHA, 1 - _FOCAL_ALPHA)
        return (balance * miss**2 * functional.softplus(-signed) + miss**3).sum() / max(logits.numel(), 1)


def losses_of(settings: LossSettings) -> dict[str, Loss]:
    """By the name of its curve: those that the config's keys ask for, and then the user's own."""
    losses: dict[str, Loss] = {}
    for loss in (
        CrossEntropy(name="cross_entropy", weight=settings.cross_entropy, smoothing=settings.label_smoothing),
        Lovasz(name="lovasz", weight=settings.lovasz),
        PolyFocal(name="poly_focal", weight=settings.poly_focal),
        *cast(tuple[Loss, ...], settings.terms),
    ):
        if loss.weight:
            name = loss.name.rpartition(":")[2]
            losses[f"{name}_{len(losses)}" if name in (*losses, "loss") else name] = loss
    return losses


def batch_objective(prediction: Prediction, batch: Clouds, config: Config, done: float) -> dict[str, Tensor]:
    """With what the batch's image features add. `batch` is on the CPU."""
    seen = batch.image_features if isinstance(batch, Batch) else None
    if config.pretrains:
        return distillation(prediction.logits, seen)
    terms = objective(prediction, batch.classes, config, done)
    if config.image_features.role == "input":
        terms["image_head"] = terms["loss"].new_zeros(())
        if seen and prediction.image_logits is not None:
            opinion = Prediction(prediction.image_logits)
            terms["image_head"] = objective(opinion, batch.classes[seen.points], config)["loss"]
        terms["loss"] = terms["loss"] + terms["image_head"]
    return terms


def objective(
    prediction: Prediction, classes: Tensor, config: Config, done: float = 0.0
) -> dict[str, Tensor]:
    """`loss`, and its parts for the curves. `done` is the share of steps taken."""
    _check_logits(prediction.logits, (len(classes), len(config.source.class_map.ids)), config.model.name)
    points, losses = scored_points(prediction.logits, classes, config.loss), losses_of(config.loss)
    terms = {name: loss(points) for name, loss in losses.items()}
    for name, value in terms.items():
        if not isinstance(value, Tensor) or value.ndim:
            raise InputError(
                f"{losses[name].name} must return one number as a tensor, such as `errors.mean()`."
            )
    total = torch.stack([losses[name].weight * value for name, value in terms.items()]).sum()
    for name, (logged, added) in model_of(config).extra_losses(prediction.extras, config.loss, done).items():
        terms[f"model_{name}" if name in (*losses, "loss") else name], total = logged, total + added
    return {"loss": total, **terms}


def _check_logits(logits: object, wanted: tuple[int, int], model: str) -> None:
    if not isinstance(logits, Tensor):
        raise InputError(f"{model} returned a {type(logits).__name__}. Return logits or a feast.Prediction.")
    if (shape := tuple(logits.shape)) != wanted:
        remedy = (
            "a column for each of `blueprint.classes`."
            if shape[:1] == wanted[:1]
            else "a row for each point. From a row for each voxel, take `logits[batch.point_to_voxel]`."
        )
        raise InputError(f"{model} returned logits of shape {shape}, and {wanted} is needed: {remedy}")


def scored_points(logits: Tensor, classes: Tensor, settings: LossSettings) -> ScoredPoints:
    """Class -1 takes no part. `classes` is on the CPU, so that choosing by it waits for no device."""
    labelled = (classes >= 0).nonzero().squeeze(1)
    present = torch.bincount(classes[labelled]).nonzero().squeeze(1)
    weights = torch.tensor(settings.class_weights or [1.0] * logits.shape[1])
    labelled, *on_device = to_device([labelled, classes[labelled], present, weights], logits.device)
    # Stored class by class: every sort and sum over points then runs along contiguous memory.
    by_class = gather_rows(logits, labelled).T.float().contiguous()
    return ScoredPoints(by_class.T, by_class.log_softmax(dim=0).T, *on_device)
