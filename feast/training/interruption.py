"""A signal to stop, held back until training can save."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from feast.runtime.signals import STOP_SIGNALS


class StoppedError(Exception):
    pass


@dataclass
class StopRequest:
    made: bool = False
    _at_once: bool = False

    def check(self) -> None:
        if self.made:
            raise StoppedError

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that changes nothing that a checkpoint holds."""
        self._at_once = True
        try:
            self.check()
            yield
        finally:
            self._at_once = False

    def make(self, *_: object) -> None:
        self.made = True
        if self._at_once:
            self._at_once = False
            raise StoppedError


@contextmanager
def stop_requests(*, listening: bool) -> Iterator[StopRequest]:
    request = StopRequest()
    handler = request.make if listening else signal.SIG_IGN
    before = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield request
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
