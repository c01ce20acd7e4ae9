"""Dask worker processes, forked so that they need not import everything again as Dask's own do."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from distributed import Worker

_FORK = multiprocessing.get_context("fork")
_RAISED = 1  # the exit code of a process that ends with a traceback


@dataclass(frozen=True)
class ForkedWorkers:
    _keeper: BaseProcess
    _line: Connection

    def connect(self, scheduler: str) -> None:
        self._line.send(scheduler)

    def have_ended(self, within: float | None) -> bool:
        """Whether all are gone, and none will be replaced."""
        return bool(wait([self._keeper.sentinel], within))

    def end(self) -> None:
        self._line.close()


@contextmanager
def forked_workers(count: int, **options: Any) -> Iterator[ForkedWorkers]:
    """Enter this before Dask starts a thread, since a fork would inherit that thread's locks.

    One process is forked here, the keeper. It never has a thread, so it can replace a worker at any time.
    """
    theirs, ours = _FORK.Pipe(duplex=False)
    keeper = _FORK.Process(target=_keep, args=(count, theirs, ours, options), name="dask-keeper")
    keeper.start()
    theirs.close()
    try:
        yield ForkedWorkers(keeper, ours)
    finally:
        ours.close()
        keeper.join()


def _keep(count: int, line: Connection, other_end: Connection, options: dict[str, Any]) -> None:
    """The line brings the scheduler's address. It closes when the job ends, however that happens."""
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the job's to report
    workers: list[BaseProcess] = []
    with suppress(EOFError):
        scheduler = line.recv()
        while not line.poll():
            codes = {worker: worker.exitcode for worker in workers}
            if _RAISED in codes.values():  # so would its replacement
                break
            workers = [worker for worker in workers if codes[worker] is None]
            while len(workers) < count:
                workers.append(
                    _FORK.Process(target=_work, args=(scheduler, line, options), name="dask-worker")
                )
                workers[-1].start()
            wait([line, *(worker.sentinel for worker in workers)])
    for worker in workers:
        worker.kill()


def _work(scheduler: str, line: Connection, options: dict[str, Any]) -> None:
    async def serve() -> None:
        asyncio.get_running_loop().add_reader(line, os._exit, 0)  # in case the keeper was killed
        async with Worker(scheduler, nthreads=1, **options) as worker:
            await worker.finished()

    asyncio.run(serve())
