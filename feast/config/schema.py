"""The whole config of one run."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from feast.config.model import AnyModel, FeastSettings, LossSettings
from feast.config.training import AugmentSettings, EvaluateSettings, OpsSettings, TrainSettings
from preprocess.datasets.base import Dataset, DatasetSettings, Splits
from preprocess.datasets.catalogue import DATASETS, open_dataset
from preprocess.settings import Folder, Settings
from preprocess.stages.neighbors import NeighborSettings
from preprocess.stages.range_images import RangeImageSettings
from preprocess.stages.sampling import SamplingSettings
from preprocess.stages.serialize import SPATIAL_ORDERS, CachedOrder, SerializeSettings
from preprocess.stages.shards import StageSettings
from preprocess.stages.voxelize import VoxelizeSettings


class CacheSettings(Settings):
    root: Folder = Path("cache")
    """Where the cache goes. Working folders can share one."""
    frames_per_shard: PositiveInt = 512
    """A shard spans this many frame numbers of one sequence. It is the unit of work and of rebuilding."""
    local: Folder | None = None
    """A folder on a node's own disk, such as `$TMPDIR`, where training copies the shards that it reads."""


class ResultsSettings(Settings):
    root: Folder = Path("results")
    """Where runs go."""


def _known_dataset(dataset: DatasetSettings) -> DatasetSettings:
    if dataset.name not in DATASETS:
        raise ValueError(f"name is {dataset.name!r}; choose from {', '.join(DATASETS)}")
    folds = DATASETS[dataset.name].folds
    if dataset.fold is not None and dataset.fold > folds:
        raise ValueError(f"fold is {dataset.fold}, but {dataset.name} has {folds or 'no'} folds")
    if dataset.fold is not None and dataset.splits != Splits():
        raise ValueError("fold and splits both choose the held-out frames; set only one")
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
    model: AnyModel
    loss: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    ops: OpsSettings = OpsSettings()

    @property
    def source(self) -> Dataset:
        return open_dataset(self.dataset, self.cache.root)

    @property
    def uses_camera(self) -> bool:
        return isinstance(self.model, FeastSettings) and self.model.camera

    @property
    def relative_intensity(self) -> bool:
        return isinstance(self.model, FeastSettings) and self.model.relative_intensity

    @property
    def views(self) -> int:
        return self.augment.views if self.augment.enabled and isinstance(self.model, FeastSettings) else 1

    @property
    def model_stages(self) -> list[str]:
        """The stages that the model reads itself."""
        if not isinstance(self.model, FeastSettings):
            return ["voxelize" if self.source.task == "scenes" else "sampling"]
        wanted = {
            "voxelize": True,
            "neighbors": self.model.camera,
            "range_images": self.model.range_image,
            "correspondences": self.model.camera,
            "serialize": bool(self.model.cached_orders),
        }
        return [name for name in wanted if wanted[name]]

    @property
    def stage_settings(self) -> StageSettings:
        settings: dict[str, Settings] = {
            "voxelize": self.voxelize,
            "range_images": self.range_images,
            "neighbors": self.neighbors,
            "serialize": self.serialize.model_copy(update={"orders": self._orders_to_cache}),
        }
        if not isinstance(self.model, FeastSettings):
            shape = self.model.pyramid_shape(self.source.task)
            settings["sampling"] = SamplingSettings(points=self.model.points, shape=shape)
        return settings

    @property
    def _orders_to_cache(self) -> tuple[CachedOrder, ...]:
        """The spatial orders come as a pair, so that the paper's ablations share them."""
        if self.serialize.orders:
            return tuple(sorted(set(self.serialize.orders)))
        needed = set(self.model.cached_orders if isinstance(self.model, FeastSettings) else ())
        if not needed or needed & set(SPATIAL_ORDERS):
            needed |= set(SPATIAL_ORDERS)
        return tuple(sorted(needed))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if isinstance(self.model, FeastSettings):
            self._check_feast(self.model)
        classes, weights, augment = self.source.class_map.names, self.loss.class_weights, self.augment
        # A folder's classes may be unknown until its settings are completed, and are checked then.
        if classes and weights is not None and len(weights) != len(classes):
            raise ValueError(f"loss.class_weights has {len(weights)} weights for {len(classes)} classes")
        for key, numbers in (
            ("polarmix_classes", augment.polarmix_classes),
            ("ground_classes", augment.ground_classes),
            ("kerb_classes", sum(augment.kerb_classes, ())),
            ("paste_kinds", sum(augment.paste_kinds, ())),
        ):
            if classes and max(numbers, default=0) >= len(classes):
                raise ValueError(f"augment.{key} must lie between 0 and {len(classes) - 1}")
        if not (self.loss.cross_entropy or self.loss.lovasz or self.loss.poly_focal):
            raise ValueError("loss.cross_entropy, loss.lovasz and loss.poly_focal are all 0; raise one")
        if self.source.task != "scenes" and (augment.mixed_share or augment.kerb or augment.paste):
            raise ValueError(f"augment's mixes, kerb and paste are for scenes, not {self.dataset.name}")
        return self

    def _check_feast(self, model: FeastSettings) -> None:
        levels, widths = self.voxelize.levels, model.level_widths
        if self.source.task != "scenes":
            raise ValueError(f"FEAST-Mamba labels scenes; choose a pcm preset for {self.dataset.name}")
        if len(widths) < levels or (model.widths and len(widths) > levels):
            raise ValueError(
                f"voxelize.levels is {levels}, so model.widths needs {levels} widths, not {len(widths)}"
            )
        if uncached := set(model.cached_orders) - set(self._orders_to_cache):
            raise ValueError(f"serialize.orders lacks {', '.join(sorted(uncached))}, which model.orders uses")
        if model.camera and not self.dataset.images:
            raise ValueError("model.camera is on and dataset.images is off; change one")
