"""What a user calls a run."""

from collections.abc import Iterable
from pathlib import Path


def given_names(run: Path, links: Iterable[Path]) -> tuple[str, ...]:
    """A name is a link beside the run's folder."""
    return tuple(link.name for link in links if link.name != "latest" and link.samefile(run))


def run_title(run: Path) -> str:
    folder = run.resolve()
    names = given_names(folder, sorted(one for one in folder.parent.glob("*/") if one.is_symlink()))
    return f"{', '.join(names)} ({folder.name})" if names else folder.name
