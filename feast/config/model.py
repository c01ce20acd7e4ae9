"""What the config and the cache need to know of a model. `feast.models.base.Model` adds the rest."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from preprocess.extensions import Component, is_reference, load_reference, subclass_named
from preprocess.geometry.columns import COLUMN_LEVELS
from preprocess.settings import Settings
from preprocess.stages.serialize import CachedOrder

if TYPE_CHECKING:
    from feast.config.schema import Config

MODELS = Path(str(files("feast"))) / "models"
Order = Literal[CachedOrder, "feature", "random"]


@dataclass(frozen=True)
class Inputs:
    """What a model's batches hold besides the points."""

    voxel_levels: bool = True
    orders: tuple[Order, ...] = ()  # of each level's voxels
    columns: float | None = None  # edge of the vertical columns whose heights follow the features
    height_in_voxel: bool = False  # from 0 to 1, as the last feature
    relative_intensity: bool = False  # divided by its frame's mean
    object_size: bool = True  # whether anything tells how large an object is
    range_image: bool = False
    camera: bool = False
    image_encoder: str | None = None  # a timm model's name or folder
    pretrained: bool = True
    image_resize: float = 1.0
    image_stride: int = 8
    image_features: bool = False  # cached ones in place of the camera's images; the config decides this

    @property
    def added_features(self) -> int:
        """Columns that follow the cache's features."""
        return 2 * COLUMN_LEVELS * bool(self.columns) + self.height_in_voxel

    @property
    def cached_orders(self) -> tuple[CachedOrder, ...]:
        return tuple(sorted({order for order in self.orders if order != "feature" and order != "random"}))


class ModelSettings(Component):
    variants: ClassVar[tuple[str, ...]] = ()  # a built-in model's other names, as <folder>-<variant>

    def inputs(self) -> Inputs:
        return Inputs()

    def cached_stages(self, config: "Config") -> Mapping[str, Settings | None]:
        """The stages that the batches are made from, with their settings where the model decides them."""
        inputs, reused = self.inputs(), not config.augment.always_rebuilds
        wanted = {
            "voxelize": True,
            "neighbors": inputs.camera and reused,
            "range_images": inputs.range_image,
            "correspondences": inputs.camera,
            "serialize": inputs.cached_orders and reused,
        }
        return {name: None for name in wanted if wanted[name]}

    def check(self, config: "Config") -> None:
        """Raise a ValueError if the other sections do not suit the model."""
        if config.source.task != "scenes":
            raise ValueError(f"{self.name} labels scenes; choose a preset made for {config.dataset.name}")

    def inherited(self, *, same_task: bool) -> dict[str, Any]:
        """The settings that a run which starts from this model's weights takes over."""
        return self.model_dump(mode="json")

    def activation_bytes(self, levels: int) -> tuple[float, Sequence[float]]:
        """Peak memory in training, for a point and for a voxel of each level. For `train.max_gigabytes`."""
        return 2000, [5000 * (level + 1) for level in range(levels)]

    @abstractmethod
    def sampler(self, config: "Config") -> Any:
        """The `feast.data.samplers.Sampler` that makes its batches."""


def built_in_models() -> list[str]:
    return sorted(path.parent.name for path in MODELS.glob("*/__init__.py"))


def model_named(name: str) -> type[ModelSettings]:
    if is_reference(name):
        return subclass_named(name, load_reference("feast.models.base:Model"))
    folder = name.partition("-")[0]
    kind = load_reference(f"feast.models.{folder}:MODEL") if folder in built_in_models() else None
    if not kind or name not in (folder, *kind.variants):
        raise ValueError(f"name is {name!r}; choose from {', '.join(built_in_models())}, or module:attribute")
    return kind
