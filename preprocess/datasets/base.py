"""What a source of labelled clouds provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self
from zipfile import ZipFile

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from preprocess.arrays import Array
from preprocess.capture import IGNORED, LARGEST_ID, Capture, Kind, Task
from preprocess.errors import InputError
from preprocess.intake.cloud import ASPRS_NOISE, SetAside
from preprocess.intake.options import Options, Unit, Up
from preprocess.settings import Folder, Settings

if TYPE_CHECKING:
    from preprocess.intake.fingerprint import Fingerprint


OBJECT_FOLDER = "objects"  # the reader that `folder` becomes with `kind: object`
OWN_FOLDERS = ("folder", OBJECT_FOLDER)
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
_WORDS = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
Members = Annotated[tuple[str, ...], Field(min_length=1), _ONE_OR_MANY]
RawId = Annotated[int, Field(ge=0, le=LARGEST_ID)]


class Splits(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    train: Members | None = None
    """Frames to train on: IDs (`00/000123`) or their leading parts (`"00"`). Unset: the official split."""
    val: Members | None = None
    """Frames to validate and evaluate on."""
    test: Members | None = None
    """Frames for `submission`; a folder's are scored after training. Where a benchmark has no validation
    split, another name for `val`."""


class DatasetSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    """The reader: a built-in name, which the preset sets, or `module:attribute` for your own."""
    root: Folder | None = None
    """The folder that holds the download."""
    splits: Splits = Splits()
    partial: bool = False
    """Run on what is there when part of a split is missing. The report says so."""
    images: bool = True
    """Cache the camera images, where there are any."""
    needs_labels: bool = True
    """Off: a folder's or SemanticKITTI's scans without labels are trained on too. `pretrain` turns it off."""
    images_per_room: PositiveInt = 8
    """Rooms keep this many images, chosen to cover the most points."""
    fold: Annotated[int, Field(ge=1)] | None = None
    """Which fold of a cross-validated benchmark is held out. A list makes a run for each."""
    rescan: bool = True
    """Look for changed raw files at each start. Turn off where listing them is slow."""
    classes: Annotated[dict[RawId, str], Field(min_length=1)] | None = None
    """For `folder`: names by id, as `{0: ground, 7: car}`. Unset: classes.txt, or else the ids found."""
    ignore: Annotated[tuple[RawId, ...], _ONE_OR_MANY] = ()
    """For `folder`: ids that are neither trained on nor scored. `predict` leaves such points as they are."""
    unlabelled: Annotated[tuple[RawId, ...], _ONE_OR_MANY] | None = None
    """For `folder`: ignored ids that mean "no label yet". The network sees such points, and `predict` labels
    them. Unset: 0, 1, 255 and 65535, and an id that most training points have."""
    features: Annotated[tuple[str, ...], _ONE_OR_MANY] | None = None
    """For `folder`: the fields to read. Unset: intensity, colour and normals, if half the clouds have it."""
    kind: Kind | None = None
    """For `folder`: a `scan` is one sweep of a sensor, an `object` has [its folder's class](own-objects.md),
    and a `room` is any other cloud. Unset: `room`."""
    unit: Unit | None = None
    """For `folder`: the unit of the clouds that state none. Unset: metres, unless they look otherwise."""
    up: Up | None = None
    """For `folder`: the axis that points up. Unset: z, unless the clouds look otherwise."""
    scales: Mapping[str, PositiveFloat] = {}
    """For `folder`: factors for features, as `{intensity: 1}`, in place of those found from their values."""
    levels: Mapping[str, PositiveFloat] = {}
    """For `folder`: the mean `intensity` or `nir` to bring the clouds to. `train.init_from` sets it."""
    columns: Annotated[tuple[str, ...], _WORDS] | None = None
    """For `folder`: the columns of files that name none, as `x y z intensity label`. Unset: guessed."""
    force: bool = False
    """For `folder`: take clouds that look unlike the others, or in the wrong unit, as they are."""

    @property
    def options(self) -> Options:
        return Options(
            self.unit,
            self.up,
            None,
            self.scales,
            self.columns,
            self.force,
            levels=self.levels,
            in_config=True,
        )

    @property
    def set_aside(self) -> SetAside:
        """A run that records no `unlabelled` was trained with all of its ignored points in view."""
        if self.kind == "object":  # its ids are those of whole files, and say nothing of a point's
            return SetAside()
        seen = self.ignore if self.unlabelled is None else self.unlabelled
        return SetAside(
            tuple(one for one in ASPRS_NOISE if one in (self.classes or ()) and one not in self.ignore),
            tuple(one for one in self.ignore if one not in seen),
        )

    @model_validator(mode="before")
    @classmethod
    def _reader_of_objects(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and (values.get("name"), values.get("kind")) == ("folder", "object"):
            return {**values, "name": OBJECT_FOLDER}
        return values

    @model_validator(mode="after")
    def _folder_keys(self) -> Self:
        for key, field in type(self).model_fields.items():
            is_set = getattr(self, key) != field.default
            if (
                self.name not in OWN_FOLDERS
                and is_set
                and (field.description or "").startswith("For `folder`")
            ):
                raise ValueError(f"{key} is for the folder presets; {self.name} has its own, so remove it")
        return self


@dataclass(frozen=True)
class ClassMap:
    """Classes count from 0 in this order. The first of a class's ids is the one that predictions use."""

    ids: Mapping[str, tuple[int, ...]]
    ignored_ids: tuple[int, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(self.ids)

    def to_classes(self, raw_ids: Array, path: Path) -> Array:
        """int16 classes of the ids read from `path`, among which IGNORED is no label."""
        unknown = IGNORED - 1
        table = np.full(LARGEST_ID + 2, unknown, np.int16)
        table[[*self.ignored_ids, IGNORED]] = IGNORED
        for number, ids in enumerate(self.ids.values()):
            table[list(ids)] = number
        classes = table[raw_ids]
        if (classes == unknown).any():
            strays = np.unique(raw_ids[classes == unknown])[:5].tolist()
            raise InputError(
                f"{path} holds ids that are no class of this dataset, such as {strays}. Replace it; or, if "
                "these are your own scans, name their ids in dataset.classes."
            )
        return classes

    def to_ids(self, classes: Array) -> Array:
        """IGNORED becomes the first ignored id, and must not occur where there is none."""
        ids = [*(ids[0] for ids in self.ids.values()), *self.ignored_ids[:1]]
        return np.array(ids, np.uint16)[classes]


class RawFrame(NamedTuple):
    id: str
    group: str  # a shard holds frames of one group whose numbers are close
    number: int
    digests: dict[str, str]  # of each file to read, by its role; and whatever else decides how it is read


@dataclass(frozen=True)
class Survey:
    splits: dict[str, list[RawFrame]]
    official: bool  # whether these are the whole official splits
    missing: list[str]  # what `dataset.partial` went without
    notes: Sequence[str] = ()  # on what was not read, or was read in a way that the user may not expect
    fingerprint: "Fingerprint | None" = None  # of the training frames, where they have been looked into


@dataclass(frozen=True)
class PublishedScore:
    method: str
    source: str
    scores: dict[str, float]  # fractions, named as in metrics.json


class Dataset(ABC):
    class_map: ClassMap
    features: tuple[str, ...]
    settings_type: ClassVar[type[DatasetSettings]] = DatasetSettings  # a subclass adds keys to `dataset`
    task: ClassVar[Task] = "scenes"
    categories: ClassVar[Mapping[str, range]] = {}  # in part segmentation: each category's classes
    simulated: ClassVar[bool] = False
    has_validation: ClassVar[bool] = True  # if not, "val" is the benchmark's test split
    has_submission: ClassVar[bool] = False
    folds: ClassVar[int] = 0
    # The official evaluator's rules: whether a class that is neither true nor predicted counts as an IoU
    # of 0, and whether a point may be left without a label
    scores_empty_classes: ClassVar[bool] = True
    allows_no_label: bool = True

    def __init__(self, settings: DatasetSettings, cache_root: Path) -> None:
        self.settings = settings
        self.cache_root = cache_root

    @classmethod
    def completed(cls, settings: DatasetSettings, cache_root: Path) -> DatasetSettings:
        """The settings with whatever the reader finds out from the data, so that a run records it."""
        return settings

    @property
    def root(self) -> Path:
        if self.settings.root is None:
            raise InputError("dataset.root is not set. Set it to the folder that holds the download.")
        return self.settings.root

    @property
    def identity(self) -> object:
        """A JSON value for whatever, besides a frame's digests, decides what `read` returns."""
        return [self.settings.name, list(self.class_map.ids.items()), self.class_map.ignored_ids]

    @property
    def published(self) -> Sequence[PublishedScore]:
        """Others' scores on the official "val" split."""
        return ()

    @abstractmethod
    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        """List the frames of these splits, and refuse every fault that shows without decoding them."""

    @abstractmethod
    def read(self, frame: RawFrame) -> Capture: ...

    def write_submission(
        self, archive: ZipFile, labels: Iterable[tuple[str, Array]], *, uses_camera: bool
    ) -> None:
        """`labels` gives each test frame's ID and predicted ids, in the file's point order."""
        raise NotImplementedError
