"""The lean network as the config, the cache and the trainer see it."""

import re
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from feast.config.model import Inputs, Order
from feast.config.schema import Config
from feast.models.base import Blueprint, ParameterGroup
from feast.models.point_inputs import Axes, PointInputs

if TYPE_CHECKING:
    from torch import nn

SIZES = {"base": (32, 64, 96, 128, 192, 192), "small": (16, 32, 48, 64, 96, 96)}


Layers = tuple[tuple[Literal["conv", "scan"], ...], ...]


class LeanSettings(PointInputs):
    position: Axes = ()
    """The coordinates that each point reads."""
    size: Literal["base", "small"] = "base"
    """`small` is half as wide."""
    widths: tuple[PositiveInt, ...] | None = None
    """Channels at each voxel level, the finest first. Unset: the size's."""
    scanned_levels: NonNegativeInt | None = 1
    """So many of the coarsest levels have Mamba blocks; the finer ones just convolve.
    `null`: the scans are those that `down` and `up` list."""
    orders: Annotated[tuple[Order, ...], Field(min_length=1)] = ("z",)
    """What the scans follow: any of FEAST-Mamba's orders, such as `hilbert`, `ray` or `ring`."""
    down: Layers | None = None
    """Each level's layers on the way down, the finest first. A layer is
    `conv`, or `scan`: see [The lean network](lean.md#layers)."""
    up: Layers | None = None
    """Likewise on the way up, for each level but the coarsest. `null`: as on the way down."""

    @property
    def level_widths(self) -> tuple[int, ...]:
        return self.widths or SIZES[self.size]

    def inputs(self) -> Inputs:
        scans = "scan" in chain(*self.down, *self.up or ()) if self.down else self.scanned_levels
        orders = self.orders if scans else ()
        return replace(super().inputs(), orders=orders, height_in_voxel="z" not in self.position)

    def check(self, config: Config) -> None:
        super().check(config)
        if (levels := config.voxelize.levels) > len(self.level_widths):
            raise ValueError(f"voxelize.levels is {levels}, so model.widths needs {levels} widths")
        if self.down and self.scanned_levels is not None:
            raise ValueError(
                "model.scanned_levels is set, but so is model.down, perhaps by the preset. "
                "Set the first to null, or both model.down and model.up"
            )
        if self.up and not self.down:
            raise ValueError("model.up needs model.down")
        for name, lists, needed in (("down", self.down, levels), ("up", self.up, levels - 1)):
            if lists is not None and len(lists) < needed:
                raise ValueError(
                    f"voxelize.levels is {levels}, so model.{name} needs at least {needed} lists of layers"
                )

    def network(self, blueprint: Blueprint) -> "nn.Module":
        from feast.models.lean.network import LeanUNet

        return LeanUNet(blueprint, self)

    def parameter_group(self, name: str) -> ParameterGroup:
        return "blocks" if re.match(r"unet\.(down|up)_blocks\.", name) else super().parameter_group(name)
