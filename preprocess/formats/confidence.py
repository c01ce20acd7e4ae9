"""The fields that predict adds beside the labels: their names, and how it knows them again."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from preprocess.formats.columns import plain_name

CONFIDENCE, PROBABILITY = "confidence", "probability_"
_LONGEST_NAME = 31  # LAS has 32 bytes for one
_NOTE = "feast-mamba wrote "


def probability_names(class_names: Mapping[int, str]) -> list[str]:
    """Plain words, which every format can hold. Ids stand in where those do not tell the classes apart."""
    plain = (unicodedata.normalize("NFKD", name).encode("ascii", "ignore") for name in class_names.values())
    words = ["_".join(re.findall("[a-z0-9]+", name.decode().lower())) for name in plain]
    names = [(PROBABILITY + word)[:_LONGEST_NAME] for word in words]
    if all(words) and len(set(names)) == len(names):
        return names
    return [f"{PROBABILITY}{raw_id}" for raw_id in class_names]


def free_names(wanted: Sequence[str], taken: Iterable[str]) -> list[str]:
    """A name that the file has already gets a number."""
    used, names = set(map(plain_name, taken)), []
    for name in wanted:
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        choices = (name[: _LONGEST_NAME - len(ending)] + ending for ending in endings)
        names.append(next(one for one in choices if one not in used))
        used.add(names[-1])
    return names


def note_on(name: str) -> str:
    """What a file's header says of a field of ours, so that it is never taken for the user's."""
    return _NOTE + name


def noted_columns(names: Sequence[str], lines: Sequence[bytes], comment: str) -> dict[int, int]:
    """The columns that a header's comments call ours, each with its comment's line."""
    places = {line.strip().decode(errors="replace"): number for number, line in enumerate(lines)}
    notes = (f"{comment} {note_on(name)}" for name in names)
    return {column: places[note] for column, note in enumerate(notes) if note in places}


def note_lines(names: Iterable[str], comment: str, end: bytes) -> list[bytes]:
    return [f"{comment} {note_on(name)}".encode() + end for name in names]
