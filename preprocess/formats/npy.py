"""NumPy arrays: [N, C], or [N] with named fields."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import label_column
from preprocess.formats.confidence import note_on
from preprocess.formats.coordinates import split_columns, split_table
from preprocess.formats.point_file import LABEL, Added, PointFile, Room, blocks, check_count, copy_of, damaged
from preprocess.formats.records import NEW_LABEL, columns_of, holds
from preprocess.formats.unnamed import given_names, guess_names


def open_array(path: Path) -> Array:
    """Mapped and read-only. Pickled objects are refused."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError):
        raise damaged(path, "plain .npy (numbers, without pickled objects)") from None


def read_npy(path: Path, columns: Sequence[str] | None) -> PointFile:
    array = open_array(path)
    names = array.dtype.names
    if not names and array.shape[:1] == (0,):
        return PointFile(path, np.empty((0, 3), np.float32), {}, path.name, copy_of(path))
    if array.ndim != (1 if names else 2) or not (names or array.dtype.kind in "iuf"):
        raise InputError(
            f"{path} holds {array.dtype} {array.shape}. Save numbers, with a row for each point."
        )
    check_count(len(array), path)
    if names:
        xyz, fields, stated = split_columns(columns_of(array, names), path)
        ours = [at for at, name in enumerate(names) if _titled(array.dtype, name) == (note_on(name), name)]
        room = Room.among(names, ours)
        save = partial(_save_records, array, label_column(names, path), room) if len(array) else copy_of(path)
        return PointFile(path, xyz, fields, path.name, save, stated, room=room)
    named = given_names(columns, array.shape[1], path) if columns else guess_names(array, path)
    xyz, fields, stated = split_table(array, named, path)
    save = partial(_save_table, array, label_column(named, path) if columns else None)
    return PointFile(path, xyz, fields, path.name, save, stated, guessed_names=not columns)


def _save_table(table: Array, column: int | None, labels: Array, _: Added, draft: Path) -> None:
    dtype = table.dtype if holds(table.dtype, labels.max()) else np.result_type(table, labels)
    columns = list(table.T)
    columns[slice(len(columns), None) if column is None else slice(column, column + 1)] = [labels]
    by_column = np.isfortran(table)
    if by_column:
        parts = (one[rows] for one in columns for rows in blocks(len(table)))
    else:
        parts = (np.column_stack([one[rows] for one in columns]) for rows in blocks(len(table)))
    _write(draft, dtype, (len(table), len(columns)), by_column, parts)


def _save_records(
    records: Array, column: int | None, room: Room, labels: Array, added: Added, draft: Path
) -> None:
    dtype, names = records.dtype, records.dtype.names or ()
    label = LABEL if column is None else names[column]
    fits = column is not None and holds(dtype[label], labels.max())
    if added or not fits:
        types = {_titled(dtype, name): dtype[name] for name in (room.theirs if added else names)}
        if not fits:
            types[_titled(dtype, label)] = NEW_LABEL
        types |= {(note_on(name), name): values.dtype for name, values in added.items()}
        dtype = np.dtype(list(types.items()))
    new = {label: labels, **added}

    def labelled(rows: slice) -> Array:
        block = np.zeros(len(labels[rows]), dtype)
        for name in dtype.names or ():
            block[name] = (new[name] if name in new else records[name])[rows]
        return block

    _write(draft, dtype, records.shape, False, map(labelled, blocks(len(records))))


def _titled(dtype: np.dtype, name: str) -> str | tuple[str, str]:
    """A field's name, as a dtype is given it. Its title is the one place that an array has for a note."""
    _, _, *title = dtype.fields[name] if dtype.fields and name in dtype.fields else (None, None)
    return (title[0], name) if title else name


def _write(
    draft: Path, dtype: np.dtype, shape: tuple[int, ...], by_column: bool, parts: Iterator[Array]
) -> None:
    # The map only makes the header: on a full disk, writing through it would kill the process.
    start = np.lib.format.open_memmap(draft, "w+", dtype, shape, by_column).offset
    with draft.open("r+b") as file:
        file.seek(start)
        file.writelines(part.astype(dtype, copy=False).tobytes() for part in parts)
