"""Faults that the user can mend end a job, or Snakemake itself, with a message and no traceback."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from preprocess.errors import InputError


@contextmanager
def exit_on_fault() -> Iterator[None]:
    """An exit, because Snakemake adds a traceback to any error that an input function raises."""
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.exit(
            f"error: the disk or your quota is full ({error}). What was finished is kept. "
            "Make room (see `feast-mamba gc`), or move cache.root or results.root, and run again."
        )
