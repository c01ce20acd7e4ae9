"""How predict ends when some files were not labelled."""

from collections.abc import Sequence

from preprocess.errors import InputError


def raise_failures(failures: Sequence[str], files: int) -> None:
    if failures:
        count = [f"{len(failures)} of {files} files were not labelled."] if files > 1 else []
        raise InputError("\n".join([*count, *failures]))
