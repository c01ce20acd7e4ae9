from collections.abc import Callable, Iterable
from pathlib import Path

_MOST_FAULTS = 10


class InputError(Exception):
    """A fault that the user can mend. The message names the file or setting, and the remedy."""


class NotACloudError(InputError):
    """A text file without rows of points. Found in a folder, it is passed over and listed."""


class BadShardError(InputError):
    """A shard that is missing or damaged. A job rebuilds it and goes on."""

    def __init__(self, fault: str, shard: Path) -> None:
        super().__init__(fault, shard)
        self.fault, self.shard = fault, shard

    def __str__(self) -> str:
        return f"{self.fault}. Delete {self.shard} if it is there, and run `snakemake preprocess`."


def each_or_faults[Item](work: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Goes on after a fault, so that the user hears of several at once."""
    faults: list[str] = []
    for item in items:
        try:
            work(item)
        except InputError as error:
            faults.append(str(error))
        if len(faults) == _MOST_FAULTS:
            break
    if faults:
        raise InputError("\n".join(faults))
