"""Runs kernels side by side, on as many threads as PyTorch uses.

The threads are Numba's, which with OpenMP are PyTorch's too. A pool of Python threads would compete with
PyTorch's, since those spin for a while after each operation.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
import torch

from feast.ops.device import set_threads

_Callback = ctypes.CFUNCTYPE(None)
_compiled: set[tuple[object, ...]] = set()
_BLOCK_ROWS = 4096


def row_blocks(rows: torch.Tensor) -> list[slice]:
    """A task's rows. They ignore the thread count, and so do sums taken block by block."""
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, len(rows), _BLOCK_ROWS)]


def run_tasks(work: Callable[..., None], tasks: Iterable[tuple[Any, ...]]) -> None:
    """Call work(*task) for each task. No two tasks may write to the same memory."""
    pending = deque(tasks)
    if pending and (variant := _variant(work, pending[0])) not in _compiled:
        # Compile on the caller's thread: a pool's threads may have small stacks.
        work(*pending.popleft())
        _compiled.add(variant)
    # A forked process must stay off OpenMP; DataLoader gives its workers one thread, so they do.
    if len(pending) > 1 and torch.get_num_threads() > 1:
        _run_on_pool(work, pending)
    for task in pending:
        work(*task)


def _variant(work: Callable[..., None], task: tuple[Any, ...]) -> tuple[object, ...]:
    """Numba compiles a kernel again for an argument that is None, or an array that is not dense."""
    return work, *(part.flags.c_contiguous if isinstance(part, np.ndarray) else type(part) for part in task)


def _run_on_pool(work: Callable[..., None], pending: deque[tuple[Any, ...]]) -> None:
    failures: list[BaseException] = []

    def drain() -> None:
        try:
            while not failures and (task := _take(pending)):
                work(*task)
        except BaseException as failure:  # nothing can be raised through the pool
            failures.append(failure)

    _call_on_threads(_Callback(drain), _synchronised_thread_count())
    if failures:
        raise failures[0]


def _take(pending: deque[tuple[Any, ...]]) -> tuple[Any, ...] | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def _synchronised_thread_count() -> int:
    wanted = torch.get_num_threads()
    # Asking Numba starts its pool, which can itself change PyTorch's count.
    if numba.get_num_threads() != wanted or torch.get_num_threads() != wanted:
        set_threads(wanted)
    return numba.get_num_threads()


@numba.njit(parallel=True, nogil=True, cache=True)
def _call_on_threads(callback: Callable[[], None], threads: int) -> None:
    for _ in numba.prange(threads):
        callback()
