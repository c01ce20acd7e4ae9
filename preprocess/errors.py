from pathlib import Path


class InputError(Exception):
    """A fault that the user can mend. The message names the file or setting, and the remedy."""


class BadShardError(InputError):
    """A shard that is missing or damaged. A job rebuilds it and goes on."""

    def __init__(self, fault: str, shard: Path) -> None:
        super().__init__(fault, shard)
        self.fault, self.shard = fault, shard

    def __str__(self) -> str:
        return f"{self.fault}. Delete {self.shard} if it is there, and run `snakemake preprocess`."
