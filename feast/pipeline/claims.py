"""Who needs which cache entries. Claims lie in the cache, since several working folders may share it."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from feast.pipeline.plan import Plan
from feast.pipeline.steps import STATE, Step
from preprocess.cache.keys import key_of
from preprocess.files import write_text

_OWN = STATE / "claims"  # names the claims that this working folder made, and moves with it


@dataclass
class Claims:
    entries: set[str] = field(default_factory=set)  # of runs that exist, may exist or are under way
    busy: bool = False  # whether any workflow is under way
    lost: set[Path] = field(default_factory=set)  # working folders that were moved or deleted


def entries_of(steps: Iterable[Step], cache_root: Path) -> set[str]:
    paths = (path for step in steps for path in step.stands_for)
    return {str(path.relative_to(cache_root)) for path in paths}


def record_claim(plan: Plan, steps: Iterable[Step]) -> None:
    claim = {
        "run": str(plan.run_folder.absolute()),
        "working_folder": str(Path.cwd()),
        "entries": sorted(entries_of(steps, plan.config.cache.root)),
    }
    if not (path := plan.config.cache.root / "claims" / f"{key_of(claim)}.json").exists():
        write_text(_OWN / path.name, "")
        write_text(path, json.dumps(claim))


def last_working_folder(cache_root: Path) -> Path | None:
    """The folder that holds this cache, or else the last one that used it."""
    claims = sorted(cache_root.glob("claims/*.json"), key=lambda path: -path.stat().st_mtime)
    users = [Path(json.loads(path.read_bytes())["working_folder"]) for path in claims]
    folders = [cache_root.absolute().parent, *users] if (cache_root / "ingest").is_dir() else []
    return next((folder for folder in folders if (folder / "config.yaml").exists()), None)


def live_claims(cache_root: Path, results_root: Path, forget: Collection[Path]) -> Claims:
    """A working folder that is gone may just have moved, so its claims hold until the user says otherwise."""
    claims, deleted = Claims(), {folder.resolve() for folder in forget}
    for path in cache_root.glob("claims/*.json"):
        claim = json.loads(path.read_bytes())
        run, folder = Path(claim["run"]), Path(claim["working_folder"])
        # Snakemake holds its locks for as long as any of its jobs waits or runs.
        running = any(folder.glob(".snakemake/locks/*"))
        found = run.exists() or (results_root / run.name).exists()
        ours = folder == Path.cwd() or (_OWN / path.name).exists()
        lost = not (found or ours or folder in deleted or (folder / ".snakemake").exists())
        if running or found or lost:
            claims.entries.update(claim["entries"])
        if lost:
            claims.lost.add(folder)
        claims.busy |= running
    return claims
