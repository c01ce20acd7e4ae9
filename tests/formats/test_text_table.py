from pathlib import Path

import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats.text_table import read_table

PATH = Path("room.txt")
CLEAN = b"1.5 -2 3e-2\n.25 +5 6.\n7 8 9\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b" ", b","),
        CLEAN.replace(b" ", b", "),
        b"\n \n" + CLEAN.replace(b"\n", b" \n\n"),
        b"\xef\xbb\xbf//X,Y,Z\r\n\r\n" + CLEAN,
        "Information: Büro 12\n".encode() + CLEAN,
    ],
)
def test_a_table_as_users_save_it(saved):
    table = read_table(saved, PATH, 3)
    assert table.dtype == np.float32
    np.testing.assert_array_equal(table, np.float32([[1.5, -2, 0.03], [0.25, 5, 6], [7, 8, 9]]))


def test_one_row_and_missed_returns_are_kept():
    np.testing.assert_array_equal(read_table(b"nan NaN -inf", PATH, 3), [[np.nan, np.nan, -np.inf]])


@pytest.mark.parametrize(
    ("saved", "line"),
    [
        (CLEAN + b"1 2", 4),
        (CLEAN + b"1 2 3 4\n5 6\n", 4),
        (b"1 2\n3 4\n", 1),
        (b"x1 2 3\n" + CLEAN, 1),
        (b"1.5;2;3\n" + CLEAN, 1),
        (b"x y z\r\n\r\n1 2 3\r\n1 2 1\x100\r\n", 4),
        (b"title\nanother\n" + CLEAN, 2),
        (CLEAN + b"1,,3\n", 4),
        (CLEAN + b"1 2 \xff\n", 4),
    ],
)
def test_a_bad_line_is_named(saved, line):
    with pytest.raises(InputError, match=rf"room\.txt, line {line}: .* is not 3 numbers\. Mend"):
        read_table(saved, PATH, 3)


@pytest.mark.parametrize("saved", [b"", b" \r\n", b"x y z\n\n"])
def test_an_empty_table_is_refused(saved):
    with pytest.raises(InputError, match=r"room\.txt holds no points"):
        read_table(saved, PATH, 3)
