"""Point Transformer V3 as the config, the cache and the trainer see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveInt

from feast.config.schema import Config
from feast.models.base import Blueprint, ParameterGroup
from feast.models.point_inputs import PointInputs

if TYPE_CHECKING:
    from torch import nn

    from feast.data.samplers import Sampler

# Peak bytes for each channel, measured in training on a CPU, in float32 and without recomputation.
_POINT_BYTES, _BLOCK_BYTES, _RESAMPLING_BYTES = 1000, 90, 24


@dataclass(frozen=True)
class Size:
    """By level, the finest first. The coarsest has no decoder."""

    encoder_widths: tuple[int, ...]
    encoder_depths: tuple[int, ...]
    decoder_widths: tuple[int, ...]
    decoder_depths: tuple[int, ...]
    patch: int

    def cut_to(self, levels: int) -> "Size":
        return Size(
            self.encoder_widths[:levels],
            self.encoder_depths[:levels],
            self.decoder_widths[: levels - 1],
            self.decoder_depths[: levels - 1],
            self.patch,
        )


SIZES = {
    "base": Size((32, 64, 128, 256, 512), (2, 2, 2, 6, 2), (64, 64, 128, 256), (2, 2, 2, 2), 1024),
    "small": Size((16, 32, 48, 64, 96), (1, 1, 1, 2, 1), (32, 32, 48, 64), (1, 1, 1, 1), 64),
}


class Ptv3Settings(PointInputs):
    size: Literal["base", "small"] = "base"
    """`base` is the paper's size; `small` is narrow and shallow enough for a CPU."""
    patch: PositiveInt | None = None
    """So many consecutive voxels of a curve attend to each other. Unset: 1,024 for `base`, 64 for `small`."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """Chance that a voxel skips the deepest block's attention in training, and likewise its MLP. It falls
    evenly to 0 at the finest level."""

    def check(self, config: Config) -> None:
        super().check(config)
        levels, most = config.voxelize.levels, len(SIZES[self.size].encoder_widths)
        if not 2 <= levels <= most:
            raise ValueError(f"voxelize.levels is {levels}, but {self.name} takes 2 to {most} levels")

    def inherited(self, *, same_task: bool) -> dict[str, Any]:
        """The drop rate suits the data, not the weights."""
        return self.model_dump(mode="json", exclude={"drop_path"})

    def activation_bytes(self, levels: int) -> tuple[float, Sequence[float]]:
        size = SIZES[self.size].cut_to(levels)
        costs = [0.0] * levels
        for level, (width, depth) in enumerate(zip(size.encoder_widths, size.encoder_depths, strict=True)):
            costs[level] += width * (_BLOCK_BYTES * depth + _RESAMPLING_BYTES)
        for level, (width, depth) in enumerate(zip(size.decoder_widths, size.decoder_depths, strict=True)):
            costs[level] += width * (_BLOCK_BYTES * depth + _RESAMPLING_BYTES)
        return _POINT_BYTES, costs

    def sampler(self, config: Config) -> "Sampler":
        from feast.models.ptv3.curves import curve_sampler

        return curve_sampler(config)

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.ptv3.network import PointTransformerV3

        return PointTransformerV3(blueprint, self)

    def parameter_group(self, name: str) -> ParameterGroup:
        return "blocks" if ".blocks." in name else super().parameter_group(name)
