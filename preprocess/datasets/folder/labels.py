"""A user's labels: the ids of a cloud's points, and the list that names them."""

import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array
from preprocess.cache.inventory import read_raw
from preprocess.capture import IGNORED, LARGEST_ID
from preprocess.errors import InputError
from preprocess.formats.layout import KITTI_LABELS, NUSCENES_LABELS
from preprocess.formats.npy import open_array
from preprocess.formats.point_file import LABEL, PointFile, as_ids, damaged
from preprocess.formats.text_table import read_table

_ID, _GAP = r"(\d+)(?:\.0+)?", r"[\s,;:=]+"
_DECORATION = re.compile(r'"|^\s*[-*]\s+|(^|\s)#.*')  # quotes, a list's bullet and a comment
_NAME_ALONE = re.compile(r"(?![-+]?[\d.]+(\s|$))[^\t,;:=]+")
_ID_THEN_NAME, _NAME_THEN_ID = re.compile(rf"{_ID}{_GAP}(.+)"), re.compile(rf"(.+?){_GAP}{_ID}")
_TITLES = re.compile(
    r"(?:(?:id|class|name|label|categor|type|list|of|my|legend|semantic)(?:y|ies|e?s)?[\W_]*)+"
)


class ClassList(NamedTuple):
    names: dict[int, str]
    counted: bool  # the file gives no ids, so they count its lines from 0


def read_ids(cloud: PointFile, sidecar: Path | None) -> Array:
    """int32 [N], IGNORED where there is no label. A label file beside the cloud wins over its own field."""
    if not len(cloud.xyz) or (sidecar is None and LABEL not in cloud.fields):
        return np.full(len(cloud.xyz), IGNORED, np.int32)
    values = cloud.fields[LABEL] if sidecar is None else _sidecar_values(sidecar).ravel()
    if len(values) != len(cloud.xyz):
        raise InputError(
            f"{cloud.path} has {len(cloud.xyz)} points, but {sidecar} has {len(values)} labels. "
            "Export both again."
        )
    ids = np.full(len(values), IGNORED, np.int32)
    labelled = values >= 0 if values.dtype.kind in "biuf" else slice(None)  # NaN is no label either
    ids[labelled] = as_ids(values[labelled], sidecar or cloud.path)
    return ids


def _sidecar_values(path: Path) -> Array:
    name = path.name.lower()
    if name.endswith(".npy"):
        return open_array(path)
    content = read_raw(path)
    if name.endswith(NUSCENES_LABELS):
        return np.frombuffer(content, np.uint8)
    if not name.endswith(KITTI_LABELS):
        return read_table(content, path, 1)
    if len(content) % 4:
        raise damaged(path, "uint32 label")
    return np.frombuffer(content, "<u4") & 0xFFFF  # the high bits are the instance


def read_class_list(path: Path) -> ClassList:
    """Lines of an id and a name, in either order; or names alone, which count from 0."""
    try:
        text = read_raw(path).removeprefix(BOM_UTF8).decode()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    lines = [_DECORATION.sub("", line).strip(" \t,;") for line in text.splitlines()]
    lines = [line for line in lines if line]
    if lines and _has_title(lines):
        del lines[0]
    if not lines:
        raise InputError(f"{path} lists no classes. Write lines such as `7 car`, or remove it.")
    if all(pairs := [_ID_THEN_NAME.fullmatch(line) for line in lines]):
        entries = [(int(pair[1]), pair[2]) for pair in pairs if pair]
    elif all(pairs := [_NAME_THEN_ID.fullmatch(line) for line in lines]):
        entries = [(int(pair[2]), pair[1]) for pair in pairs if pair]
    elif not any(pairs) and all(map(_NAME_ALONE.fullmatch, lines)):
        entries = list(enumerate(lines))
    else:
        raise InputError(f"{path} has lines without an id or a name. Write each as `7 car`.")
    classes = dict(entries)
    if len(classes) < len(entries) or max(classes) > LARGEST_ID:
        raise InputError(f"{path} repeats an id, or has one above {LARGEST_ID}. Renumber it.")
    return ClassList(classes, counted=not any(pairs))


def _has_title(lines: list[str]) -> bool:
    """Its words say so, or it alone has no id."""
    if _TITLES.fullmatch(lines[0].lower()) or lines[0].endswith(":"):
        return True
    forms = (_ID_THEN_NAME, _NAME_THEN_ID)
    return len(lines) > 2 and any(
        not form.fullmatch(lines[0]) and all(map(form.fullmatch, lines[1:])) for form in forms
    )
