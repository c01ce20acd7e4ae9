"""The whole config of one run."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, SerializeAsAny, model_validator

from feast.config.model import Inputs, ModelSettings, model_named
from feast.config.predict import PredictSettings
from feast.config.training import (
    EXECUTION_SETTINGS,
    AugmentSettings,
    AutoSettings,
    EvaluateSettings,
    LossSettings,
    OpsSettings,
    PatchSettings,
    TrackingSettings,
    TrainSettings,
)
from feast.vision.source import EncoderSource, locate_encoder
from feast.vision.stage import IMAGE_FEATURES, Encoding, ImageFeatureSettings
from preprocess.datasets.base import Dataset, DatasetSettings, Splits
from preprocess.datasets.catalogue import dataset_named
from preprocess.extensions import Component, configured, load_reference, name_in, references
from preprocess.settings import Folder, Settings
from preprocess.stages.base import Stage
from preprocess.stages.catalogue import STAGES, ConfiguredStage, Stages, with_sources
from preprocess.stages.neighbors import NeighborSettings
from preprocess.stages.patches import HEIGHTS, CellSettings
from preprocess.stages.range_images import RangeImageSettings
from preprocess.stages.serialize import SPATIAL_ORDERS, CachedOrder, SerializeSettings
from preprocess.stages.voxelize import VoxelizeSettings

_TARGETS = ("all", "preprocess", "fetch_encoder", "train", "evaluate", "report", "submission", "ablate")
_OTHER_RULES = ("evaluate_tta", "pool_folds", "predict", "predict_summary", "pretrain")
BUILT_IN_STAGES = STAGES | {IMAGE_FEATURES.name: IMAGE_FEATURES}


class CacheSettings(Settings):
    root: Folder = Path("cache")
    """Where the cache goes. Working folders can share one."""
    frames_per_shard: PositiveInt = 512
    """A shard spans this many frame numbers of one sequence. It is the unit of work and of rebuilding."""
    local: Folder | None = None
    """A folder on a node's own disk, such as `$TMPDIR`, where training copies the shards that it reads."""
    scheduler: Annotated[str, Field(pattern=r"^\w+://\S+:\d+$")] | None = None
    """The address of your own Dask scheduler, such as `tls://host:8786`, for building the shards."""


class ResultsSettings(Settings):
    root: Folder = Path("results")
    """Where runs go."""


def _dataset(values: Any) -> DatasetSettings:
    kind = dataset_named(name_in(values))
    dataset, folds = kind.settings_type.model_validate(values), kind.folds
    if dataset.fold is not None and dataset.fold > folds:
        raise ValueError(f"fold is {dataset.fold}, but {dataset.name} has {folds or 'no'} folds")
    if dataset.fold is not None and dataset.splits != Splits():
        raise ValueError("fold and splits both choose the held-out frames; set only one")
    return dataset


def _model(values: Any) -> ModelSettings:
    return configured(model_named(name_in(values)), values)


def _own_stage(values: Any) -> Settings:
    if not isinstance(stage := load_reference(name := name_in(values)), Stage):
        raise ValueError(f"{name} is not a feast.Stage")
    if not (stage.reads and issubclass(stage.settings, Component)):
        raise ValueError(f"{name} must read a stage, and its settings must be a subclass of feast.Component")
    return configured(stage.settings, values)


class Config(Settings):
    preset: str
    """The settings to start from. A list makes a run for each."""
    name: Annotated[str, Field(pattern=r"^\w[\w.=-]*$", max_length=200)] | None = None
    """A name for the run: `results/<name>` points at it. Several runs add what differs, as `-lr=0.001`."""
    dataset: Annotated[SerializeAsAny[DatasetSettings], BeforeValidator(_dataset)]
    auto: AutoSettings = AutoSettings()
    cache: CacheSettings = CacheSettings()
    results: ResultsSettings = ResultsSettings()
    voxelize: VoxelizeSettings = VoxelizeSettings()
    range_images: RangeImageSettings = RangeImageSettings()
    neighbors: NeighborSettings = NeighborSettings()
    serialize: SerializeSettings = SerializeSettings()
    patches: PatchSettings = PatchSettings()
    image_features: ImageFeatureSettings = ImageFeatureSettings()
    stages: tuple[Annotated[SerializeAsAny[Component], BeforeValidator(_own_stage)], ...] = ()
    """Your own cached stages, each with its `name` and settings: see [Extending](extending.md#a-stage)."""
    model: Annotated[SerializeAsAny[ModelSettings], BeforeValidator(_model)]
    loss: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    tracking: TrackingSettings = TrackingSettings()
    ops: OpsSettings = OpsSettings()
    predict: PredictSettings = Field(PredictSettings(), exclude=True)  # no part of a run or of its key

    @property
    def source(self) -> Dataset:
        return dataset_named(self.dataset.name)(self.dataset, self.cache.root)

    @property
    def inputs(self) -> Inputs:
        inputs = self.model.inputs()
        return replace(inputs, camera=True, image_features=True) if self.image_features.role else inputs

    @property
    def pretrains(self) -> bool:
        return self.image_features.role == "target"

    @property
    def encoding(self) -> Encoding:
        asked = self.image_features
        return Encoding(encoder=asked.encoder, cache_root=self.cache.root, resize=asked.resize)

    @property
    def encoder(self) -> EncoderSource | None:
        """The frozen one of `image_features`, or else the model's own."""
        if (inputs := self.inputs).image_features:
            return self.encoding.source
        if not (name := inputs.image_encoder):
            return None
        return locate_encoder("model.image_encoder", name, self.cache.root, pretrained=inputs.pretrained)

    @property
    def views(self) -> int:
        is_cached = self.inputs.voxel_levels and not (self.patches.voxels or self.augment.always_rebuilds)
        return self.augment.views if self.augment.enabled and is_cached else 1

    @property
    def cells(self) -> CellSettings:
        classes = len(self.source.class_map.ids)
        return CellSettings(
            voxel=self.voxelize.size, widest_object=self.patches.widest_object, classes=classes
        )

    @property
    def features(self) -> tuple[str, ...]:
        """The dataset's, a patch's heights, and then those of the user's stages."""
        own = (name for one in self.own_stages for name in one.stage.features)
        return (*self.source.features, *(HEIGHTS if self.patches.voxels else ()), *own)

    @property
    def own_stages(self) -> list[ConfiguredStage]:
        return [ConfiguredStage(load_reference(settings.name), settings) for settings in self.stages]

    @property
    def all_stages(self) -> Stages:
        settings: dict[str, Settings] = {
            "voxelize": self.voxelize,
            "range_images": self.range_images,
            "neighbors": self.neighbors,
            "patches": self.cells,
            "image_features": self.encoding,
            "serialize": self.serialize.model_copy(update={"orders": self._orders_to_cache}),
        }
        settings |= {name: own for name, own in self.model.cached_stages(self).items() if own}
        built_in = {
            name: ConfiguredStage(stage, settings.get(name)) for name, stage in BUILT_IN_STAGES.items()
        }
        return built_in | {one.stage.name: one for one in self.own_stages}

    @property
    def needed_stages(self) -> list[str]:
        own = [one.stage.name for one in self.own_stages]
        built_in = ["patches"] if self.patches.voxels else self.model.cached_stages(self)
        images = [IMAGE_FEATURES.name] if self.image_features.role else []
        return with_sources(self.all_stages, [*built_in, *images, *own])

    @property
    def loader_stages(self) -> list[str]:
        """Those that the model needs, but that the recipe would build anew for every sample."""
        plain = self.model_copy(update={"augment": self.augment.model_copy(update={"enabled": False})})
        return [name for name in plain.needed_stages if name not in self.needed_stages]

    @property
    def own_code(self) -> list[str]:
        """Each `module:attribute` that the config names."""
        return list(references(self.model_dump(mode="json")))

    @property
    def link_name(self) -> str:
        """Of the link in results/ that follows the last run asked for."""
        return "pretrained" if self.pretrains else "latest"

    @property
    def keeps_best(self) -> bool:
        """Never on a test split."""
        return self.train.keep == "best" and not self.pretrains and self.source.has_validation

    @property
    def recipe(self) -> list[object]:
        """The settings that decide the weights, besides those of the cache. No path is among them."""
        return [
            self.model.model_dump(mode="json", exclude={"image_encoder"}),
            self.model_dump(mode="json", include={"loss", "augment", "patches"}),
            self.augment.paste and self.range_images.model_dump(),  # pasted objects are thinned by it
            self.train.model_dump(exclude={*EXECUTION_SETTINGS, "init_from", "resume_from"}),
            self.ops.precision,
            self.image_features.role,
        ]

    @property
    def _orders_to_cache(self) -> tuple[CachedOrder, ...]:
        """The spatial orders come as a pair, so that the paper's ablations share them."""
        if self.serialize.orders:
            return tuple(sorted(set(self.serialize.orders)))
        needed = set(self.inputs.cached_orders)
        if not needed or needed & set(SPATIAL_ORDERS):
            needed |= set(SPATIAL_ORDERS)
        return tuple(sorted(needed))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        self.model.check(self)
        self._check_image_features()
        self._check_stages()
        if self.train.init_from and self.train.resume_from:
            raise ValueError("train.init_from and train.resume_from both choose the start; set only one")
        if self.name in ("latest", "pretrained", "ablations", "index.html"):
            raise ValueError(f"results/{self.name} is taken; choose another name")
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
        if not (self.loss.cross_entropy or self.loss.lovasz or self.loss.poly_focal or self.loss.terms):
            raise ValueError("loss.cross_entropy, loss.lovasz and loss.poly_focal are all 0; raise one")
        if self.source.task != "scenes" and (augment.mixed_share or augment.kerb or augment.paste):
            raise ValueError(f"augment's mixes, kerb and paste are for scenes, not {self.dataset.name}")
        return self

    def _check_image_features(self) -> None:
        if not (self.dataset.needs_labels or self.pretrains):
            raise ValueError("dataset.needs_labels is off, which only suits `snakemake pretrain`; remove it")
        if not self.image_features.role:
            return
        inputs = self.model.inputs()
        if inputs.camera:
            raise ValueError("image_features take the place of the model's camera; set model.camera: false")
        if self.patches.voxels or not inputs.voxel_levels:
            raise ValueError(
                "image_features need a voxel model that trains on whole clouds, not on patches; "
                "choose a preset such as folder-feast-points"
            )
        if not (self.pretrains or self.train.image_lr_scale):
            raise ValueError("the head on image_features would never learn; raise train.image_lr_scale")
        if not self.dataset.images:
            raise ValueError("image_features need the images; set dataset.images: true")

    def _check_stages(self) -> None:
        if uncached := set(self.inputs.cached_orders) - set(self._orders_to_cache):
            raise ValueError(f"serialize.orders lacks {', '.join(sorted(uncached))}, which model.orders uses")
        if self.inputs.camera and not self.dataset.images:
            raise ValueError("model.camera is on and dataset.images is off; change one")
        inputs = self.inputs
        if self.patches.voxels and (inputs.camera or inputs.range_image or not inputs.voxel_levels):
            raise ValueError(
                "patches suit voxel models without a camera or a range image; choose such a model, "
                "or set patches.voxels to null"
            )
        known = list(BUILT_IN_STAGES)
        for stage in (one.stage for one in self.own_stages):
            if (
                stage.name.removesuffix("_job") in (*known, *_TARGETS, *_OTHER_RULES)
                or not stage.name.isidentifier()
            ):
                raise ValueError(f"stages: {stage.name!r} is taken or is not one word; rename that stage")
            if absent := [source.name for source in stage.reads if source.name not in known]:
                raise ValueError(f"stages: {stage.name} reads {absent[0]}, so list that one before it")
            known.append(stage.name)
