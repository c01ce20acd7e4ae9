"""What every model provides, whether it is built in or the user's own. Nothing here loads torch."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, cast

from pydantic import BeforeValidator, Field, SerializeAsAny

from feast.config.model import ModelSettings, model_named
from feast.config.schema import Config
from feast.config.training import LossSettings
from preprocess.capture import Task
from preprocess.extensions import configured, name_in
from preprocess.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from feast.data.samplers import Sampler

ParameterGroup = Literal["body", "blocks", "head", "image_encoder"]
IMAGE_HEAD = "image_head"  # the layers that `image_features.role: input` adds to a network
# In pretraining, these outputs take the place of the classes, so that any network can be pretrained.
_DISTILLED = tuple(f"image feature {number}" for number in range(64))


@dataclass(frozen=True)
class Prediction:
    """What a network returns if it has more to give than logits."""

    logits: "Tensor"  # [N, classes]; in classification [clouds, classes]
    extras: Mapping[str, "Tensor"] = field(default_factory=dict)  # for `Model.extra_losses`
    image_logits: "Tensor | None" = None  # in training, the image head's, for the points that it is given

    @classmethod
    def of(cls, output: "Tensor | Prediction") -> "Prediction":
        return output if isinstance(output, Prediction) else cls(output)


class Model(ModelSettings):
    """A subclass's fields are the keys of the config's `model` section."""

    # Titles for the report's curves of the terms that `extra_losses` logs
    curve_titles: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def network(self, blueprint: "Blueprint") -> "nn.Module":
        """A module that takes a batch, and returns each point's logits or a `Prediction`."""

    def sampler(self, config: Config) -> "Sampler":
        from feast.data.patches import PatchSampler
        from feast.data.samplers import voxel_sampler

        return PatchSampler(config, voxels) if (voxels := config.patches.voxels) else voxel_sampler(config)

    def extra_losses(
        self, extras: Mapping[str, "Tensor"], settings: LossSettings, done: float
    ) -> dict[str, tuple["Tensor", "Tensor"]]:
        """By name, a number to log and a number to add to the loss. `done` is the share of steps taken."""
        return {name: (value, value) for name, value in extras.items()}

    def parameter_group(self, name: str) -> ParameterGroup:
        """`train.block_lr_scale` and `train.image_lr_scale` apply by group, and Muon spares the head."""
        return "head" if name.startswith("head.") else "body"

    def migrated_name(self, name: str, format_version: int) -> str:
        """Today's name of a tensor in a weights file of that format."""
        return name


class Blueprint(Settings):
    """All that decides a network's shape. It is stored with the weights."""

    model: Annotated[
        SerializeAsAny[Model],
        BeforeValidator(lambda values: configured(model_named(name_in(values)), values)),
    ]
    task: Task
    image_architecture: str | None
    levels: int
    neighbours: int
    features: tuple[str, ...]
    classes: tuple[str, ...]
    categories: int
    image_width: int = 0  # channels that an image head reads; 0: there is none
    image_weights: Path | None = Field(default=None, exclude=True)  # for a new network

    @classmethod
    def of(cls, config: Config, image_architecture: str | None = None, image_width: int = 0) -> "Blueprint":
        """A path to the image encoder is left out, since the weights move to other machines."""
        return cls(
            model=config.model.model_dump(exclude={"image_encoder"}),  # type: ignore[arg-type]
            task=config.source.task,
            image_architecture=image_architecture,
            levels=config.voxelize.levels,
            neighbours=config.neighbors.k,
            features=config.features,
            classes=_DISTILLED if config.pretrains else tuple(config.source.class_map.names),
            categories=len(config.source.categories),
            image_width=image_width,
        )

    def network(self) -> "nn.Module":
        from feast.models.image_head import add_image_head
        from feast.nn import swap_layers

        network = self.model.network(self)
        if self.image_width:
            add_image_head(network, self)
        return swap_layers(network)

    def parameter_group(self, name: str) -> ParameterGroup:
        return "image_encoder" if name.startswith(f"{IMAGE_HEAD}.") else self.model.parameter_group(name)


def model_of(config: Config) -> Model:
    return cast(Model, config.model)  # `model_named` has seen to it
