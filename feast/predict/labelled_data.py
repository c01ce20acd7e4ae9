"""The labelled frames that `evaluate` scores: the run's own, another dataset's, or a folder of files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from feast.predict.journal import Journal
from feast.predict.labeller import Labeller
from preprocess.arrays import Array
from preprocess.cache.inventory import Inventory
from preprocess.capture import IGNORED
from preprocess.datasets.base import (
    OBJECT_FOLDER,
    OWN_FOLDERS,
    ClassMap,
    Dataset,
    DatasetSettings,
    RawFrame,
    Splits,
)
from preprocess.datasets.catalogue import dataset_named
from preprocess.datasets.folder.files import FolderFiles
from preprocess.datasets.folder.labels import read_class_list, read_ids
from preprocess.datasets.objects.class_folders import class_folder, class_id
from preprocess.datasets.splits import NoFramesError, under
from preprocess.errors import InputError, NotACloudError
from preprocess.formats.layout import CLASS_LIST, split_of
from preprocess.formats.photos import find_photos
from preprocess.formats.points import read_points
from preprocess.intake.cloud import array_file, metric_cloud
from preprocess.intake.options import Options
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame

Labels = tuple[Array, Array, int]  # true and predicted classes, and the object's category


@dataclass(frozen=True)
class Selection:
    root: Path | None
    reader: str | None
    split: str | None
    frames: Sequence[str]


@dataclass(frozen=True)
class LabelledData:
    title: str
    frame_ids: Sequence[str]
    label: Callable[[str], Labels]
    simulated: bool = False


class ClassMatch:
    """Other data's classes as the run's: by `given` names, and otherwise by their own."""

    remedy = "Say which is which with --map THEIRS=OURS, or --map THEIRS=ignore."

    def __init__(self, ours: ClassMap, given: Mapping[str, str]) -> None:
        self.ours, self.unmatched = ours, Counter[str]()
        self._numbers = {name.casefold(): number for number, name in enumerate(ours.names)}
        targets = {"ignore": IGNORED} | self._numbers
        if unknown := [name for name in given.values() if name.casefold() not in targets]:
            raise InputError(f"--map: the run has no class {unknown[0]}. It has {', '.join(ours.names)}.")
        self.given = {str(theirs).casefold(): targets[name.casefold()] for theirs, name in given.items()}

    def classes(self, ids: Array, names: Mapping[int, str], source: Path) -> Array:
        """An id without a name is taken to be one of the run's own."""
        values, places, counts = np.unique(ids, return_inverse=True, return_counts=True)
        table = np.full(len(values), IGNORED, np.int16)
        for place, value in enumerate(values.tolist()):
            name = names.get(value, str(value)).casefold()
            if (given := self.given.get(name, self.given.get(str(value)))) is not None:
                table[place] = given
            elif name in self._numbers and value in names:
                table[place] = self._numbers[name]
            elif value in names:
                self.unmatched[names[value]] += int(counts[place])
            elif value in sum(self.ours.ids.values(), (IGNORED, *self.ours.ignored_ids)):
                table[place] = self.ours.to_classes(np.array([value]), source)[0]
            else:
                raise InputError(f"{source} has the id {value}, which is no class of the run. {self.remedy}")
        return table[places]


def open_labelled_data(
    labeller: Labeller, selection: Selection, match: ClassMatch, options: Options, scratch: Path
) -> LabelledData:
    own, root = labeller.config.dataset, selection.root
    if selection.reader and not root:
        raise InputError("--dataset needs the folder that holds that data.")
    if not root or (own.root and root.resolve() == own.root.resolve() and not selection.reader):
        # The run's own cache remembers which of a folder's clouds were held out.
        cache = labeller.config.cache.root
        return _frames(labeller, own, selection, match, options, cache if cache.is_dir() else scratch)
    if (reader := selection.reader or own.name) not in OWN_FOLDERS and not _reader(reader).simulated:
        settings = own if reader == own.name else _reader(reader).settings_type(name=reader)
        settings = settings.model_copy(update={"root": root, "splits": Splits(), "partial": True})
        try:
            return _frames(labeller, settings, selection, match, options, scratch)
        except NoFramesError:
            # Scoring a benchmark's training frames by mistake would flatter the run.
            if selection.reader or _has_training_frames(settings, scratch):
                raise InputError(
                    f"{root} holds no such frames of {reader}. Name its own with --frames or --split."
                ) from None
    return _files(labeller, root, selection, match, options, scratch)


def _reader(name: str) -> type[Dataset]:
    try:
        return dataset_named(name)
    except ValueError as error:
        raise InputError(f"--dataset: {error}.") from None


def _has_training_frames(settings: DatasetSettings, scratch: Path) -> bool:
    try:
        return bool(_reader(settings.name)(settings, scratch).survey(["train"], needs_images=False))
    except NoFramesError:
        return False


def _frames(
    labeller: Labeller,
    settings: DatasetSettings,
    selection: Selection,
    match: ClassMatch,
    options: Options,
    cache: Path,
) -> LabelledData:
    config, split = labeller.config, selection.split or "val"
    if selection.frames and settings.name not in OWN_FOLDERS:
        split, changes = (
            "val",
            {"splits": Splits(val=tuple(selection.frames)), "fold": None, "partial": False},
        )
        settings = settings.model_copy(update=changes)
    dataset = _reader(settings.name)(settings.model_copy(update={"images": config.inputs.camera}), cache)
    if dataset.task != labeller.dataset.task:
        raise InputError(f"the run's task is {labeller.dataset.task}, and {settings.name}'s {dataset.task}.")
    if split == "test" and not dataset.has_validation:
        split = "val"
    # With the other split too, since a reader takes held-out frames out of the training split.
    survey = dataset.survey(
        ["train", "val"] if split == "train" and not selection.root else [split], needs_images=False
    )
    found: dict[str, RawFrame] = {raw.id: raw for members in survey.splits.values() for raw in members}
    ids = [raw.id for raw in survey.splits.get(split, ())]
    if selection.frames and settings.name in OWN_FOLDERS:
        ids = _named(selection.frames, list(found))
    if not ids:
        raise InputError(f"{settings.root or settings.name} has no {split} split. Name --frames instead.")

    def label(frame_id: str) -> Labels:
        capture = dataset.read(found[frame_id])
        if settings.name == config.dataset.name and not match.given:
            one = labeller.label_frame(computed_frame(frame_id, capture, config.all_stages))
            return one.truth, one.predicted, one.frame.load(INGEST).category
        fields = dict(zip(dataset.features, capture.points[:, 3:].T, strict=True))
        file = array_file(capture.points[:, :3], fields, str(capture.source))
        category = list(dataset.categories)[capture.category] if dataset.categories else None
        predicted = labeller.label_file(file, replace(options, unit="m", up="z"), capture.photos, category)
        rows = slice(1 if dataset.task == "classification" else None)
        truth = match.classes(capture.classes[rows], dict(enumerate(dataset.class_map.names)), capture.source)
        return truth, match.ours.to_classes(predicted[rows], capture.source), capture.category

    part = "the frames named" if selection.frames else f"split {split}"
    part += ", in part" * bool(survey.missing)
    return LabelledData(
        f"{settings.root or settings.name} ({settings.name}, {part})", ids, label, dataset.simulated
    )


def _named(members: Sequence[str], ids: Sequence[str]) -> list[str]:
    """By ID, by its leading folders or by its last part."""
    found = {one: under(one, ids) or [other for other in ids if other.endswith(f"/{one}")] for one in members}
    if absent := [one for one in members if not found[one]]:
        raise InputError(f"--frames: there is no {absent[0]}. The IDs run from {ids[0]} to {ids[-1]}.")
    return sorted(set().union(*found.values()))


def _files(
    labeller: Labeller, root: Path, selection: Selection, match: ClassMatch, options: Options, scratch: Path
) -> LabelledData:
    """Read as `predict` reads them. Unless told otherwise: those in val/, or without that folder, all."""
    of_objects = (selection.reader or labeller.config.dataset.name) == OBJECT_FOLDER
    if labeller.dataset.task != ("classification" if of_objects else "scenes"):
        raise InputError(f"{root} is not in {labeller.config.dataset.name}'s layout. Name its --dataset.")
    files, options = FolderFiles(Inventory(root, scratch, rescan=True), scratch), labeller.completed(options)
    ids = [one for one in sorted(files.clouds) if not files.is_predicted(one)]
    split = selection.split or "val"
    in_split = [one for one in ids if split in map(split_of, one.split("/"))]
    if selection.split and not in_split:
        raise InputError(f"{root} has no folder {split}/. Leave --split out, or name --frames.")
    part = "the frames named" if selection.frames else f"split {split}" if in_split else "all clouds"
    listed = files.tree.file(root, CLASS_LIST)
    names = read_class_list(listed).names if listed else {}
    own = labeller.dataset.class_map

    def label(frame_id: str) -> Labels:
        path, nothing = files.clouds[frame_id], np.empty(0, np.int16)
        try:
            file = read_points(path, options.columns)
        except NotACloudError:
            return nothing, nothing, 0
        if of_objects:
            truth = _object_class(frame_id, names or labeller.class_names, match, path)
            if truth[0] == IGNORED:
                return nothing, nothing, 0
            commonest = np.bincount(labeller.label_file(file, options)).argmax(axis=0, keepdims=True)
            return truth, own.to_classes(commonest, path), 0
        truth = read_ids(file, files.tree.labels(path))
        truth[metric_cloud(file, options, labeller.config.dataset.set_aside).aside] = IGNORED
        scored = (truth := match.classes(truth, names, path)) != IGNORED
        if not scored.any():
            return nothing, nothing, 0
        photos = find_photos(path, files.tree) if labeller.config.inputs.camera else []
        return truth[scored], own.to_classes(labeller.label_file(file, options, photos)[scored], path), 0

    chosen = _named(selection.frames, ids) if selection.frames else in_split or ids
    if not options.force:
        _check_not_predicted(files, chosen)
    return LabelledData(f"{root} ({part})", chosen, label)


def _check_not_predicted(files: FolderFiles, frame_ids: Sequence[str]) -> None:
    """A run would score 100% on its own output. A file that was corrected since counts as true."""
    journal = Journal(files.root)
    for cloud in (files.clouds[one] for one in frame_ids):
        if journal.is_ours((labelled := files.tree.labels(cloud) or cloud).relative_to(files.root)):
            raise InputError(
                f"{labelled} is as `predict` wrote it, so its labels are not true ones. "
                "Name a folder with true labels, or give --force to measure the agreement."
            )


def _object_class(frame_id: str, names: Mapping[int, str], match: ClassMatch, path: Path) -> Array:
    if not (folder := class_folder(frame_id)):
        raise InputError(f"{path} lies in no class's folder. Name the folder that holds those folders.")
    raw_id = class_id(folder, names)
    return match.classes(np.zeros(1, np.int32), {0: folder if raw_id is None else names[raw_id]}, path)
