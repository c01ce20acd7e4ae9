"""Settings of the network and its loss."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from feast.config.pcm import PcmSettings
from preprocess.settings import Settings
from preprocess.stages.serialize import CachedOrder

Order = Literal[CachedOrder, "feature", "random"]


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


class FeastSettings(Settings):
    name: Literal["feast"]
    """The preset sets it."""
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
    """What each Mamba block scans, end to end. Also `z`, `hilbert`, `serpentine` and `random`."""
    scanned_levels: PositiveInt | None = None
    """Only so many of the coarsest levels have Mamba blocks; the finer ones just convolve. Unset: all."""
    columns: PositiveFloat | None = None
    """Each point also reads its place between the lowest and highest point of its vertical column, for
    columns of 1, 2, 4 and 8 times this edge, in metres. Unset: it does not."""
    pooling: Literal["mean", "max"] = "mean"
    """How a coarser voxel sums up its children. `max` keeps thin things, such as kerbs, from fading."""
    position: tuple[Literal["x", "y", "z"], ...] = ("x", "y", "z")
    """The coordinates that each point reads. With few scenes, fewer leave less to learn by heart."""
    relative_intensity: bool = False
    """Divide each frame's intensity by its mean, so that no sensor's gain changes a label."""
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

    @property
    def level_widths(self) -> tuple[int, ...]:
        return self.widths or SIZES[self.size].widths

    @property
    def cached_orders(self) -> tuple[CachedOrder, ...]:
        return tuple(sorted({order for order in self.orders if order != "feature" and order != "random"}))


AnyModel = Annotated[FeastSettings | PcmSettings, Field(discriminator="name")]


class LossSettings(Settings):
    cross_entropy: NonNegativeFloat = 1.0
    """Weight of the cross-entropy (the paper's alpha)."""
    lovasz: NonNegativeFloat = 1.0
    """Weight of the Lovász-softmax (beta)."""
    poly_focal: NonNegativeFloat = 0.0
    """Weight of the Poly-1 sigmoid focal loss."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Share of the cross-entropy's target that is spread over all classes."""
    class_weights: tuple[NonNegativeFloat, ...] | None = None
    """Cross-entropy weight of each class. Unset: all equal."""
    orthogonal_range: NonNegativeFloat = 0.1
    """Weight of the penalty between voxel and range features (gamma)."""
    orthogonal_points: NonNegativeFloat = 0.1
    """Weight of the penalty between those two and the point features (delta)."""
    orthogonal_absolute: NonNegativeFloat = 1.0
    """Within a penalty, the weight of the absolute cosine (lambda 1)."""
    orthogonal_squared: NonNegativeFloat = 1.0
    """Within a penalty, the weight of the squared cosine (lambda 2)."""
