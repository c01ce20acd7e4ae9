"""The lean network as the config, the cache and the trainer see it."""

import re
from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from feast.config.model import Inputs
from feast.config.schema import Config
from feast.models.base import Blueprint, Model, ParameterGroup

if TYPE_CHECKING:
    from torch import nn

SIZES = {"base": (32, 64, 96, 128, 192, 192), "small": (16, 32, 48, 64, 96, 96)}


class LeanSettings(Model):
    size: Literal["base", "small"] = "base"
    """`small` is half as wide."""
    widths: tuple[PositiveInt, ...] | None = None
    """Channels at each voxel level, the finest first. Unset: the size's."""
    scanned_levels: NonNegativeInt = 1
    """So many of the coarsest levels have Mamba blocks; the finer ones just convolve."""
    columns: PositiveFloat | None = None
    """Each point also reads its place between the lowest and highest point of its vertical column, for
    columns of 1, 2, 4 and 8 times this edge, in metres. Unset: it does not."""

    @property
    def level_widths(self) -> tuple[int, ...]:
        return self.widths or SIZES[self.size]

    def inputs(self) -> Inputs:
        return Inputs(
            orders=("z",) if self.scanned_levels else (), columns=self.columns, height_in_voxel=True
        )

    def check(self, config: Config) -> None:
        super().check(config)
        if (levels := config.voxelize.levels) > len(self.level_widths):
            raise ValueError(f"voxelize.levels is {levels}, so model.widths needs {levels} widths")

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.lean.network import LeanUNet

        return LeanUNet(blueprint, self)

    def parameter_group(self, name: str) -> ParameterGroup:
        return "blocks" if re.match(r"unet\.(down|up)_blocks\.", name) else super().parameter_group(name)
