"""FEAST-Mamba as the config, the cache and the trainer see it."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt, SerializeAsAny

from feast.config.model import Inputs, Order
from feast.config.schema import Config
from feast.config.training import LossSettings
from feast.models.base import Blueprint, ParameterGroup
from feast.models.point_inputs import PointInputs
from preprocess.extensions import Component, subclass_of

if TYPE_CHECKING:
    from torch import Tensor, nn

# Peak bytes for each channel, measured in training on a CPU, in float32 and without recomputation.
_POINT_BYTES, _BLOCK_BYTES = 100, 80


@dataclass(frozen=True)
class Size:
    widths: tuple[int, ...]  # of the U-Net's levels, the finest first
    encoder_width: int  # the paper's n_d: what each of the four encoders gives
    fused_width: int  # the paper's D
    state: int
    range_widths: tuple[int, ...]
    range_depths: tuple[int, ...]
    image_encoder: str


SIZES = {
    "base": Size((32, 64, 128, 192, 256), 32, 32, 16, (32, 64, 128, 256), (1, 2, 3, 2), "resnet34.a1_in1k"),
    "small": Size((16, 32, 48, 64, 96), 16, 16, 8, (16, 24, 32), (0, 1, 1), "resnet18.a1_in1k"),
}


class Backbone(Component):
    """The network between the fused voxel features and the head."""

    @abstractmethod
    def network(self, widths: Sequence[int], settings: "FeastSettings") -> "nn.Module":
        """A module from rows [V, widths[0]] of the finest voxels, and the batch's levels, to such rows."""


class MambaUnet(Backbone):
    def network(self, widths: Sequence[int], settings: "FeastSettings") -> "nn.Module":
        from feast.nn import MambaUNet

        return MambaUNet(
            widths,
            settings.orders,
            SIZES[settings.size].state,
            scanned_levels=settings.scanned_levels or len(widths),
            pooling=settings.pooling,
            drop_path=settings.drop_path,
        )


class FeastSettings(PointInputs):
    curve_titles: ClassVar[Mapping[str, str]] = {
        "cosine_range": "Mean |cosine|, voxel and range features",
        "cosine_points": "Mean |cosine|, those and point features",
    }

    size: Literal["base", "small"] = "base"
    """`base` is the paper's size; `small` is the same architecture, narrow enough for a CPU."""
    widths: tuple[PositiveInt, ...] | None = None
    """Channels at each voxel level, the finest first. Unset: the size's."""
    camera: bool = True
    """Read the camera images."""
    range_image: bool = True
    """Read the range image."""
    enhancement: bool = True
    """Bidirectional enhancement. Off: a voxel or range cell just adds the image region under it."""
    orders: Annotated[tuple[Order, ...], Field(min_length=1)] = ("nearest", "next_nearest", "feature")
    """What each Mamba block scans, end to end. Also `z`, `hilbert`, `serpentine`, `ray`, `ring` and
    `random`."""
    scanned_levels: PositiveInt | None = None
    """Only so many of the coarsest levels have Mamba blocks; the finer ones just convolve. Unset: all."""
    pooling: Literal["mean", "max"] = "mean"
    """How a coarser voxel sums up its children. `max` keeps thin things, such as kerbs, from fading."""
    distance: bool = True
    """Each point reads its distance from the vertical axis through the sensor, or through a room's middle."""
    image_encoder: str | None = None
    """A timm model's name, or a folder with its config.json and model.safetensors. Unset: the size's."""
    pretrained: bool = True
    """Start the image encoder from its published weights."""
    image_resize: Annotated[float, Field(gt=0, le=4)] = 1.0
    """Images are scaled by this before anything else."""
    image_stride: Literal[2, 4, 8, 16, 32] = 8
    """Edge of an image region, in pixels."""
    image_maps: PositiveInt | None = None
    """Read only so many of the image encoder's maps, from that stride on, and drop its deeper layers.
    Unset: all."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Chance that a voxel skips the coarsest level's scan in training. It falls evenly to 0 at the finest."""
    backbone: Annotated[SerializeAsAny[Backbone], subclass_of(f"{__name__}:Backbone")] = MambaUnet(
        name="mamba_unet"
    )
    """Your own network in place of the Mamba U-Net: see [Extending](extending.md#a-backbone)."""

    @property
    def level_widths(self) -> tuple[int, ...]:
        return self.widths or SIZES[self.size].widths

    def inputs(self) -> Inputs:
        same = ("orders", "range_image", "camera", "pretrained")
        return replace(
            super().inputs(),
            image_encoder=(self.image_encoder or SIZES[self.size].image_encoder) if self.camera else None,
            image_resize=self.image_resize,
            image_stride=self.image_stride,
            **{name: getattr(self, name) for name in same},
        )

    def check(self, config: Config) -> None:
        super().check(config)
        levels, widths = config.voxelize.levels, self.level_widths
        if len(widths) < levels or (self.widths and len(widths) > levels):
            raise ValueError(
                f"voxelize.levels is {levels}, so model.widths needs {levels} widths, not {len(widths)}"
            )

    def inherited(self, *, same_task: bool) -> dict[str, Any]:
        """The camera, the images' size and the drop rate suit the data, not the weights."""
        return self.model_dump(mode="json", exclude={"camera", "image_resize", "drop_path"})

    def activation_bytes(self, levels: int) -> tuple[float, Sequence[float]]:
        *finer, coarsest = (_BLOCK_BYTES * width for width in self.level_widths[:levels])
        return _POINT_BYTES * SIZES[self.size].encoder_width, [*(2 * block for block in finer), coarsest]

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.feast.network import FeastMamba

        return FeastMamba(blueprint, self)

    def extra_losses(
        self, extras: Mapping[str, "Tensor"], settings: LossSettings, done: float
    ) -> dict[str, tuple["Tensor", "Tensor"]]:
        """The orthogonality penalties, from the cosines of a sample of voxels."""
        weights = {"cosine_range": settings.orthogonal_range, "cosine_points": settings.orthogonal_points}
        terms = {}
        for name, cosines in extras.items():
            absolute, squared = cosines.abs().mean(), cosines.square().mean()
            penalty = settings.orthogonal_absolute * absolute + settings.orthogonal_squared * squared
            terms[name] = absolute, weights[name] * penalty
        return terms

    def migrated_name(self, name: str, format_version: int) -> str:
        return name.replace(".activate.0.", ".norm.") if format_version < 2 else name

    def parameter_group(self, name: str) -> ParameterGroup:
        if name.startswith("camera_encoder.backbone."):
            return "image_encoder"
        if re.match(r"unet\.(down|up)_blocks\.", name):
            return "blocks"
        return "head" if name.startswith("classify.") else "body"
