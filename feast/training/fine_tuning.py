"""Start from another run's weights."""

import logging

from torch import Tensor, nn

from feast.models.base import Blueprint
from feast.models.weights import WeightsFile
from preprocess.formats.columns import canonical_names

_log = logging.getLogger(__name__)


def start_from(file: WeightsFile, model: nn.Module, blueprint: Blueprint) -> None:
    """Layers that depend on the classes or the input features start afresh if those differ.

    So do the few that a changed setting, such as the camera, gives another shape.
    """
    path, before, weights = file.path, file.blueprint, file.weights
    own = model.state_dict()
    fresh = set()
    if before.classes != blueprint.classes:
        fresh |= _depending_on(blueprint, own, classes=(*blueprint.classes, "another"))
    if canonical_names(before.features, path) != canonical_names(blueprint.features, path):
        fresh |= _depending_on(blueprint, own, features=(*blueprint.features, "another"))
    if before.task != blueprint.task or before.categories != blueprint.categories:
        fresh |= {name for name in own if blueprint.model.parameter_group(name) == "head"}
    taken = {
        name: value
        for name, value in weights.items()
        if name in own and name not in fresh and value.shape == own[name].shape
    }
    model.load_state_dict(taken, strict=False)
    new = sorted({name.rpartition(".")[0] for name in own if name not in taken})
    _log.info(
        "starting from %s; new layers: %s", path, ", ".join(new[:8]) + (" ..." if new[8:] else "") or "none"
    )


def _depending_on(blueprint: Blueprint, own: dict[str, Tensor], **change: object) -> set[str]:
    """The tensors whose shape that change of the blueprint would alter."""
    other = blueprint.model_copy(update=change).network().state_dict()
    return {name for name, value in own.items() if other[name].shape != value.shape}
