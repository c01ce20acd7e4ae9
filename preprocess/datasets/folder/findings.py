"""What a folder's contents say about its classes and features, and what they show to be wrong."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from preprocess.datasets.base import ClassMap, DatasetSettings
from preprocess.datasets.folder.contents import USUAL_FEATURES, Contents
from preprocess.errors import InputError
from preprocess.formats.columns import canonical_names
from preprocess.formats.layout import CLASS_LIST
from preprocess.intake.cloud import ASPRS_NOISE
from preprocess.intake.values import groups_of, title_of

ByPath = Mapping[Path, Contents]

FEATURE_OFFER = "dataset.features can ask for it."  # ends a note on a feature that is not used
_NO_LABEL_YET = (0, 1, 255, 65535)  # LAS's "never classified" and "unassigned", and the widest ids
_MOST_NOISE = 0.1  # of the points; an id of LAS's noise that more have is a class of the user's
_MOST_FOUND_IDS = 256
_SAME_PLACE = 0.002  # metres


def is_labelled(cloud: Contents, settings: DatasetSettings) -> bool:
    """A writer that must give every point a label gives those that have none one placeholder."""
    ids = set(cloud.ids) - set(settings.ignore)
    classes = () if cloud.is_las else settings.classes or ()
    placeholder = len(cloud.ids) == 1 and ids <= set(_NO_LABEL_YET) - set(classes)
    return bool(ids) and not placeholder and cloud.profile.points > 0


def id_counts(clouds: Iterable[Contents]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for cloud in clouds:
        counts.update(cloud.ids)
    return counts


def found_classes(clouds: Collection[Contents], settings: DatasetSettings) -> dict[int, str]:
    counts = id_counts(clouds)
    for raw_id in ASPRS_NOISE:
        if sum(cloud.noise.get(raw_id, 0) for cloud in clouds) > _MOST_NOISE * counts.total():
            counts[raw_id] += 1
    if len(ids := sorted(set(counts) - set(settings.ignore))) > _MOST_FOUND_IDS:
        raise InputError(
            f"{settings.root} has {len(ids)} different labels, which look like instances or measurements. "
            "If they are classes, list them in dataset.classes."
        )
    return {raw_id: str(raw_id) for raw_id in ids}


def usually_unlabelled(settings: DatasetSettings) -> tuple[int, ...]:
    return tuple(raw_id for raw_id in settings.ignore if raw_id in _NO_LABEL_YET)


def found_unlabelled(training: Collection[Contents], settings: DatasetSettings) -> tuple[int, ...]:
    """With sparse labels, most points have the id that stands for none."""
    counts, usual = id_counts(training), usually_unlabelled(settings)
    return tuple(one for one in settings.ignore if one in usual or 2 * counts[one] > counts.total())


def found_features(training: Collection[Contents], asked: Sequence[str] | None) -> tuple[str, ...]:
    """Those asked for take our spelling, unless a file has a field in theirs beside the one in ours."""
    if asked is not None:
        fields, ours = (
            {name for cloud in training for name in cloud.fields},
            canonical_names(asked, Path("dataset.features")),
        )
        return tuple(name if name in fields else own for name, own in zip(asked, ours, strict=True))
    having = Counter(name for cloud in training for name in cloud.profile.values)
    return tuple(name for name in USUAL_FEATURES if 2 * having[name] >= len(training))


def check_ids(clouds: ByPath, settings: DatasetSettings) -> None:
    known = {*(settings.classes or ()), *settings.ignore}
    for path, cloud in clouds.items():
        if strays := sorted(set(cloud.ids) - known):
            raise InputError(
                f"{path} has ids that the class list lacks: {strays[:10]}. "
                f"Add them to dataset.classes (or {CLASS_LIST}), or to dataset.ignore."
            )


def check_features(training: ByPath, names: Sequence[str]) -> None:
    measured = {name for cloud in training.values() for name in cloud.profile.values}
    if lacking := [name for name in names if name not in measured]:
        path, cloud = next(iter(training.items()))
        raise InputError(
            f"{path} has no feature {', '.join(lacking)}, or only a constant, and nor has any other training "
            f"cloud. Choose dataset.features from: {', '.join(cloud.fields) or 'nothing, so set it to []'}."
        )


def check_copies(training: ByPath, held_out: ByPath) -> None:
    """A cloud that the user names in both splits is not a copy."""
    by_x = sorted(training, key=lambda path: training[path].moments)
    xs = [training[path].moments[0] for path in by_x]
    for path in sorted(set(held_out) - set(training)):
        cloud, x = held_out[path], held_out[path].moments[0]
        for other in by_x[bisect_left(xs, x - _SAME_PLACE) : bisect_right(xs, x + _SAME_PLACE)]:
            if (
                cloud.ids == training[other].ids
                and math.dist(cloud.moments, training[other].moments) < _SAME_PLACE
            ):
                raise InputError(
                    f"{path} is held out, but is a copy of the training cloud {other}, which would flatter "
                    "the scores. Remove one of them."
                )


def noise_notes(clouds: Collection[Contents]) -> Iterator[str]:
    for raw_id in ASPRS_NOISE:
        if count := sum(cloud.noise.get(raw_id, 0) for cloud in clouds):
            yield f"{count:,} points of class {raw_id} are taken for noise, as dataset.classes lacks it."


def feature_notes(clouds: ByPath, training: ByPath, names: Sequence[str]) -> Iterator[str]:
    for group in groups_of(dict.fromkeys([*names, *USUAL_FEATURES])):
        title = title_of(group)
        lacking = [path for path, cloud in clouds.items() if group[0] not in cloud.profile.values]
        having = [path for path, cloud in training.items() if group[0] in cloud.profile.values]
        if group[0] in names and lacking:
            yield f"{some(lacking)}: no {title}, or only a constant, so it is filled in."
        elif group[0] not in names and 0 < 2 * len(having) < len(training):
            yield f"{title} is not used, since only {some(having)} has it. {FEATURE_OFFER}"


def some(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + (f" and {len(paths) - 5:,} more" if paths[5:] else "")


def class_borders(clouds: Iterable[Contents], class_map: ClassMap) -> dict[str, dict[str, tuple[int, int]]]:
    """The clouds' borders, summed by the names of the classes."""
    names = {raw_id: name for name, ids in class_map.ids.items() for raw_id in ids}
    found: dict[str, dict[str, tuple[int, int]]] = {}
    for label, other, columns, kerbs in (border for cloud in clouds for border in cloud.borders):
        if label in names and other in names:
            before = found.setdefault(names[label], {}).get(names[other], (0, 0))
            found[names[label]][names[other]] = before[0] + columns, before[1] + kerbs
    return found
