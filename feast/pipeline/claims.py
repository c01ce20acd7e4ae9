"""Who needs which cache entries. Claims lie in the cache, since several working folders may share it."""

import json
from collections.abc import Iterable
from pathlib import Path

from feast.pipeline.plan import Plan
from feast.pipeline.steps import Step
from preprocess.cache.keys import key_of
from preprocess.files import write_text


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
        write_text(path, json.dumps(claim))


def live_claims(cache_root: Path, results_root: Path) -> tuple[set[str], bool]:
    """The entries of runs that exist or are under way, and whether any workflow is under way."""
    entries, busy = set(), False
    for path in cache_root.glob("claims/*.json"):
        claim = json.loads(path.read_bytes())
        run = Path(claim["run"])
        # Snakemake holds its locks for as long as any of its jobs waits or runs.
        running = any(Path(claim["working_folder"]).glob(".snakemake/locks/*"))
        if running or run.exists() or (results_root / run.name).exists():
            entries.update(claim["entries"])
        busy |= running
    return entries, busy
