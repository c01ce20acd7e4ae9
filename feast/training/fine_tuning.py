"""Start from another run's weights."""

import logging
from pathlib import Path

from torch import Tensor

from feast.models.blueprint import Blueprint
from feast.models.catalogue import Network, build_network
from feast.training.checkpoints import read_weights
from preprocess.formats.columns import canonical_names

_log = logging.getLogger(__name__)


def start_from(path: Path, model: Network, blueprint: Blueprint) -> None:
    """Layers that depend on the classes or the input features start afresh if those differ.

    So do the few that a changed setting, such as the camera, gives another shape.
    """
    before, weights = read_weights(path)
    own = model.state_dict()
    fresh = set()
    if before.classes != blueprint.classes:
        fresh |= _depending_on(blueprint, own, classes=(*blueprint.classes, "another"))
    if canonical_names(before.features, path) != list(blueprint.features):
        fresh |= _depending_on(blueprint, own, features=(*blueprint.features, "another"))
    if before.task != blueprint.task or before.categories != blueprint.categories:
        fresh |= {name for name in own if name.startswith("head.")}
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
    other = build_network(blueprint.model_copy(update=change)).state_dict()
    return {name for name, value in own.items() if other[name].shape != value.shape}
