"""Point Cloud Mamba as the config, the cache and the trainer see it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from feast.config.model import Inputs
from feast.config.schema import Config
from feast.config.training import LossSettings
from feast.models.base import Blueprint, Model, ParameterGroup
from preprocess.capture import NORMAL, Task
from preprocess.geometry.pyramid import PyramidShape
from preprocess.settings import Settings
from preprocess.stages.sampling import SamplingSettings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from feast.data.samplers import Sampler

# By layer. A Consistent Traverse variant is named by its axes, the fastest first.
PointOrder = Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx", "hilbert", "z", "z-trans"]
ORDERS: tuple[PointOrder, ...] = get_args(PointOrder)
TRAVERSALS = ORDERS[:6]

_LAYERS, _TINY_LAYERS = (1, 2, 2, 4), (1, 1, 2, 2)
_RATIOS = {"classification": (1, 2, 2, 2), "parts": (2, 2, 2, 2), "scenes": (4, 4, 2, 2)}
HEIGHT = "height above the foot"  # no field of a file has this name
_OBJECT_GRID, _SCENE_GRID = 0.02, 0.04
_NEIGHBOURS, _DELA_NEIGHBOURS = 12, 24
_AUXILIARY_FIRST, _AUXILIARY_DECAY = 0.25, 0.003  # DeLA's schedule
_SHAPE_FOR_ANY_TASK = {"name", "size", "height", "prompts", "coordinate_embedding", "serialization"}


@dataclass(frozen=True)
class PcmWidths:
    encoder: tuple[int, ...]  # the embedding, then the four stages
    decoder: tuple[int, ...]  # coarse to fine
    classifier: tuple[int, ...] = (512, 256)
    context: int = 64
    prompt: int = 384
    dela: int = 64
    state: int = 16

    def narrowed(self) -> "PcmWidths":
        return replace(
            _SMALL,
            encoder=tuple(max(width // 12, 16) for width in self.encoder),
            decoder=tuple(max(width // 6, 32) for width in self.decoder),
        )


_TINY = PcmWidths((192, 192, 192, 384, 384), (384, 192, 192, 192))
_OBJECTS = PcmWidths((384, 384, 384, 768, 768), (768, 384, 384, 384))
_SCENES = PcmWidths((96, 96, 192, 384, 768), (384, 192, 96, 96))
_SMALL = PcmWidths((), (), classifier=(128, 64), context=16, prompt=32, dela=32, state=8)
_MEDIUM = replace(
    _SMALL, encoder=(16, 32, 48, 64, 128), decoder=(128, 64, 48, 32), classifier=(256, 128), state=4
)


class PcmSettings(Model):
    variants = ("pcm-tiny",)

    name: str
    """`pcm` has nine Mamba layers, and `pcm-tiny` has six."""
    size: Literal["base", "medium", "small"] = "base"
    """`base` is the paper's size; `small` is the same architecture, narrow enough for a CPU.
    `medium` widens as the points get fewer, and suits high `ratios`."""
    points: Annotated[int, Field(ge=16)] = 1024
    """Points in a sample."""
    height: bool = True
    """Each point also reads its height. For an object this is in the file's unit, and tells its size."""
    height_unit: PositiveFloat = 1.0
    """An object's height is read in multiples of this length, which should be near the objects' size."""
    principal_axes: bool = False
    """Turn each object so that z is its longest axis and x its shortest, whatever its pose in the file."""
    normals: bool = True
    """Read the normals, if the dataset has them."""
    refit: bool = False
    """Fit the points that are read of an object to the unit ball again, after scaling."""
    ratios: Annotated[tuple[PositiveInt, ...], Field(min_length=4, max_length=4)] | None = None
    """Each of the four stages keeps one point in so many. Unset: the task's."""
    neighbours: PositiveInt | None = None
    """Points that a stage pools around each point that it keeps. Unset: 12."""
    grid: PositiveFloat | None = None
    """Edge of the cells that the orders run through. Unset: 0.02 for objects, 0.04 m for scenes."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Scale of the chance that a cloud skips a layer in training; the chance rises with depth."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """Chance that the head drops a channel in training."""
    prompts: bool = True
    """Put each order's learned prompts at both ends of the sequence."""
    coordinate_embedding: bool = True
    """Add a linear map of the coordinates before each Mamba layer."""
    dela: bool = False
    """Put four DeLA blocks before the network."""
    serialization: Literal["traverse", "z"] | Annotated[tuple[PointOrder, ...], Field(min_length=1)] = (
        "traverse"
    )
    """The layers' orders, repeated as needed. `traverse` is `[xyz, xzy, yxz, yzx, zxy, zyx, hilbert, z,
    z-trans]`, and `z` is `[z]`."""

    def inputs(self) -> Inputs:
        return Inputs(voxel_levels=False, object_size=self.height)

    def cached_stages(self, config: Config) -> Mapping[str, Settings | None]:
        if (task := config.source.task) == "scenes":
            return {"voxelize": None}
        return {"sampling": SamplingSettings(points=self.points, shape=self.pyramid_shape(task))}

    def check(self, config: Config) -> None:
        """It suits every task."""

    def inherited(self, *, same_task: bool) -> dict[str, Any]:
        return self.model_dump(
            mode="json", include=None if same_task else _SHAPE_FOR_ANY_TASK, exclude={"drop_path", "dropout"}
        )

    def sampler(self, config: Config) -> "Sampler":
        from feast.models.pcm.samplers import ObjectSampler, SceneSampler

        return (SceneSampler if config.source.task == "scenes" else ObjectSampler)(config, self)

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.pcm.network import PointCloudMamba

        return PointCloudMamba(
            self,
            task=blueprint.task,
            in_features=3 + len(self.point_features(blueprint.features)),
            classes=len(blueprint.classes),
            categories=blueprint.categories,
        )

    def extra_losses(
        self, extras: Mapping[str, "Tensor"], settings: LossSettings, done: float
    ) -> dict[str, tuple["Tensor", "Tensor"]]:
        weight = _AUXILIARY_FIRST * _AUXILIARY_DECAY**done
        return {name: (value.float(), weight * value) for name, value in extras.items()}

    def migrated_name(self, name: str, format_version: int) -> str:
        return name.replace(".activate.0.", ".norm.") if format_version < 2 else name

    def parameter_group(self, name: str) -> ParameterGroup:
        return (
            "blocks" if re.match(r"encoder\.stages\.\d+\.layers\.", name) else super().parameter_group(name)
        )

    def point_features(self, features: tuple[str, ...]) -> tuple[str, ...]:
        """What a point reads after x, y and z, given the dataset's features."""
        read = tuple(name for name in features if self.normals or name not in NORMAL)
        return (HEIGHT, *read) if self.height else read

    def pyramid_shape(self, task: Task) -> PyramidShape:
        return PyramidShape(
            ratios=self.ratios or _RATIOS[task],
            neighbours=self.neighbours or _NEIGHBOURS,
            local_neighbours=_DELA_NEIGHBOURS if self.dela else 0,
            interpolate=task != "classification",
        )

    def widths(self, task: Task) -> PcmWidths:
        if self.size == "medium":
            return _MEDIUM
        widths = _TINY if self.name == "pcm-tiny" else _SCENES if task == "scenes" else _OBJECTS
        return widths.narrowed() if self.size == "small" else widths

    def cell_edge(self, task: Task) -> float:
        return self.grid or (_SCENE_GRID if task == "scenes" else _OBJECT_GRID)

    def stage_orders(self) -> list[tuple[str, ...]]:
        """For each stage, the order that each of its Mamba layers scans."""
        named = self.serialization
        orders = cycle(ORDERS if named == "traverse" else [named] if isinstance(named, str) else named)
        depths = _TINY_LAYERS if self.name == "pcm-tiny" else _LAYERS
        return [tuple(islice(orders, layers)) for layers in depths]
