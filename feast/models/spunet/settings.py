"""SpUNet as the config, the cache and the trainer see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from feast.config.schema import Config
from feast.models.base import Blueprint, ParameterGroup
from feast.models.point_inputs import PointInputs

if TYPE_CHECKING:
    from torch import nn

# Peak bytes for each channel, measured in training on a CPU, in float32 and without recomputation.
_POINT_BYTES, _BLOCK_BYTES, _RESAMPLING_BYTES = 1000, 20, 48


@dataclass(frozen=True)
class Size:
    """By level, the finest first. There the encoder has only its stem, and the coarsest has no decoder."""

    encoder_widths: tuple[int, ...]
    encoder_depths: tuple[int, ...]
    decoder_widths: tuple[int, ...]
    decoder_depths: tuple[int, ...]

    def cut_to(self, levels: int) -> "Size":
        return Size(
            self.encoder_widths[:levels],
            self.encoder_depths[:levels],
            self.decoder_widths[: levels - 1],
            self.decoder_depths[: levels - 1],
        )


SIZES = {
    "base": Size((32, 32, 64, 128, 256), (0, 2, 3, 4, 6), (96, 96, 128, 256), (2, 2, 2, 2)),
    "small": Size((16, 16, 32, 64, 96), (0, 1, 1, 1, 1), (32, 32, 48, 64), (1, 1, 1, 1)),
}


class SpunetSettings(PointInputs):
    size: Literal["base", "small"] = "base"
    """`base` is Pointcept's size; `small` is narrow and shallow enough for a CPU."""
    normals: bool = True
    """Read the normals, if the dataset has them."""

    def check(self, config: Config) -> None:
        super().check(config)
        levels, most = config.voxelize.levels, len(SIZES[self.size].encoder_widths)
        if not 2 <= levels <= most:
            raise ValueError(f"voxelize.levels is {levels}, but {self.name} takes 2 to {most} levels")

    def activation_bytes(self, levels: int) -> tuple[float, Sequence[float]]:
        size = SIZES[self.size].cut_to(levels)
        costs = [0.0] * levels
        for level, (width, depth) in enumerate(zip(size.encoder_widths, size.encoder_depths, strict=True)):
            costs[level] += width * (_BLOCK_BYTES * depth + _RESAMPLING_BYTES)
        for level, (width, depth) in enumerate(zip(size.decoder_widths, size.decoder_depths, strict=True)):
            costs[level] += width * (_BLOCK_BYTES * depth + _RESAMPLING_BYTES)
        return _POINT_BYTES, costs

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.spunet.network import SpUNet

        return SpUNet(blueprint, self)

    def parameter_group(self, name: str) -> ParameterGroup:
        return "blocks" if ".blocks." in name else super().parameter_group(name)
