"""A quicker start for short-lived processes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules last as long as the process, so searching them for garbage, now or later, is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_numba() -> None:
    """The imports that Numba puts off until its first kernel runs. Done before a fork, they are done once."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
