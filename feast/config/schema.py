"""The whole config of one run."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from feast.config.model import LossSettings, ModelSettings
from feast.config.training import AugmentSettings, OpsSettings, TrainSettings
from preprocess.datasets.base import DatasetSettings
from preprocess.datasets.catalogue import DATASETS
from preprocess.settings import Folder, Settings
from preprocess.stages.neighbors import NeighborSettings
from preprocess.stages.range_images import RangeImageSettings
from preprocess.stages.serialize import SPATIAL_ORDERS, CachedOrder, SerializeSettings
from preprocess.stages.shards import StageSettings
from preprocess.stages.voxelize import VoxelizeSettings


class CacheSettings(Settings):
    root: Folder = Path("cache")
    """Where the cache goes. Working folders can share one."""
    frames_per_shard: PositiveInt = 512
    """A shard spans this many frame numbers of one sequence. It is the unit of work and of rebuilding."""


class ResultsSettings(Settings):
    root: Folder = Path("results")
    """Where runs go."""


def _known_dataset(dataset: DatasetSettings) -> DatasetSettings:
    if dataset.name not in DATASETS:
        raise ValueError(f"name is {dataset.name!r}; choose from {', '.join(DATASETS)}")
    return dataset


class Config(Settings):
    preset: str
    """The settings to start from. A list makes a run for each."""
    dataset: Annotated[DatasetSettings, AfterValidator(_known_dataset)]
    cache: CacheSettings = CacheSettings()
    results: ResultsSettings = ResultsSettings()
    voxelize: VoxelizeSettings = VoxelizeSettings()
    range_images: RangeImageSettings = RangeImageSettings()
    neighbors: NeighborSettings = NeighborSettings()
    serialize: SerializeSettings = SerializeSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    ops: OpsSettings = OpsSettings()

    @property
    def stage_settings(self) -> StageSettings:
        return {
            "voxelize": self.voxelize,
            "range_images": self.range_images,
            "neighbors": self.neighbors,
            "serialize": self.serialize.model_copy(update={"orders": self._orders_to_cache}),
        }

    @property
    def scanned_cached_orders(self) -> set[CachedOrder]:
        return {order for order in self.model.orders if order != "feature" and order != "random"}

    @property
    def _orders_to_cache(self) -> tuple[CachedOrder, ...]:
        """The spatial orders come as a pair, so that the paper's ablations share them."""
        if self.serialize.orders:
            return tuple(sorted(set(self.serialize.orders)))
        needed = self.scanned_cached_orders
        if not needed or needed & set(SPATIAL_ORDERS):
            needed |= set(SPATIAL_ORDERS)
        return tuple(sorted(needed))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        levels, widths = self.voxelize.levels, self.model.level_widths
        if len(widths) < levels or (self.model.widths and len(widths) > levels):
            raise ValueError(
                f"voxelize.levels is {levels}, so model.widths needs {levels} widths, not {len(widths)}"
            )
        if uncached := self.scanned_cached_orders - set(self._orders_to_cache):
            raise ValueError(f"serialize.orders lacks {', '.join(sorted(uncached))}, which model.orders uses")
        if self.model.camera and not self.dataset.images:
            raise ValueError("model.camera is on and dataset.images is off; change one")
        classes, weights = DATASETS[self.dataset.name].class_map.names, self.loss.class_weights
        if weights is not None and len(weights) != len(classes):
            raise ValueError(f"loss.class_weights has {len(weights)} weights for {len(classes)} classes")
        if not self.loss.cross_entropy and not self.loss.lovasz:
            raise ValueError("loss.cross_entropy and loss.lovasz are both 0, so nothing would be learnt")
        return self
